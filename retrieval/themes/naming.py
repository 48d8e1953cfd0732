"""Which of some candidate names fits each theme, if any does. The figures are for SigLIP 2."""

import numpy as np

from nearpix.index.arrays import Array

# The least cosine of a name with a theme's centre. Broad names, such as "buildings", just reach it.
LEAST_COSINE = 0.088
# A name that fits another theme better by more than this means that one, and not its look-alike.
MOST_BEHIND = 0.03


def choose(cosines: Array) -> list[int | None]:
    """For each theme, the place of the candidate that names it, or None.

    Args:
        cosines: Of each theme's centre with each candidate: (themes, candidates).
    """
    fits = cosines >= np.maximum(LEAST_COSINE, cosines.max(axis=0) - MOST_BEHIND)
    # Where the best candidate means something else, a worse one is no likelier to be right.
    best = cosines.argmax(axis=1).tolist()
    return [place if fits[theme, place] else None for theme, place in enumerate(best)]
