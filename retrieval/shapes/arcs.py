"""Cutting an outline into arcs, in a frame that turning, moving and scaling do not change."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nearpix.index.arrays import Array
from nearpix.retrieval.shapes.outlines import Curve

POINTS = 192
"""Each curve is sampled at this many points, evenly."""
OTHER_POINTS = 96
"""So many points stand for the whole outline, as an arc sees it."""
# Holes come and go between drawings of one thing, so they count for less than blobs.
HOLE_WEIGHT = 0.3
# A curve that encloses less than this share of the largest one's area is left out.
LEAST_AREA_SHARE = 0.01
_PIXEL_BLUR = 1.3
_TANGENT_REACH = 4


@dataclass(frozen=True)
class Arcs:
    """Some closed curves, and the middles of the arcs along them. Points are x + iy.

    Attributes:
        points: (curves, `POINTS`), with a mean of 0 and a mean square of 1.
        pixels: Where those lie in the `Figure`.
        weights: Each curve's share of the outline.
        count: How many arcs there are.
    """

    points: Array
    pixels: Array
    weights: Array
    count: int

    @classmethod
    def along(cls, curves: list[Curve], count: int, rounding: float) -> "Arcs":
        """`rounding`, from 0 to 1, says how far a long shape is first squeezed to a round one."""
        traced = [smoothed(curve.points, _PIXEL_BLUR) for curve in curves]
        # A line one pixel wide encloses nothing, so a strip along each curve counts too.
        areas = np.array([abs(np.vdot(p, np.roll(p, 1)).imag) / 2 + len(p) / 2 for p in traced])
        kept = np.flatnonzero(areas >= LEAST_AREA_SHARE * areas.max())
        weights = np.sqrt(areas[kept]) * [HOLE_WEIGHT if curves[i].is_hole else 1 for i in kept]
        weights /= weights.sum()
        rough = np.array([_resampled(traced[i]) for i in kept])
        centre = rough.mean(axis=1) @ weights
        squeeze = _squeeze(rough - centre, weights, rounding)
        squeezed = (traced[i] - centre + squeeze * (traced[i] - centre).conj() for i in kept)
        # Starting at the farthest point puts the arcs in the same places however the shape lies.
        points = np.array([_resampled(np.roll(p, -np.abs(p).argmax())) for p in squeezed])
        pixels = centre + (points - squeeze * points.conj()) / (1 - abs(squeeze) ** 2)
        points -= points.mean(axis=1) @ weights
        points /= np.sqrt((np.abs(points) ** 2).mean(axis=1) @ weights)
        return cls(points, pixels, weights, count)

    def spread(self, count: int) -> tuple[Array, Array]:
        """The curve and the place on it of so many points, shared out by weight."""
        counts = np.diff(np.rint(self.weights.cumsum() * count).astype(int), prepend=0)
        places = [np.arange(some) * POINTS // max(some, 1) for some in counts]
        return np.repeat(np.arange(len(counts)), counts), np.concatenate(places)

    @cached_property
    def middles(self) -> tuple[Array, Array]:
        """The curve and the place of each arc's middle."""
        return self.spread(self.count)

    @cached_property
    def offsets(self) -> Array:
        """(arcs, `OTHER_POINTS`): the whole outline, from each arc's middle."""
        others = self.points[self.spread(OTHER_POINTS)]
        return np.asarray(others - self.points[self.middles][:, None])

    @cached_property
    def tangents(self) -> Array:
        """The direction of travel at every point."""
        ahead, behind = self.either_side(np.array([_TANGENT_REACH]))[..., 0]
        return direction(ahead - behind)

    def either_side(self, reaches: Array) -> Array:
        """(2, curves, `POINTS`, reaches): the points so many places ahead, and behind."""
        places = np.arange(POINTS)[:, None] + np.array([reaches, -reaches])[:, None]
        return np.ascontiguousarray(self.points.take(places, axis=1, mode="wrap").swapaxes(0, 1))


def direction(z: Array) -> Array:
    """Scaled to length 1. Zero stays zero."""
    return np.asarray(z / (np.abs(z) + 1e-9))


def smoothed(values: Array, sigma: float | Array) -> Array:
    """Blurred by a Gaussian along the last axis, which is closed. `sigma` is broadcast."""
    gains = np.exp(-2 * (np.pi * sigma * np.fft.fftfreq(values.shape[-1])) ** 2)
    return np.fft.ifft(np.fft.fft(values) * gains)


def _resampled(points: Array) -> Array:
    closed = np.append(points, points[0])
    travelled = np.append(0, np.abs(np.diff(closed)).cumsum())
    return np.asarray(np.interp(np.arange(POINTS) * travelled[-1] / POINTS, travelled, closed))


def _squeeze(points: Array, weights: Array, rounding: float) -> complex:
    """The s for which z + s·z̄ shortens the long axis, by the axes' ratio to this power."""
    lean = ((points**2).mean(axis=1) @ weights) / ((np.abs(points) ** 2).mean(axis=1) @ weights)
    ratio = ((1 + abs(lean)) / (1.001 - abs(lean))) ** (rounding / 2)
    return complex((1 - ratio) / (1 + ratio) * direction(lean))
