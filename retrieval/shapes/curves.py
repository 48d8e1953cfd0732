"""An image's edges as lines and conics. A window that no one curve explains is cut in four.

Coordinates are pixels, with the centre of the first one at 0, 0.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np

from nearpix.index.arrays import Array
from nearpix.retrieval.shapes import conics
from nearpix.retrieval.shapes.equations import Curve

SMALLEST_CELL, MOST_CELLS_ACROSS = 12, 48
LEAST_CONTRAST = 16  # Of 255.
BLURS = (0.3, 0.6, 1, 1.5, 2.2, 3.3, 5)
# A curve explains a window if, noise aside, no spot is off by more than this share of its contrast.
MOST_ERROR = 0.3
# A curve with more freedom is taken if it leaves at most this share of the simpler one's error.
CLEARLY_BETTER = 0.8
# Moments are blind at a window's border, so a window reaches this share beyond its cell.
_MARGIN = 0.2
_LEAST_EXPLAINED = 0.5
_NOISE_PEAK = 5  # In standard deviations.
_CORRECTIONS = 3

Fit = Callable[[Array], Array]
Cell = tuple[int, int, int, int]
"""Left, top, right and bottom, the last two excluded."""


@dataclass(frozen=True)
class Edge:
    """A curve, and what it leaves of a window when its two sides are flat and evenly blurred."""

    fit: Fit
    curve: Array
    sharp: Array
    """How much of each pixel lies on the curve's positive side."""
    contrast: float
    blur: float
    residual: Array

    @classmethod
    def of(cls, window: Array, fit: Fit, curve: Array, blurs: tuple[float, ...]) -> "Edge":
        """At whichever of `blurs` suits it best. The window's mean is 0."""
        sharp = _covered(curve, window.shape)
        centred = sharp - cv2.mean(sharp)[0]

        def at(blur: float) -> Edge:
            model = _blurred(centred, blur)
            contrast = float(np.vdot(model, window)) / max(float(np.vdot(model, model)), 1e-9)
            return cls(fit, curve, sharp, contrast, blur, window - contrast * model)

        return min(map(at, blurs), key=lambda edge: _variance(edge.residual))

    def corrected(self, window: Array) -> "Edge":
        """Fitted again, to the sharp curve plus what it left unexplained beside it.

        Blur and coarse pixels then bend it no more, and noise far from it counts for nothing.
        """
        wide = _blurred(self.sharp, 2 + 2 * self.blur)
        beside = np.minimum(8 * wide * (1 - wide), 1)
        curve = self.fit(self.contrast * self.sharp + beside * self.residual)
        blurs = tuple(self.blur * factor for factor in (0.88, 1, 1.13))
        return Edge.of(window, self.fit, curve, blurs)


def find(rgb: Array) -> list[Curve]:
    """The curves of an image, (height, width, 3), each with the cell in which it holds."""
    height, width = rgb.shape[:2]
    smallest = max(SMALLEST_CELL, max(height, width) / MOST_CELLS_ACROSS)
    return list(_within(rgb.astype(np.float32), (0, 0, width, height), smallest))


def _within(rgb: Array, cell: Cell, smallest: float) -> Iterator[Curve]:
    left, top, right, bottom = cell
    margin = round(_MARGIN * min(right - left, bottom - top))
    x, y = max(left - margin, 0), max(top - margin, 0)
    window = _along_main_colour(rgb[y : bottom + margin, x : right + margin])
    if min(window.shape) < 4:
        return
    if np.ptp(cv2.blur(window, (3, 3))) < LEAST_CONTRAST:
        return
    # Half of white noise's neighbours differ by more than 0.95 deviations.
    noise = float(np.median(np.abs(np.diff(window)))) / 0.95
    allowance = _NOISE_PEAK * noise / 3  # A mean of 3 × 3 pixels has a third of the noise.
    if (edge := _best_edge(window, noise)) is not None:
        error = np.abs(cv2.blur(edge.residual, (3, 3))[1:-1, 1:-1]).max()
        if error <= MOST_ERROR * abs(edge.contrast) + allowance:
            place = x - 0.5, y - 0.5, window.shape[1], window.shape[0]
            box = left - 0.5, top - 0.5, right - left, bottom - top
            curve = Curve.from_window(edge.curve, place, box, abs(edge.contrast))
            if curve.contrast >= LEAST_CONTRAST and curve.traces():
                yield curve
            return
    for part in _quarters(cell, smallest):
        yield from _within(rgb, part, smallest)


def _best_edge(window: Array, noise: float) -> Edge | None:
    """The simplest curve that no freer one clearly beats, unless all are hopeless."""
    fits = conics.line, conics.circle, conics.conic
    first = [Edge.of(window, fit, fit(window), (1,)) for fit in fits]
    enough = (1 - _LEAST_EXPLAINED) * _variance(window) + _LEAST_EXPLAINED * noise**2
    best, least = None, math.inf
    for edge in (one for one in first if _variance(one.residual) < enough):
        edge = Edge.of(window, edge.fit, edge.curve, BLURS)
        for _ in range(_CORRECTIONS):
            edge = edge.corrected(window)
        # Errors of a hundredth of the contrast are no reason for a freer curve.
        error = _variance(_blurred(edge.residual, 2)) + (edge.contrast / 200) ** 2
        if error < CLEARLY_BETTER * least:
            best, least = edge, error
    return best


def _quarters(cell: Cell, smallest: float) -> list[Cell]:
    """Or halves, of a long cell. There are none if they would be too small."""
    left, top, right, bottom = cell
    if (longer := max(right - left, bottom - top)) < 2 * smallest:
        return []

    def cuts(low: int, high: int) -> list[tuple[int, int]]:
        middle = (low + high) // 2
        return [(low, middle), (middle, high)] if 1.5 * (high - low) > longer else [(low, high)]

    return [(a, b, c, d) for b, d in cuts(top, bottom) for a, c in cuts(left, right)]


def _along_main_colour(rgb: Array) -> Array:
    """Grey would hide an edge between two colours that are equally bright."""
    centred = rgb.reshape(-1, 3) - np.array(cv2.mean(rgb)[:3], np.float32)
    axis = np.linalg.eigh(centred.T @ centred)[1][:, -1] / np.float32(math.sqrt(3))
    return np.asarray(centred @ axis).reshape(rgb.shape[:2])


def _covered(curve: Array, shape: tuple[int, ...]) -> Array:
    """How much of each pixel lies on the curve's positive side."""
    height, width = shape
    x, y = _centres(width), _centres(height)[:, None]
    c, px, py, xx, yy, xy = curve.tolist()
    value = c + (px + xx * x) * x + (py + yy * y + xy * x) * y
    across, down = 2 / width, 2 / height  # A pixel's sides.
    slope = cv2.magnitude(
        across * px + 2 * across * xx * x + across * xy * y,
        down * py + 2 * down * yy * y + down * xy * x,
    )
    return np.asarray((0.5 + value / np.maximum(slope, 1e-12)).clip(0, 1))


@lru_cache
def _centres(pixels: int) -> Array:
    return ((2 * np.arange(pixels) + 1) / pixels - 1).astype(np.float32)


def _variance(window: Array) -> float:
    """NumPy's own takes ten times as long on a small window."""
    return float(cv2.meanStdDev(window)[1].item() ** 2)


def _blurred(window: Array, blur: float) -> Array:
    return cv2.GaussianBlur(window, (0, 0), blur, borderType=cv2.BORDER_REPLICATE)
