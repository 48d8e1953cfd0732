"""The layout of each stored description: packed, little-endian records.

They stand apart from the code that computes them, so that a search reads them without OpenCV.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from nearpix.index.arrays import Array
from nearpix.retrieval.descriptors.probes import CLASSIC

BYTE = np.dtype("u1")
PATCH = np.dtype(("u1", len(CLASSIC)))
CLASS = np.dtype([("centre", "u1", len(CLASSIC)), ("size", "<u2"), ("radius", "<u2")])
REGION = np.dtype([("rgb", "u1", 3), ("texture", "u1"), ("area", "<u2")])
_POSE = [("place", "<u2", 2), ("size", "u1"), ("angle", "u1")]
KEYPOINT = np.dtype([*_POSE, ("levels", "u1", 32)])
BRIEF_KEYPOINT = np.dtype([*_POSE, ("levels", "u1", 16), ("signs", "u1", 4)])
"""What a search's cache keeps of a `KEYPOINT`: of the finer half of its levels, only the signs."""


class Batch(NamedTuple):
    """One descriptor's records for several images, end to end, and how many each image has."""

    records: Array
    counts: Array

    def each(self) -> list[Array]:
        """The records of each image."""
        return np.split(self.records, self.counts.cumsum())[:-1]

    def stacked(self) -> Array:
        """With a row for each image, where all have equally many records."""
        return self.records.reshape(len(self.counts), -1, *self.records.shape[1:])


Reader = Callable[[str], Batch]
"""Gives the descriptions of some images, by the descriptor's name."""
