"""Measures on whole images, which do not match one part with another."""

import numpy as np

from nearpix.index.arrays import Array
from nearpix.retrieval.measures.sets import Sets


def histogram(x: Sets, ys: Sets, epsilon: float) -> Array:
    """Histogram intersection, Σ min(h, g)."""
    return np.asarray(np.minimum(x.histograms, ys.histograms).sum(axis=1))


def cosine(x: Sets, ys: Sets, epsilon: float) -> Array:
    """(1 + cos θ) / 2, for the angle θ between the images' vectors."""
    return np.asarray((1 + ys.vectors @ x.vectors[0]) / 2)
