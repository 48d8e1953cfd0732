"""The thesis's regions: colour and texture for each region of a segmentation."""

import cv2
import numpy as np

from nearpix.index.arrays import Array
from nearpix.retrieval.descriptors.probes import to_bytes

REGION = np.dtype([("rgb", "u1", 3), ("texture", "u1"), ("area", "<u2")])


def describe_regions(rgb: Array, labels: Array) -> Array:
    """An array of `REGION`. Texture is the root of the mean gradient; area is in pixels."""
    labels = labels.ravel()
    areas = np.bincount(labels)
    planes = [*rgb.reshape(-1, 3).T, gradient(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY))[0].ravel()]
    means = np.column_stack([np.bincount(labels, plane) / areas for plane in planes])
    regions = np.empty(len(areas), REGION)
    regions["rgb"], regions["area"] = np.rint(means[:, :3]), areas
    regions["texture"] = to_bytes(np.sqrt(means[:, 3] / 400).clip(0, 1))
    return regions


def gradient(grey: Array) -> tuple[Array, Array]:
    """Sobel magnitude, and direction in radians."""
    return cv2.cartToPolar(cv2.Sobel(grey, cv2.CV_32F, 1, 0), cv2.Sobel(grey, cv2.CV_32F, 0, 1))


def reduced(pixels: Array, factor: int = 2) -> Array:
    height, width = pixels.shape[0] // factor, pixels.shape[1] // factor
    whole = pixels[: factor * height, : factor * width]
    return cv2.resize(whole, (width, height), interpolation=cv2.INTER_AREA)
