"""Whether two overlaid pictures differ anywhere by more than resampling and compression explain.

The difference is taken in small cells, at several scales, in luma and in chroma. A cell's
allowance comes from the files' stated compression, from the cell's contrast, and from the
difference that is usual, in this pair, in cells of like contrast. Compression is everywhere, and
a change of content is in some places only.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np
from PIL import Image

from nearpix.index.arrays import Array
from nearpix.retrieval.duplicates.examined import Edges, Examined
from nearpix.retrieval.duplicates.overlay import Overlay

_CELL = 6
_SCALES = 3
_SMOOTHING = 0.8
_MOST_BLUR = 3.0  # In pixels, as a Gaussian's deviation.
_CONTRASTS = np.array([4, 8, 16, 32, 64, 128])  # Cells are classed by these.
_FEWEST_CELLS = 12  # Of a class, to say what is usual in it.
_MOST_PALETTE_ERROR = 40

# All of these are levels of 255, or factors of them, from the finest scale to the coarsest.
_FLOOR = (4.0, 3.0, 2.5)
_OF_CONTRAST = (0.05, 0.04, 0.03)
_OF_STEP = (0.9, 0.45, 0.25)
_OF_USUAL = 3.0
_MOST_USUAL = (7.0, 3.0, 1.5)  # Without a stated cause, as when a poor JPEG was saved again.

_LEAST_GRAIN = 1.2
_MOST_GRAIN_CORRELATION = 0.3


@dataclass(frozen=True)
class Difference:
    """The place where two pictures differ most.

    Attributes:
        excess: The difference there over its allowance. Above 1, the content differs.
        edges: A box around the place, in `other`.
        spread: The share of the cells that are above 1.
        busier: How much more contrast `other` has in those cells, from −1 to 1.
        blur: How much softer `other` is, in the grid's pixels. Negative if it is sharper.
    """

    excess: float
    edges: Edges
    spread: float
    busier: float
    blur: float


def greatest(keeper: Examined, other: Examined, laid: Overlay) -> Difference:
    """Compare the two as `laid`, once any toning has been applied there."""
    a, b = (cv2.split(cv2.cvtColor(rgb, cv2.COLOR_RGB2YCrCb)) for rgb in (laid.keeper, laid.other))
    step = max(
        one.traits.compression**0.85 * min(1, scale)
        for one, scale in zip((keeper, other), laid.scales, strict=True)
    )
    rounding = _palette_error(keeper, other, laid)
    worst, blur = None, 0.0
    for channel in range(1 if keeper.traits.grey and other.traits.grey else 3):
        x: Array = a[channel].astype(np.float32)
        y: Array = b[channel].astype(np.float32)
        if channel:  # Most formats keep chroma at half size, and round it more coarsely.
            x, y = cv2.pyrDown(x), cv2.pyrDown(y)
        x, y, softer = _equally_sharp(x, y, _like(laid.shared, x))
        blur = blur if channel else softer
        for excess, busier in _excesses(x, y, laid.shared, step, rounding, channel > 0):
            if worst is None or excess.max() > worst[0].max():
                worst = excess, busier
        if worst is not None and worst[0].max() > 1:
            break
    assert worst is not None
    excess, busier = worst
    over = excess >= min(1, excess.max())
    edges = _around(excess, over, laid)
    return Difference(float(excess.max()), edges, over.mean(), float(busier[over].mean()), blur)


def _excesses(
    x: Array, y: Array, shared: Array, step: float, rounding: Array | None, is_chroma: bool
) -> Iterator[tuple[Array, Array]]:
    """At each scale, each cell's difference over its allowance, and which side is busier."""
    for scale in range(_SCALES):
        if scale:
            x, y = cv2.pyrDown(x), cv2.pyrDown(y)
        inside = _like(shared, x)
        errors = cv2.absdiff(x, y)
        if rounding is not None:
            errors = np.maximum(errors - cv2.blur(_like(rounding, x), (3, 3)), 0)
        peaks = _cells(errors * inside, cv2.MORPH_DILATE, _CELL)
        ours, theirs = (_cells(plane, cv2.MORPH_GRADIENT, 2 * _CELL) for plane in (x, y))
        # The lesser contrast, or a mark would earn its own allowance.
        contrast = np.minimum(ours, theirs)
        stated = _OF_STEP[scale] * step * (1.3 if is_chroma else 1)
        usual = np.minimum(_usual(peaks, contrast), _MOST_USUAL[scale] + stated / 2)
        allowance = (
            _FLOOR[scale]
            + _OF_CONTRAST[scale] * contrast * (2 if is_chroma else 1)
            + np.maximum(stated, _OF_USUAL * usual)
        )
        yield peaks / allowance, (theirs - ours) / (theirs + ours + 1)


def _like(values: Array, plane: Array) -> Array:
    """A mask or a map at the size of `plane`."""
    return cv2.resize(values, plane.shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT)


def _cells(plane: Array, operation: int, reach: int) -> Array:
    """The greatest value, or the range, within `reach` pixels around each cell's centre."""
    height, width = plane.shape
    padded = cv2.copyMakeBorder(plane, 0, -height % _CELL, 0, -width % _CELL, cv2.BORDER_REPLICATE)
    spread = cv2.morphologyEx(padded, operation, np.ones((reach, reach), np.uint8))
    return spread[_CELL // 2 :: _CELL, _CELL // 2 :: _CELL]


def _usual(peaks: Array, contrast: Array) -> Array:
    """For each cell, the median difference in its class, or in a quieter one if that is more."""
    classes = np.searchsorted(_CONTRASTS, contrast)
    medians = np.zeros(len(_CONTRASTS) + 1, np.float32)
    for number in range(len(medians)):
        if len(members := peaks[classes == number]) >= _FEWEST_CELLS:
            medians[number] = np.partition(members, len(members) // 2)[len(members) // 2]
    return np.asarray(np.maximum.accumulate(medians)[classes])


def _equally_sharp(x: Array, y: Array, shared: Array) -> tuple[Array, Array, float]:
    """Both smoothed, and the sharper one more. Also the blur by which `y` was the softer.

    A slight blur of variance v adds v / 2 times the Laplacian, so a regression finds it.
    """
    x, y = _blurred(x, _SMOOTHING), _blurred(y, _SMOOTHING)
    a, b, variance = x, y, 0.0
    for _ in range(4):
        curve = cv2.Laplacian(a + b, -1, scale=0.5) * shared
        more = 2 * float(np.vdot(curve, b - a) / (np.vdot(curve, curve) + 0.05 * curve.size))
        if abs(more) < 0.3:
            b = b - more / 2 * curve
            break
        variance = min(max(variance + more, -(_MOST_BLUR**2)), _MOST_BLUR**2)
        deviation = math.sqrt(abs(variance))
        a, b = (_blurred(x, deviation), y) if variance > 0 else (x, _blurred(y, deviation))
    return a, b, math.copysign(math.sqrt(abs(variance)), variance)


def _blurred(plane: Array, deviation: float) -> Array:
    side = 2 * math.ceil(2.5 * deviation) + 1
    return cv2.GaussianBlur(plane, (side, side), deviation)


def _palette_error(keeper: Examined, other: Examined, laid: Overlay) -> Array | None:
    """How far each pixel of one picture is from any colour in the other's palette."""
    errors = []
    for limited, rgb in ((other, laid.keeper), (keeper, laid.other)):
        if limited.traits.palette:
            nearest = Image.fromarray(rgb).quantize(
                palette=limited.palette, dither=Image.Dither.NONE
            )
            red, green, blue = cv2.split(cv2.absdiff(np.asarray(nearest.convert("RGB")), rgb))
            errors.append(np.maximum(np.maximum(red, green), blue))
    if not errors:
        return None
    error = np.minimum(np.max(errors, axis=0), _MOST_PALETTE_ERROR).astype(np.float32)
    return np.asarray(cv2.blur(error, (3, 3)))


def _around(excess: Array, over: Array, laid: Overlay) -> Edges:
    """The box of the cells that differ and lie together with the worst."""
    joined = cv2.dilate(over.astype(np.uint8), np.ones((3, 3), np.uint8))
    _, labels, boxes, _ = cv2.connectedComponentsWithStats(joined)
    x, y, width, height, _ = boxes[int(labels.flat[excess.argmax()])]
    cell = _CELL * 2 ** round(math.log2(max(laid.shared.shape) / (_CELL * max(excess.shape))))
    pixels = np.array([[x, x + width], [y, y + height]]) * cell - 0.5
    (left, right), (top, bottom) = (laid.to_other[:2] @ np.vstack([pixels, [1, 1]])).clip(0, 1)
    return float(left), float(top), float(right), float(bottom)


def has_other_grain(laid: Overlay) -> bool:
    """Whether each has a sensor's noise of its own where the scene is smooth, as two shots do."""
    a, b = (rgb[..., 1].astype(np.float32) for rgb in (laid.keeper, laid.other))
    smooth = cv2.blur(a + b, (5, 5))
    contrast = cv2.morphologyEx(smooth, cv2.MORPH_GRADIENT, np.ones((9, 9), np.uint8))[::3, ::3]
    x, y = ((plane - cv2.blur(plane, (5, 5)))[::3, ::3] for plane in (a, b))
    quiet = (contrast < 24) & (laid.shared[::3, ::3] > 0) & (np.abs(smooth[::3, ::3] - 255) < 240)
    if quiet.sum() < 200:
        return False
    x, y = x[quiet], y[quiet]
    low, high = sorted(1.48 * np.median(np.abs(grain)) for grain in (x, y))
    correlation = np.mean(np.sign(x) * np.sign(y))
    return bool(low > max(_LEAST_GRAIN, high / 2) and correlation < _MOST_GRAIN_CORRELATION)
