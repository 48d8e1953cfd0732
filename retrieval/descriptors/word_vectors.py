"""An image's vector in the space that it shares with words, as it is stored."""

import numpy as np

from nearpix.index.arrays import Array

DIMENSIONS = 768
# One coordinate is always large, so bytes would blur the others: that cost 0.01 of R@1 on captions.
STEPS = 32_767
RECORD = np.dtype([("steps", "<i2", DIMENSIONS)])


def packed(vector: Array) -> Array:
    """One `RECORD`, of a unit vector."""
    return np.frombuffer(np.rint(vector * STEPS).astype("<i2"), RECORD)


def unpacked(records: Array) -> Array:
    """The unit vectors of some records."""
    return np.asarray(records["steps"] / np.float32(STEPS))


def cosines(records: Array, vector: Array) -> Array:
    """Of each record with a unit vector. No record is copied, as there may be a million."""
    return np.asarray(np.einsum("ij,j->i", records["steps"], vector / np.float32(STEPS)))
