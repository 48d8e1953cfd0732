"""Whether two overlaid pictures differ anywhere by more than resampling and compression explain.

The difference is taken in small cells, at several scales, in luma and in chroma. A cell's
allowance comes from the files' stated compression, from the cell's contrast, and from the
difference that is usual, in this pair, in cells of like contrast. Compression is everywhere, and
a change of content is in some places only.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image

from nearpix.index.arrays import Array
from nearpix.retrieval.duplicates.detail import block_spectra
from nearpix.retrieval.duplicates.examined import Edges, Examined, grey
from nearpix.retrieval.duplicates.overlay import Overlay

_CELL = 6
_SCALES = 3
_SMOOTHING = 0.8
_MOST_BLUR, _MOST_CHROMA_BLUR = 3.0, 1.5  # In pixels, as a Gaussian's deviation.
_CONTRASTS = np.array([4, 8, 16, 32, 64, 128])  # Cells are classed by these.
_FEWEST_CELLS = 12  # Of a class, to say what is usual in it.
_MANY_CELLS, _PRINT_CLASS, _RARE = 200, 4, 0.98
_MOST_PALETTE_ERROR = 64
_LEAST_JITTER, _MOST_JITTER = 0.2, 0.65
_LEAST_SLOPE = 8

# All of these are levels of 255, or factors of them, from the finest scale to the coarsest.
_FLOOR = (4.0, 3.0, 2.5)
_OF_CONTRAST = (0.04, 0.04, 0.03)
_OF_STEP = (0.9, 0.45, 0.25)
_OF_USUAL, _OF_RARE = 3.0, 1.5
_CHROMA_STEP = 1.3
_DITHER_STEP = 6
_RAW_CHROMA_STEP = 30  # Each program renders a sensor's colours in its own way.
_OF_CORRECTION = 0.5
_MOST_USUAL = (7.0, 3.0, 1.5)  # Without a stated cause, as when a poor JPEG was saved again.

_LEAST_GRAIN = 1.2
_MOST_GRAIN_CORRELATION = 0.2
_COARSE = [0, 1, 7, 8, 9, 15, 16, 17]  # Of `block_spectra`, those that `compression` speaks of.
_FEWEST_BLOCKS, _OF_ROUNDING, _LIKE_NOISE = 60, 1.5, 0.85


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


class _Causes(NamedTuple):
    """Of the differences between two true copies, in one channel."""

    step: float
    """Compression's, on the grid."""
    jitter: float
    """In pixels."""
    blur: Array
    """What matching their sharpness may have left, at each pixel."""
    palette: Array | None


def greatest(keeper: Examined, other: Examined, laid: Overlay) -> Difference:
    """Compare the two as `laid`, once any toning has been applied there."""
    # What is not shared must not leak into its surroundings as they are smoothed.
    both = laid.keeper, cv2.copyTo(laid.other, laid.shared, laid.keeper.copy())
    a, b = (cv2.split(cv2.cvtColor(rgb, cv2.COLOR_RGB2YCrCb)) for rgb in both)
    step = max(
        (_DITHER_STEP if one.traits.palette else one.traits.compression**0.85) * min(1, scale)
        for one, scale in zip((keeper, other), laid.scales, strict=True)
    )
    chroma_step = max(
        _CHROMA_STEP * step, _RAW_CHROMA_STEP * (keeper.traits.raw or other.traits.raw)
    )
    rounding = _palette_error(keeper, other, laid)
    worst, blur = None, 0.0
    for channel in range(1 if keeper.traits.grey and other.traits.grey else 3):
        x: Array = a[channel].astype(np.float32)
        y: Array = b[channel].astype(np.float32)
        if channel:  # Most formats keep chroma at half size, and round it more coarsely.
            x, y = cv2.pyrDown(x), cv2.pyrDown(y)
        most = _MOST_CHROMA_BLUR if channel else _MOST_BLUR
        x, y = _blurred(x, _SMOOTHING), _blurred(y, _SMOOTHING)
        before = y - x
        x, y, softer = _equally_sharp(x, y, _like(laid.shared, x), most)
        blur = blur if channel else softer
        # No one kernel is exact, and least of all where sharpening was clipped.
        doubt = cv2.dilate(_OF_CORRECTION * cv2.absdiff(before, y - x), np.ones((3, 3), np.uint8))
        jitter = _jitter(x, y, step) if laid.may_jitter and not channel else 0.0
        causes = _Causes(chroma_step if channel else step, jitter, doubt, rounding)
        for excess, busier in _excesses(x, y, laid.shared, causes):
            if worst is None or excess.max() > worst[0].max():
                worst = excess, busier
        if worst is not None and worst[0].max() > 1:
            break
    assert worst is not None
    excess, busier = worst
    over = excess >= min(1, excess.max())
    edges = _around(excess, over, laid)
    return Difference(float(excess.max()), edges, over.mean(), float(busier[over].mean()), blur)


def _excesses(x: Array, y: Array, shared: Array, causes: _Causes) -> Iterator[tuple[Array, Array]]:
    """At each scale, each cell's difference over its allowance, and which side is busier."""
    for scale in range(_SCALES):
        if scale:
            x, y = cv2.pyrDown(x), cv2.pyrDown(y)
        inside = _like(shared, x)
        errors: Array = cv2.absdiff(x, y) * inside
        peaks = _cells(errors, cv2.MORPH_DILATE, _CELL)
        ours, theirs = (_cells(plane, cv2.MORPH_GRADIENT, 2 * _CELL) for plane in (x, y))
        # The lesser contrast, or a mark would earn its own allowance.
        contrast = np.minimum(ours, theirs)
        stated = _OF_STEP[scale] * causes.step
        usual, rare = _usual(peaks, contrast)
        usual = np.minimum(usual, _MOST_USUAL[scale] + stated / 2)
        modelled = _OF_CONTRAST[scale] * contrast + np.maximum(stated, _OF_USUAL * usual)
        allowance = _FLOOR[scale] + np.minimum(modelled, _OF_RARE * rare + stated / 2)
        if not scale:
            errors -= causes.blur
        if causes.jitter > _LEAST_JITTER:
            errors -= causes.jitter / (1 + scale / 2) * _slopes(x, y)
        if causes.palette is not None:
            errors -= cv2.blur(_like(causes.palette, x), (3, 3))
        yield (
            _cells(errors, cv2.MORPH_DILATE, _CELL).clip(min=0) / allowance,
            (theirs - ours) / (theirs + ours + 1),
        )


def _slopes(x: Array, y: Array) -> Array:
    """The steepest slope beside each pixel, in the picture where it is less."""
    ours, theirs = (
        cv2.morphologyEx(p, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)) for p in (x, y)
    )
    return np.asarray(cv2.min(ours, theirs) / 2)


def _jitter(x: Array, y: Array, step: float) -> float:
    """By how many pixels edges are astray all over, as after a resizer that takes whole pixels."""
    slopes = _slopes(x, y)[::2, ::2]
    steep = slopes > max(_LEAST_SLOPE, slopes.max() / 3)
    if steep.sum() < _FEWEST_CELLS:
        return 0.0
    shifts = (cv2.absdiff(x, y)[::2, ::2][steep] - step / 3) / slopes[steep]
    return min(
        _OF_USUAL * float(np.partition(shifts, rank := len(shifts) * 3 // 4)[rank]), _MOST_JITTER
    )


def _like(values: Array, plane: Array) -> Array:
    """A mask or a map at the size of `plane`."""
    return cv2.resize(values, plane.shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT)


def _cells(plane: Array, operation: int, reach: int) -> Array:
    """The greatest value, or the range, within `reach` pixels around each cell's centre."""
    height, width = plane.shape
    padded = cv2.copyMakeBorder(plane, 0, -height % _CELL, 0, -width % _CELL, cv2.BORDER_REPLICATE)
    spread = cv2.morphologyEx(padded, operation, np.ones((reach, reach), np.uint8))
    return spread[_CELL // 2 :: _CELL, _CELL // 2 :: _CELL]


def _usual(peaks: Array, contrast: Array) -> tuple[Array, Array]:
    """For each cell, the median difference in its class, and one that few there pass.

    The median is that of a quieter class if that is more. The other is infinite unless the class
    is large and full of contrast, as print is, so that its noise is well known.
    """
    classes = np.searchsorted(_CONTRASTS, contrast)
    count = len(_CONTRASTS) + 1
    medians, rare = np.zeros(count, np.float32), np.full(count, np.inf, np.float32)
    for number in range(count):
        members = np.sort(peaks[classes == number])
        if len(members) >= _FEWEST_CELLS:
            medians[number] = members[len(members) // 2]
        if len(members) >= _MANY_CELLS and number >= _PRINT_CLASS:
            rare[number] = members[int(_RARE * len(members))]
    return np.maximum.accumulate(medians)[classes], rare[classes]


def _equally_sharp(x: Array, y: Array, shared: Array, most: float) -> tuple[Array, Array, float]:
    """Both, with the sharper one blurred to match, and the blur by which `y` was the softer.

    A slight blur of variance v adds v / 2 times the Laplacian, so a regression finds it.
    """
    a, b, variance = x, y, 0.0
    for _ in range(4):
        curve = cv2.Laplacian(a + b, -1, scale=0.5) * shared
        more = 2 * float(np.vdot(curve, b - a) / (np.vdot(curve, curve) + 0.05 * curve.size))
        if abs(more) < 0.3:
            b = b - more / 2 * curve
            break
        variance = min(max(variance + more, -(most**2)), most**2)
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
    return np.asarray(cv2.dilate(cv2.blur(error, (3, 3)), np.ones((3, 3), np.uint8)))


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
    return bool(low > max(_LEAST_GRAIN, 0.7 * high) and correlation < _MOST_GRAIN_CORRELATION)


def has_other_noise(laid: Overlay, steps: tuple[float, float]) -> bool:
    """Whether they differ by more than rounding to these `steps` explains, and are equally noisy.

    It looks at coarse frequencies, where JPEG keeps even faint noise. A copy that went through a
    poorer file differs there too, but it is the smoother of the two.
    """
    height, width = (side // 8 * 8 for side in laid.shared.shape)
    if height * width < 64 * 4 * _FEWEST_BLOCKS:
        return False
    a, b = (
        block_spectra(grey(rgb[:height, :width]).astype(np.float32))[:, _COARSE]
        for rgb in (laid.keeper, laid.other)
    )
    contrast = np.abs(a + b).sum(axis=1)
    # Clipped blocks hold no noise.
    quiet = (contrast > 1) & (contrast <= np.quantile(contrast, 0.4))
    if quiet.sum() < _FEWEST_BLOCKS:
        return False
    a, b = a[quiet], b[quiet]
    rounding = math.sqrt((steps[0] ** 2 + steps[1] ** 2 + 2) / 12)
    apart = 1.48 * np.median(np.abs(a - b))
    low, high = sorted(np.sqrt(np.abs(one)).mean() ** 2 for one in (a, b))
    return bool(apart > _OF_ROUNDING * rounding and low > _LIKE_NOISE * high)
