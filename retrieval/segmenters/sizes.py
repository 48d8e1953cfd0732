"""Segmenters work at a size of their own, so that their settings suit every image."""

import cv2
import numpy as np

from nearpix.index.arrays import Array


def shrunk(rgb: Array, pixels: int) -> Array:
    """`rgb` with about that many `pixels`, unless it has fewer already."""
    height, width = rgb.shape[:2]
    scale = min(1.0, (pixels / (height * width)) ** 0.5)
    size = max(1, round(width * scale)), max(1, round(height * scale))
    return np.asarray(cv2.resize(rgb, size, interpolation=cv2.INTER_AREA))
