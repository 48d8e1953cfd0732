"""Mean grey, red, green and blue of each patch, and the hue and saturation of that colour."""

import cv2
import numpy as np

from nearpix.index.arrays import Array
from nearpix.retrieval.descriptors.grid import Grid


def probe(grid: Grid) -> Array:
    """A row for each patch of `grid`: grey, red, green, blue, hue and saturation."""
    grey, rgb = means(grid.grey, grid.patch), means(grid.rgb, grid.patch)
    return np.column_stack([grey, rgb, *hue_and_saturation(rgb)])


def hue_and_saturation(rgb: Array) -> tuple[Array, Array]:
    """For each row of `rgb`: hue in turns from red, and 1 − min/mean. Both are 0 for a grey."""
    red, green, blue = rgb.T
    hue = np.arctan2(np.sqrt(3) * (green - blue), 2 * red - green - blue) / (2 * np.pi) % 1
    total = red + green + blue
    return hue, np.maximum(total - 3 * rgb.min(axis=1), 0) / np.maximum(total, 1e-9)


def means(pixels: Array, patch: int) -> Array:
    """The mean in [0, 1] of each channel of `pixels`, for each square of side `patch`."""
    corners = cv2.integral(pixels)[::patch, ::patch]
    sums = np.diff(np.diff(corners, axis=0), axis=1)
    return sums.reshape(sums.shape[0] * sums.shape[1], -1) / (255 * patch**2)
