"""Colour and texture for each region of a segmentation, after Zeimpekos's thesis."""

import cv2
import numpy as np

from nearpix.index.arrays import Array
from nearpix.retrieval.descriptors.probes import to_bytes
from nearpix.retrieval.descriptors.records import REGION

_ROUGHEST_GRADIENT = 400  # The mean Sobel magnitude at which texture reaches 1.


def describe_regions(rgb: Array, labels: Array) -> Array:
    """An array of `REGION` for the image `rgb`, whose pixels have region `labels` from 0.

    Texture is the square root of the mean gradient magnitude. Area is in pixels.
    """
    labels = labels.ravel()
    areas = np.bincount(labels)
    planes = [*rgb.reshape(-1, 3).T, gradient(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY))[0].ravel()]
    means = np.column_stack([np.bincount(labels, plane) / areas for plane in planes])
    regions = np.empty(len(areas), REGION)
    regions["rgb"], regions["area"] = np.rint(means[:, :3]), areas
    regions["texture"] = to_bytes(np.sqrt(means[:, 3] / _ROUGHEST_GRADIENT).clip(0, 1))
    return regions


def gradient(grey: Array) -> tuple[Array, Array]:
    """The Sobel magnitude, and the direction in radians, at each pixel of `grey`."""
    return cv2.cartToPolar(cv2.Sobel(grey, cv2.CV_32F, 1, 0), cv2.Sobel(grey, cv2.CV_32F, 0, 1))


def reduced(pixels: Array, factor: int = 2) -> Array:
    """The image `pixels`, with each block of `factor` × `factor` averaged into one pixel."""
    height, width = pixels.shape[0] // factor, pixels.shape[1] // factor
    whole = pixels[: factor * height, : factor * width]
    return cv2.resize(whole, (width, height), interpolation=cv2.INTER_AREA)
