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


def fits(text: str, vector: Array, images: Array, count: int) -> bool:
    """Whether any of `images` fits the words well.

    Args:
        text: The words, in any language.
        vector: Their unit vector.
        images: A row for each of the best few results: its unit vector as the encoder gave it,
            with no centring or context. With none, nothing fits.
        count: How many images were searched, after any filter.
    """
    if not len(images):
        return False
    bar = np.interp(math.log(max(count, 1)), np.log(_IMAGES), _BAR)
    bar += np.interp(len(" ".join(text.split())), _CHARACTERS, _RAISE)
    return bool((images @ vector).max() >= bar)
