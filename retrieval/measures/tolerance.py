"""Tolerance nearness (Ramanna, eqs. 9 to 12), with one ε-neighbourhood for each part.

For a part of either image, with weight w, let a and b be the weight of X and of Y within ε of it.
"""

import numpy as np

from nearpix.index.arrays import Array
from nearpix.retrieval.measures.sets import Sets

# Sums of the same weights in another order differ by about this much, which a root would magnify.
_ROUNDING = 1e-6


def tnm(x: Sets, ys: Sets, epsilon: float) -> Array:
    """Σ w·(a + b)·min(a, b)/max(a, b) / Σ w·(a + b)."""
    w, a, b = _neighbourhoods(x, ys, epsilon)
    sizes = w * (a + b)
    return np.asarray((sizes * np.minimum(a, b) / np.maximum(a, b)).sum(axis=1) / sizes.sum(axis=1))


def tcnm(x: Sets, ys: Sets, epsilon: float) -> Array:
    """1 − √(Σ w·|a − b|/(a + b) / 2)."""
    w, a, b = _neighbourhoods(x, ys, epsilon)
    distance = (w * np.abs(a - b) / (a + b)).sum(axis=1) / 2
    return np.asarray(1 - np.sqrt(np.where(distance < _ROUNDING, 0, distance)))


def _neighbourhoods(x: Sets, ys: Sets, epsilon: float) -> tuple[Array, Array, Array]:
    """w, a and b, each of shape (images, parts of x and then of y)."""
    y_around_x, x_around_y = x.within(ys, epsilon)
    shape = y_around_x.shape
    return (
        np.hstack([np.broadcast_to(x.weights, shape), ys.weights]),
        np.hstack([np.broadcast_to(_own(x, epsilon), shape), x_around_y]),
        np.hstack([y_around_x, _own(ys, epsilon)]),
    )


def _own(sets: Sets, epsilon: float) -> Array:
    return sets.remember(("own", epsilon), lambda: sets.within_self(epsilon))
