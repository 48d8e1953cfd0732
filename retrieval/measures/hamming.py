"""Hamming nearness, on equivalence classes (Peters, chapter 6)."""

import numpy as np

from nearpix.index.arrays import Array
from nearpix.retrieval.sets import Sets


def hamming(x: Sets, ys: Sets, epsilon: float) -> Array:
    """1 − the share of the two images' equivalence classes that only one of them has."""
    (ours,), theirs = _classes(x, epsilon), _classes(ys, epsilon)
    shared = np.array([len(ours & other) for other in theirs])
    return np.asarray(shared / (len(ours) + np.array(list(map(len, theirs))) - shared))


def cells(parts: Array, epsilon: float) -> Array:
    """Parts are equivalent if each probe falls in the same step of ε. With 0, if it is equal."""
    return np.floor(parts / np.float32(epsilon)) + 0 if epsilon else parts + 0


def _classes(sets: Sets, epsilon: float) -> list[set[bytes]]:
    def compute() -> list[set[bytes]]:
        rows = np.ascontiguousarray(cells(sets.parts, epsilon))
        return [set(image) for image in rows.view(f"V{rows[0, 0].nbytes}")[..., 0].tolist()]

    return sets.remember(("classes", epsilon), compute)
