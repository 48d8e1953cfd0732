"""Hausdorff nearness (Ramanna, eqs. 13 to 15), and its modified form."""

import numpy as np

from nearpix.index.arrays import Array
from nearpix.retrieval.measures.sets import Sets


def hausdorff(x: Sets, ys: Sets, epsilon: float) -> Array:
    """1 / (1 + ρ), where ρ is the farthest that a part of either set lies from the other set."""
    from_x, from_y = x.nearest(ys)
    return np.asarray(1 / (1 + np.maximum(from_x.max(axis=1), from_y.max(axis=1))))


def modified_hausdorff(x: Sets, ys: Sets, epsilon: float) -> Array:
    """The same, with a weighted mean over each set's parts in place of their maximum."""
    from_x, from_y = x.nearest(ys)
    directed = (from_x * x.weights).sum(axis=1), (from_y * ys.weights).sum(axis=1)
    return np.asarray(1 / (1 + np.maximum(*directed)))
