"""Mean-shift segmentation (Zhou, Wang and Schaefer, chapter 13)."""

import cv2
from skimage.segmentation import felzenszwalb

from nearpix.index.arrays import Array

# The spatial radius and the smallest region are shares of the image's side and area.
SPATIAL_RADIUS, SMALLEST_REGION = 0.03, 0.001
COLOUR_RADIUS = 14  # In 8-bit CIELUV.
MERGING_SCALE = 60  # Felzenszwalb's k. The greater it is, the more unlike the modes that join.


def mean_shift(rgb: Array) -> Array:
    """A region label for each pixel of `rgb`.

    Each pixel climbs to a mode in place and CIELUV colour, and neighbours at like modes join.
    """
    pixels = rgb.shape[0] * rgb.shape[1]
    luv = cv2.cvtColor(rgb, cv2.COLOR_RGB2Luv)
    modes = cv2.pyrMeanShiftFiltering(luv, SPATIAL_RADIUS * pixels**0.5, COLOUR_RADIUS, maxLevel=0)
    labels: Array = felzenszwalb(
        modes, scale=MERGING_SCALE, sigma=0, min_size=round(SMALLEST_REGION * pixels)
    )
    return labels
