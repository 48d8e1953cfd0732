"""Resizing a model's table of learned positions to another number of patches."""

import math

import cv2
import numpy as np

from nearpix.index.arrays import Array


def resize(table: Array, side: int, align_corners: bool) -> Array:
    """Bicubic resampling, as PyTorch's `interpolate` does it.

    Args:
        table: A row for each cell of a square, in reading order.
        side: The side of the new square.
        align_corners: Whether the corner cells' centres stay in place, or the outer edges.
    """
    old = math.isqrt(len(table))
    planes = np.ascontiguousarray(table.T).reshape(-1, old, old)
    if align_corners:
        matrix = _corner_aligned(old, side)
        resized = matrix @ planes @ matrix.T
    else:
        size = side, side
        resized = np.array([cv2.resize(p, size, interpolation=cv2.INTER_CUBIC) for p in planes])
    return np.asarray(resized.reshape(-1, side**2).T)


def _corner_aligned(old: int, new: int) -> Array:
    """The (new, old) matrix that resamples a line, which OpenCV cannot do with corners aligned."""
    cells = np.arange(-1, old + 1)
    t = np.abs(np.linspace(0, old - 1, new)[:, None] - cells)
    # Keys's cubic convolution kernel, with a = −0.75.
    kernel = np.select(
        [t <= 1, t < 2], [(1.25 * t - 2.25) * t**2 + 1, 0.75 * (1 - t) * (t - 2) ** 2]
    )
    return np.asarray(kernel @ np.eye(old)[cells.clip(0, old - 1)])
