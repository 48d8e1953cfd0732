"""How sharp and how bright a picture is at its best, and whether it is all there.

Both measures look only at the best part, so a sharp face before a blurred background is sharp, and
a black sky with stars is not dark.
"""

import cv2
import numpy as np

from nearpix.index.arrays import Array
from nearpix.retrieval.sources.picture import Picture, working_size

SMALLEST_SIDE = 24  # A smaller picture has too few edges to be called blurred.
HIGHLIGHT_SHARE = 0.0005
_REBLUR = 2.0  # b
_NOISE_BLUR = 0.6  # a. Without it, grain would pass for sharp edges.
_STRONGEST = 6  # The power of the norm: the higher, the more that only the strongest edges count.
_DIRECTIONS = 8
_LEAST_SLOPE = 0.5  # In grey levels a pixel. A direction with nothing steeper has no edges.
_LEAST_SLOPE_SHARE = 0.15  # Nor has one with less than this share of the steepest direction's.
_WIDEST = 10.0
_SHADING_SHARE = 1 / 16  # Wider than this share of the shorter side is shading, not an edge.
_FLAT = 2  # Levels that differ by no more are one colour, but for rounding.
_FILLER = 128  # The grey that a JPEG decoder puts where the data ran out.


def reduced(picture: Picture) -> Array:
    """RGB values at the size that the models see. Enlarging would blur, so a small one stays."""
    image, size = picture.image, working_size(picture.width, picture.height)
    shrinks = size[0] <= image.width and size[1] <= image.height
    return picture.working() if shrinks else np.asarray(image)


def is_blank(rgb: Array) -> bool:
    """Whether it is all one colour."""
    return all(np.ptp(channel) <= _FLAT for channel in cv2.split(rgb))


def filler_share(rgb: Array) -> float:
    """The share of its rows, from the bottom up, that are the grey of a JPEG that was cut short.

    A grey background or a grey border is no filler, and shows in the top row too.
    """
    rows = rgb.reshape(len(rgb), -1)
    is_grey = (rows.min(axis=1) >= _FILLER - _FLAT) & (rows.max(axis=1) <= _FILLER + _FLAT)
    if abs(np.median(rows[0]) - _FILLER) <= _FLAT:
        return 0.0
    return float(np.argmin(is_grey[::-1]) / len(rgb))


def highlight(rgb: Array) -> int:
    """The level, from 0 to 255, that the brightest `HIGHLIGHT_SHARE` of the pixels reach."""
    red, green, blue = cv2.split(rgb)
    counts = np.bincount(cv2.max(cv2.max(red, green), blue).ravel(), minlength=256)
    return 255 - int(np.searchsorted(counts[::-1].cumsum(), HIGHLIGHT_SHARE * red.size))


def blur(rgb: Array) -> float:
    """The width of the strongest edges in pixels, in the direction where that is greatest.

    An edge that a Gaussian of width s has blurred has a slope in proportion to 1/s. So its slopes
    after two more blurs, a and b, are in the ratio √((s² + b²) / (s² + a²)) at any contrast, which
    gives s. A shaken camera blurs one direction only. A picture with no edges gives 0.
    """
    if min(rgb.shape[:2]) < SMALLEST_SIDE:
        return 0.0
    grey = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY).astype(np.float32)
    before, after = (_slopes(grey, width) for width in (_NOISE_BLUR, _REBLUR))
    has_edges = before > max(_LEAST_SLOPE, _LEAST_SLOPE_SHARE * before.max())
    if not has_edges.any():
        return 0.0
    ratio = (before[has_edges] / after[has_edges].clip(min=1e-6)).min()
    # A wider edge has more pixels, which makes up for part of its lower slope in the norm.
    squared = float(ratio) ** (2 * _STRONGEST / (_STRONGEST - 1))
    variance = (_REBLUR**2 - squared * _NOISE_BLUR**2) / max(squared - 1, 1e-6)
    width = float(np.sqrt(np.clip(variance, 0, _WIDEST**2)))
    return width if width < _SHADING_SHARE * min(grey.shape) else 0.0


def _slopes(grey: Array, width: float) -> Array:
    """For each direction, the slope of the steepest places after a blur of this width."""
    smooth = cv2.GaussianBlur(grey, (0, 0), width)
    across, down = (cv2.Sobel(smooth, -1, x, 1 - x, ksize=1)[3:-3, 3:-3] / 2 for x in (1, 0))
    found = []
    for angle in np.arange(_DIRECTIONS) * np.pi / _DIRECTIONS:
        slope = cv2.addWeighted(across, np.cos(angle), down, np.sin(angle), 0)
        found.append(cv2.mean(cv2.pow(slope, _STRONGEST))[0] ** (1 / _STRONGEST))
    return np.array(found)
