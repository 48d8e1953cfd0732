"""Equivalence classes of parts (Peters, chapter 6)."""

import numpy as np

from nearpix.index.arrays import Array


def cells(parts: Array, epsilon: float) -> Array:
    """Parts are equivalent if each probe falls in the same step of ε. With 0, if it is equal."""
    # Adding 0 turns −0 into 0, so that equal cells have equal bits.
    return np.floor(parts / np.float32(epsilon)) + 0 if epsilon else parts + 0
