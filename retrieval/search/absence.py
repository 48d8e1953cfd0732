"""Whether a search by words found anything, or only the least bad of many wrong images.

The best cosine must clear a bar, which is set low: to say that nothing fits when something does is
the worse mistake. So an absent subject may pass, above all if something like it is present. The
figures are for SigLIP 2, and `eval.benchmarks.absence` measures them.
"""

import math

import numpy as np

from nearpix.index.arrays import Array

# Chance alone gives a better best among more images, so the bar rises with their logarithm. It
# stops where it would start to fail a subject that is there only once.
_IMAGES = (1, 1000)
_BAR = (0.031, 0.085)
# A description that is right says more than a name does, and reaches a higher cosine.
_CHARACTERS = (10, 40)
_RAISE = (0.0, 0.02)


def fits(text: str, cosines: Array) -> bool:
    """Whether any image fits the words well.

    Args:
        text: The words, in any language.
        cosines: Their cosine with each image that was searched. With none, nothing fits.
    """
    if not len(cosines):
        return False
    bar = np.interp(math.log(len(cosines)), np.log(_IMAGES), _BAR)
    bar += np.interp(len(" ".join(text.split())), _CHARACTERS, _RAISE)
    return bool(cosines.max() >= bar)
