"""An image's edges as lines and conics. A window that no one curve explains is cut in four.

Coordinates are pixels, with the centre of the first one at 0, 0.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np

from nearpix.index.arrays import Array
from nearpix.retrieval.shapes import conics
from nearpix.retrieval.shapes.equations import Curve

SMALLEST_CELL, MOST_CELLS_ACROSS = 12, 48
LEAST_CONTRAST = 16  # Of 255.
FIRST_BLUR, WIDER_BLURS, LESSER_BLURS = 1, (1.5, 2.2, 3.3, 5), (0.6, 0.3)
# A curve explains a window if, noise aside, no spot is off by more than this share of its contrast.
MOST_ERROR = 0.3
# A curve with more freedom is taken if it leaves at most this share of the simpler one's error.
CLEARLY_BETTER = 0.8
# Moments are blind at a window's border, so a window reaches this share beyond its cell.
_MARGIN = 0.2
_LEAST_EXPLAINED = 0.5
_NOISE_PEAK = 5  # In standard deviations.
# A curve is corrected once for each of these, unless its misfit is greater: few of those recover.
_HOPELESS_MISFITS = (3, 2, 1.5)

Fit = Callable[[Array], Array]
Cell = tuple[int, int, int, int]
"""Left, top, right and bottom, the last two excluded."""


class Edge(NamedTuple):
    """A curve as a model of a window whose mean is 0: two flat sides, evenly blurred."""

    fit: Fit
    curve: Array
    sharp: Array
    """How much of each pixel lies on the curve's positive side."""
    blur: float
    model: Array
    """The blurred sides, with a mean of about 0 and a contrast of 1."""
    contrast: float
    explained: float
    """By how much it lessens the window's sum of squares."""

    @classmethod
    def of(cls, window: Array, fit: Fit, curve: Array, blur: float) -> "Edge":
        """At the contrast that suits it best."""
        sharp = _covered(curve, window.shape)
        return cls(fit, curve, sharp, *_modelled(window, sharp, blur))

    def refocused(self, window: Array, wider: Iterable[float], less: Iterable[float]) -> "Edge":
        """Through the `wider` blurs while each does better, or else through the `less` wide."""
        best = self
        for blurs in (wider, less):
            for blur in blurs:
                edge = Edge(self.fit, self.curve, self.sharp, *_modelled(window, self.sharp, blur))
                if edge.explained <= best.explained:
                    break
                best = edge
            if best is not self:
                break
        return best

    def corrected(self, window: Array) -> "Edge":
        """Fitted again, to the sharp curve plus what it left unexplained beside it.

        Blur and coarse pixels then bend it no more, and noise far from it counts for nothing.
        """
        wide = _blurred(self.sharp, 2 + 2 * self.blur)
        beside = np.minimum(8 * wide * (1 - wide), 1)
        curve = self.fit(self.contrast * self.sharp + beside * self.residual(window))
        edge = Edge.of(window, self.fit, curve, self.blur)
        return edge.refocused(window, [self.blur * 1.13], [self.blur * 0.88])

    def residual(self, window: Array) -> Array:
        """What it leaves of the window."""
        return np.asarray(window - self.contrast * self.model)

    def misfit(self, window: Array, noise: float) -> float:
        """Its error at the worst spot, as a share of what is allowed."""
        error = cv2.norm(cv2.blur(self.residual(window), (3, 3))[1:-1, 1:-1], cv2.NORM_INF)
        # A mean of 3 × 3 pixels has a third of the noise.
        return error / (MOST_ERROR * abs(self.contrast) + _NOISE_PEAK * noise / 3 + 1e-9)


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
    noise = _noise(window)
    if (edge := _best_edge(window, noise)) is not None and edge.misfit(window, noise) <= 1:
        place = x - 0.5, y - 0.5, window.shape[1], window.shape[0]
        box = left - 0.5, top - 0.5, right - left, bottom - top
        curve = Curve.from_window(edge.curve, place, box, abs(edge.contrast))
        if curve.contrast >= LEAST_CONTRAST and curve.crosses_its_box():
            yield curve
        return
    for part in _quarters(cell, smallest):
        yield from _within(rgb, part, smallest)


def _noise(window: Array) -> float:
    """Half of white noise's neighbours differ by more than 0.95 deviations."""
    steps = np.sort(cv2.absdiff(window[:, 1:], window[:, :-1]), axis=None)
    return float(steps[len(steps) // 2]) / 0.95


def _best_edge(window: Array, noise: float) -> Edge | None:
    """The simplest curve that no freer one clearly beats, unless all are hopeless."""
    enough = _LEAST_EXPLAINED * (float(np.vdot(window, window)) - window.size * noise**2)
    best, least = None, math.inf
    for fit in (conics.line, conics.circle, conics.conic):
        edge = Edge.of(window, fit, fit(window), FIRST_BLUR)
        if edge.explained <= enough:
            continue
        edge = edge.refocused(window, WIDER_BLURS, LESSER_BLURS)
        for hopeless in _HOPELESS_MISFITS:
            if edge.misfit(window, noise) > hopeless:
                break
            edge = edge.corrected(window)
        else:
            # Errors of a hundredth of the contrast are no reason for a freer curve.
            error = _variance(_blurred(edge.residual(window), 2)) + (edge.contrast / 200) ** 2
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
    c, x, y, xx, yy, xy = curve.tolist()
    across, down = 2 / width, 2 / height  # A pixel's sides.
    # The curve's function and its two slopes a pixel, each by the powers of y and of x.
    polynomials = [
        [[c, x, xx], [y, xy, 0], [yy, 0, 0]],
        [[across * x, 2 * across * xx, 0], [across * xy, 0, 0], [0, 0, 0]],
        [[down * y, down * xy, 0], [2 * down * yy, 0, 0], [0, 0, 0]],
    ]
    value, *slopes = _powers(height).T @ np.array(polynomials, np.float32) @ _powers(width)
    value /= cv2.magnitude(*slopes) + 1e-12
    return np.asarray(np.minimum(np.maximum(value + 0.5, 0), 1))


@lru_cache
def _powers(pixels: int) -> Array:
    """1, x and x² at the centres of a window's pixels."""
    centres = (2 * np.arange(pixels) + 1) / pixels - 1
    return np.array([centres**0, centres, centres**2], np.float32)


def _modelled(window: Array, sharp: Array, blur: float) -> tuple[float, Array, float, float]:
    """The last four fields of an `Edge`."""
    model = _blurred(sharp, blur)
    model -= cv2.mean(sharp)[0]
    shared = float(np.vdot(model, window))
    contrast = shared / max(float(np.vdot(model, model)), 1e-9)
    return blur, model, contrast, contrast * shared


def _variance(window: Array) -> float:
    """NumPy's own takes ten times as long on a small window."""
    return float(cv2.meanStdDev(window)[1].item() ** 2)


def _blurred(window: Array, blur: float) -> Array:
    return cv2.GaussianBlur(window, (0, 0), blur, borderType=cv2.BORDER_REPLICATE)
