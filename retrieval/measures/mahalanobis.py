"""Generalised Mahalanobis nearness (Ramanna, eqs. 19 to 21)."""

import numpy as np

from nearpix.index.arrays import Array
from nearpix.retrieval.measures.sets import Sets

RIDGE = 1e-5
MOST_FOR_FULL_COVARIANCE = 64


def mahalanobis(x: Sets, ys: Sets, epsilon: float) -> Array:
    """1 / (1 + √(Δᵀ Σ⁻¹ Δ)), for the difference Δ of the means and the mean covariance Σ.

    Σ is singular for flat images, so `RIDGE` is added to its diagonal. With more probes than an
    image's parts could span, as the learned ones are, only the diagonal is kept, and it is shrunk
    halfway to its mean.
    """
    (x_mean, x_spread), (y_mean, y_spread) = _moments(x), _moments(ys)
    gap, pooled = x_mean - y_mean, (x_spread + y_spread) / 2
    if pooled.ndim == 2:
        scaled = gap / ((pooled + pooled.mean(axis=1, keepdims=True)) / 2 + RIDGE)
    else:
        scaled = np.linalg.solve(pooled + RIDGE * np.eye(gap.shape[1]), gap[..., None])[..., 0]
    return np.asarray(1 / (1 + np.sqrt((gap * scaled).sum(axis=1).clip(min=0))))


def _moments(sets: Sets) -> tuple[Array, Array]:
    def compute() -> tuple[Array, Array]:
        points, weights = sets.points, sets.weights[:, None]
        if points.shape[2] > MOST_FOR_FULL_COVARIANCE:
            mean = weights @ points
            return mean[:, 0], (weights @ (points - mean) ** 2)[:, 0]
        mean = weights @ points.astype(float)
        offsets = points - mean
        return mean[:, 0], (offsets.swapaxes(1, 2) * weights) @ offsets

    return sets.remember("moments", compute)
