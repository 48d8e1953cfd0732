"""Relevance feedback: one order from the scores against several good and bad examples."""

import numpy as np

from nearpix.index.arrays import Array

REPULSION = 1.0


def combine(good: Array, bad: Array) -> Array:
    """Scores are (examples, images), with the query first among the good."""
    if len(good) == 1 and not len(bad):
        return np.asarray(good[0])
    liked = (good.mean(axis=0) + good.max(axis=0)) / 2
    if len(bad):
        liked = liked - REPULSION * (bad.max(axis=0) - liked).clip(min=0)
    return np.where(good[0] == 1, 1, liked)
