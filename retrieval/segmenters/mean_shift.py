"""Mean-shift segmentation (Zhou, Wang and Schaefer, chapter 13)."""

import cv2
from skimage.segmentation import felzenszwalb

from nearpix.index.arrays import Array

# The spatial radius and the smallest region are shares of the image's side and area.
SPATIAL_RADIUS, COLOUR_RADIUS, SMALLEST = 0.03, 14, 0.001


def mean_shift(rgb: Array) -> Array:
    """Each pixel climbs to a mode in place and CIELUV colour. Neighbours at like modes join."""
    pixels = rgb.shape[0] * rgb.shape[1]
    luv = cv2.cvtColor(rgb, cv2.COLOR_RGB2Luv)
    modes = cv2.pyrMeanShiftFiltering(luv, SPATIAL_RADIUS * pixels**0.5, COLOUR_RADIUS, maxLevel=0)
    labels: Array = felzenszwalb(modes, scale=60, sigma=0, min_size=round(SMALLEST * pixels))
    return labels
