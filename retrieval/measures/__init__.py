"""Nearness measures. Each takes one image, a batch of others and ε, and gives one number each."""

from collections.abc import Callable

import numpy as np

from nearpix.index.arrays import Array
from nearpix.retrieval.measures import (
    blend,
    cliques,
    hamming,
    hausdorff,
    mahalanobis,
    tolerance,
    whole,
)
from nearpix.retrieval.measures.sets import Sets

Measure = Callable[[Sets, Sets, float], Array]

MEASURES: dict[str, Measure] = {
    "hausdorff": hausdorff.hausdorff,
    "modified-hausdorff": hausdorff.modified_hausdorff,
    "mahalanobis": mahalanobis.mahalanobis,
    "tnm": tolerance.tnm,
    "tcnm": tolerance.tcnm,
    "tnm-cliques": cliques.tnm_cliques,
    "hamming": hamming.hamming,
    "histogram": whole.histogram,
    "cosine": whole.cosine,
    "blend": blend.blend,
}
# These use classic probes unless others are named.
CLASSIC_BY_DEFAULT = ("histogram", "hamming", "tnm-cliques")
# These may refuse a pair, so `compare` gives them only when asked.
LIMITED = ("tnm-cliques",)


def nearness(measure: Measure, x: Sets, ys: Sets, epsilon: float | None) -> Array:
    """Apply a measure. What differs from 1 only by float32's rounding is 1."""
    epsilon = x.epsilon if epsilon is None else epsilon
    values = np.concatenate([measure(x, piece, epsilon) for piece in ys.pieces]).astype(float)
    return np.where(values > 1 - 2e-6, 1.0, values.clip(min=0))
