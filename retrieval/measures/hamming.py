"""Hamming nearness, on equivalence classes (Peters, chapter 6)."""

import numpy as np

from nearpix.index.arrays import Array
from nearpix.retrieval.descriptors.equivalence import cells
from nearpix.retrieval.measures.sets import Sets

_ODD = np.uint64(0x9E3779B97F4A7C15)


def hamming(x: Sets, ys: Sets, epsilon: float) -> Array:
    """1 − the share of the two images' equivalence classes that only one of them has."""
    ours, theirs = _classes(x, epsilon)[0], _classes(ys, epsilon)
    ours, real = ours[ours != 0], theirs != 0
    shared = (ours.take(np.searchsorted(ours, theirs), mode="clip") == theirs).sum(axis=1)
    return np.asarray(shared / (len(ours) + real.sum(axis=1) - shared))


def _classes(sets: Sets, epsilon: float) -> Array:
    """For each image, a 64-bit hash of each part's class, sorted, with 0 in place of repeats."""

    def compute() -> Array:
        keys = np.ones(sets.weights.shape, np.uint64)
        for probe in np.moveaxis(cells(sets.coarse_parts, epsilon), 2, 0):
            keys = (keys ^ probe.view(np.uint32)) * _ODD
            keys ^= keys >> np.uint64(29)
        keys.sort(axis=1)
        keys[:, 1:] *= keys[:, 1:] != keys[:, :-1]
        return keys

    return sets.remember(("classes", epsilon), compute)
