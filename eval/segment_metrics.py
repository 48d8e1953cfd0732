"""How well a segmentation agrees with people's: the three region measures of BSDS.

Each is a function of the `Overlaps` between the segmentation and one person's. The labels'
values mean nothing, and a region need not be connected.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nearpix.index.arrays import Array


class Overlaps(NamedTuple):
    """A sparse contingency table: one entry for each found region and true region that meet."""

    found: Array
    true: Array
    pixels: Array

    @classmethod
    def between(cls, labels: Array, truth: Array) -> "Overlaps":
        """Of two arrays of labels with the same shape."""
        a, b = labels.ravel(), truth.ravel()
        # There are far fewer runs of equal labels to sort than pixels.
        starts = np.flatnonzero(np.r_[True, (a[1:] != a[:-1]) | (b[1:] != b[:-1])])
        found, true = (np.unique(one[starts], return_inverse=True)[1] for one in (a, b))
        width = true.max() + 1
        cells, cell_of_run = np.unique(found * width + true, return_inverse=True)
        pixels = np.bincount(cell_of_run, np.diff(starts, append=a.size))
        return cls(cells // width, cells % width, pixels)

    def areas(self) -> tuple[Array, Array]:
        """Of the found regions, and of the true ones."""
        return np.bincount(self.found, self.pixels), np.bincount(self.true, self.pixels)


def covering(overlaps: Overlaps) -> float:
    """Each true region's best intersection over union, averaged by area. 1 is best."""
    found, true = overlaps.areas()
    unions = found[overlaps.found] + true[overlaps.true] - overlaps.pixels
    best = np.zeros(len(true))
    np.maximum.at(best, overlaps.true, overlaps.pixels / unions)
    return float(best @ true / true.sum())


def rand_index(overlaps: Overlaps) -> float:
    """The share of pixel pairs that both put together, or both apart. With no pairs, it is 1."""
    found, true = overlaps.areas()
    disputed = found @ found + true @ true - 2 * overlaps.pixels @ overlaps.pixels
    return float(1 - disputed / max(1, true.sum() * (true.sum() - 1)))


def variation_of_information(overlaps: Overlaps) -> float:
    """H(found | true) + H(true | found), in bits. 0 is best."""
    found, true = overlaps.areas()
    surprise = np.log2(found[overlaps.found] * true[overlaps.true] / overlaps.pixels**2)
    return float(overlaps.pixels @ surprise / true.sum())


METRICS = {"covering": covering, "pri": rand_index, "vi": variation_of_information}


def scores(labels: Array, truths: Sequence[Array]) -> dict[str, float]:
    """Each of `METRICS`, averaged over people. That makes the Rand index the probabilistic one."""
    tables = [Overlaps.between(labels, truth) for truth in truths]
    return {name: float(np.mean([*map(metric, tables)])) for name, metric in METRICS.items()}
