"""The small JPEG that stands for an image on sheets, in the page, and while its file is offline."""

import numpy as np

from nearpix.index.arrays import Array

THUMBNAIL_SIDE = 144
QUALITY = 65


def thumbnail(rgb: Array, width: int, height: int) -> Array:
    """The JPEG's bytes, from the working image of an original of this size."""
    import cv2

    scale = THUMBNAIL_SIDE / max(width, height)
    size = [max(1, round(side * scale)) for side in (width, height)]
    # Halving is OpenCV's quick case, and averages enough that nothing aliases.
    double = cv2.resize(rgb, [2 * side for side in size], interpolation=cv2.INTER_LINEAR)
    small = cv2.cvtColor(cv2.resize(double, size, interpolation=cv2.INTER_AREA), cv2.COLOR_RGB2BGR)
    options = cv2.IMWRITE_JPEG_QUALITY, QUALITY, cv2.IMWRITE_JPEG_OPTIMIZE, 1
    return np.asarray(cv2.imencode(".jpg", small, options)[1])
