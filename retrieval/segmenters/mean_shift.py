"""Mean-shift segmentation (Zhou, Wang and Schaefer, chapter 13), and what its hybrids share."""

import cv2
import numpy as np

from nearpix.index.arrays import Array
from nearpix.index.errors import UsageError
from nearpix.retrieval.segmenters import renumbered, stretched
from nearpix.retrieval.segmenters.sizes import shrunk

# The time grows as the square of this. An index cuts its regions from fewer pixels still.
PIXELS = 200 * 150
# The spatial radius and the smallest region are shares of the image's side and area.
SPATIAL_RADIUS, SMALLEST_REGION = 0.03, 0.001
COLOUR_RADIUS = 14  # In 8-bit CIELUV.
MERGING_SCALE = 60  # Felzenszwalb's k. The greater it is, the more unlike the modes that join.
MOST_CLASSES = 64


def mean_shift(rgb: Array) -> Array:
    """A region label for each pixel of `rgb`.

    Each pixel climbs to a mode in place and CIELUV colour, and neighbours at like modes join.
    """
    from skimage.segmentation import felzenszwalb  # The hybrids need none of its imports.

    small = shrunk(rgb, PIXELS)
    fewest = round(SMALLEST_REGION * (small.shape[0] * small.shape[1]))
    labels = felzenszwalb(modes(small), scale=MERGING_SCALE, sigma=0, min_size=fewest)
    return stretched(labels, rgb.shape[0], rgb.shape[1])


def modes(rgb: Array) -> Array:
    """The colour, in 8-bit CIELUV, of the mode that each pixel climbs to."""
    reach = SPATIAL_RADIUS * (rgb.shape[0] * rgb.shape[1]) ** 0.5
    luv = cv2.cvtColor(rgb, cv2.COLOR_RGB2Luv)
    return cv2.pyrMeanShiftFiltering(luv, reach, COLOUR_RADIUS, maxLevel=0)


def check_classes(count: int) -> None:
    """Refuse more classes than a hybrid can fit quickly."""
    if not 1 <= count <= MOST_CLASSES:
        raise UsageError(f"this method makes 1 to {MOST_CLASSES} classes, not {count}")


def blurred(maps: Array, deviation: float) -> Array:
    """Each of `maps`, of shape (classes, height, width), under a Gaussian kernel."""
    return np.stack([cv2.GaussianBlur(one, (0, 0), deviation) for one in maps])


def likeliest(maps: Array, rgb: Array) -> Array:
    """For each pixel of `rgb`, the class whose map is greatest. The maps may be smaller."""
    enlarged = [cv2.resize(one.astype(np.float32), rgb.shape[1::-1]) for one in maps]
    return renumbered(np.argmax(enlarged, axis=0))
