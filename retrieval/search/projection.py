"""PCA whitening: from each image's own vector to a short one that is fitted to the archive."""

from dataclasses import dataclass

import numpy as np

from nearpix.index.arrays import Array
from nearpix.retrieval.measures.spaces import Blocks, Space
from nearpix.retrieval.vectors import unit

DIMENSIONS = 128
# The mean is taken as if this many zero vectors were there too. Otherwise a lone image would
# vanish, and two would be opposites.
_MEAN_SHRINKAGE = 4
# This share of the mean variance is added to each, so that axes that a small archive never uses
# are not blown up.
_VARIANCE_FLOOR = 0.1


@dataclass(frozen=True)
class Projection:
    mean: Array
    axes: Array

    @classmethod
    def fit(cls, vectors: Array, space: Space) -> "Projection":
        """Onto the principal axes, whitened as far as the space asks."""
        mean = vectors.sum(axis=0) / (len(vectors) + _MEAN_SHRINKAGE)
        offsets = (vectors - mean).astype(float)
        gains = _block_gains(offsets, space.blocks)
        offsets *= gains
        variances, axes = _principal_axes(offsets)
        axes = axes * (variances + _VARIANCE_FLOOR * variances.mean() + 1e-9) ** -space.whitening
        axes = np.pad(gains[:, None] * axes, ((0, 0), (DIMENSIONS - axes.shape[1], 0)))
        return cls(mean.astype(np.float32), axes.astype(np.float32))

    def apply(self, vectors: Array) -> Array:
        return unit((vectors - self.mean) @ self.axes)


def _block_gains(offsets: Array, blocks: Blocks) -> Array:
    """For each coordinate, the factor that gives its block that block's share of the variance."""
    gains, start = np.ones(offsets.shape[1]), 0
    for width, share in blocks:
        block, start = slice(start, start + width), start + width
        gains[block] = np.sqrt(share * len(offsets) / np.square(offsets[:, block]).sum())
    return gains


def _principal_axes(offsets: Array) -> tuple[Array, Array]:
    """The `DIMENSIONS` greatest variances, least first, and their axes as columns."""
    rows, width = offsets.shape
    if 3 * max(rows, DIMENSIONS) > width:
        variances, axes = np.linalg.eigh(offsets.T @ offsets)
        return variances[-DIMENSIONS:], axes[:, -DIMENSIONS:]
    # Few rows are ten times as quick to decompose as their covariance. Rows of zeros add the axes
    # that a small archive does not use.
    padded = np.pad(offsets, ((0, max(DIMENSIONS - rows, 0)), (0, 0)))
    axes, singular, _ = np.linalg.svd(padded.T, full_matrices=False)
    return singular[:DIMENSIONS][::-1] ** 2, axes[:, :DIMENSIONS][:, ::-1]
