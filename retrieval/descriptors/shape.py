"""An outline's arcs, each described by its form and by where the rest of the outline lies.

Every value is measured from the arc itself, so turning and scaling change none. Each function
gives (arcs, values) twice: those that a mirror keeps, and those whose sign it changes.
"""

from collections.abc import Callable, Mapping

import cv2
import numpy as np

from nearpix.index.arrays import Array
from nearpix.retrieval.descriptors.arc_records import ARC, ARCS, COARSE_ARCS, FINE_ARCS, STEPS
from nearpix.retrieval.shapes import outlines
from nearpix.retrieval.shapes.arcs import OTHER_POINTS, POINTS, Arcs, direction, smoothed
from nearpix.retrieval.shapes.outlines import Figure
from nearpix.retrieval.sources.decoding import Picture

Values = tuple[Array, Array]
Gains = Mapping[Callable[[Arcs], Values], float]

# The coarse outline bridges gaps up to this many of a `Figure`'s pixels, and has no holes.
WIDEST_GAP = 25
_DISC = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (WIDEST_GAP, WIDEST_GAP))
FINE_ROUNDING, COARSE_ROUNDING = 0.2, 0.8
_BEND_REACHES = np.array([2, 4, 8, 14, 24, 36, 52, 72])
_EVEN_REACHES = np.arange(1, 9) * POINTS // 17
_BLURS = np.array([0, 1, 2, 4, 8])
_HARMONICS = np.r_[-8:0, 1:10]
_RING_RADII, _RING_WIDTHS = np.array([[0.3, 0.7, 1.3, 2.1], [0.6, 0.45, 0.33, 0.27]], np.float32)
# The second four sectors are the mirror images of the first four.
_SECTORS = (np.array([1, 3, -1, -3, 7, 5, -7, -5]) * np.pi / 8).astype(np.float32)


def describe(picture: Picture) -> Array:
    """`ARCS` records. Those of a blank picture are all zero."""
    records = np.zeros(ARCS, ARC)
    if (figure := outlines.figure(picture)) is not None:
        for name, values in zip(("even", "odd"), measured(cut(figure), GAINS), strict=True):
            records[name] = np.rint(values * STEPS).clip(-127, 127)
    return records


def cut(figure: Figure) -> list[Arcs]:
    """The arcs of the outline as it is, and of a coarse one, which cuts and cracks leave alone."""
    coarse = outlines.curves(cv2.morphologyEx(figure.mask, cv2.MORPH_CLOSE, _DISC))
    return [
        Arcs.along(figure.curves, FINE_ARCS, FINE_ROUNDING),
        Arcs.along([one for one in coarse if not one.is_hole], COARSE_ARCS, COARSE_ROUNDING),
    ]


def measured(views: list[Arcs], gains: Gains) -> Values:
    """All the values of all the arcs, with each kind multiplied by its gain."""
    found = [[(gain, kind(arcs)) for kind, gain in gains.items()] for arcs in views]
    even, odd = (
        np.vstack([np.hstack([gain * values[side] for gain, values in row]) for row in found])
        for side in (0, 1)
    )
    return even, odd


def bends(arcs: Arcs) -> Values:
    """How far the middle stands out from chords of several lengths."""
    ahead, behind = arcs.either_side(_BEND_REACHES)
    sag = ((ahead + behind) / 2 - arcs.points[..., None]) * direction(ahead - behind).conj()
    return _even(_relative(sag.imag[None])[0][arcs.middles])


def roughness(arcs: Arcs) -> Values:
    """How far each doubling of a blur moves the curve near the arc, as a logarithm."""
    moves = np.abs(np.diff(smoothed(arcs.points, _BLURS[:, None, None]), axis=0))
    nearby = np.moveaxis(smoothed(moves, _BLURS[-1]).real, 0, -1)[arcs.middles]
    return _even(np.log((nearby + 0.001 * _BLURS[1:]) / 0.02))


def harmonics(arcs: Arcs) -> Values:
    """The spectrum of the directions along the arc's whole curve."""
    spectrum = np.abs(np.fft.fft(arcs.tangents))[:, _HARMONICS] / POINTS
    return _even(np.sqrt(spectrum + 0.01)[arcs.middles[0]])


def heights(arcs: Arcs) -> Values:
    """How high above the arc's tangent the points along its curve lie."""
    offsets = arcs.either_side(_EVEN_REACHES) - arcs.points[..., None]
    above = _relative((offsets * arcs.tangents[..., None].conj()).imag)
    return _paired(*above[:, *arcs.middles])


def radii(arcs: Arcs) -> Values:
    """How far from the shape's centre those points lie."""
    return _paired(*np.abs(arcs.either_side(_EVEN_REACHES)[:, *arcs.middles]))


def room(arcs: Arcs) -> Values:
    """The radius of the largest disc that touches the arc on each side, as a logarithm."""
    others = _others(arcs, arcs.tangents[arcs.middles])
    discs = (np.abs(others) ** 2 / (2 * (s * others.imag - 0.01).clip(min=1e-6)) for s in (1, -1))
    return _even(np.log(np.column_stack([one.min(axis=1) for one in discs]).clip(0.03, 1.5)))


def around_tangent(arcs: Arcs) -> Values:
    """A shape context: how much of the outline lies in each ring and sector round the arc."""
    return _shape_context(_others(arcs, arcs.tangents[arcs.middles]))


def around_radius(arcs: Arcs) -> Values:
    """The same, facing the shape's centre, which a ragged edge does not turn."""
    return _shape_context(_others(arcs, 1j * direction(arcs.points[arcs.middles])))


FORM: Gains = {bends: 0.19, roughness: 0.36, harmonics: 0.5}
SURROUNDINGS: Gains = {
    heights: 0.08,
    radii: 0.37,
    room: 0.11,
    around_tangent: 1.4,
    around_radius: 0.8,
}
GAINS: Gains = {**FORM, **SURROUNDINGS}


def _others(arcs: Arcs, ahead: Array) -> Array:
    """(arcs, points): the whole outline, seen from each arc with the direction `ahead` as x."""
    return np.asarray(arcs.offsets * ahead[:, None].conj(), np.complex64)


def _shape_context(others: Array) -> Values:
    """Bins are soft, so that a point that moves a little changes them a little."""
    distances, angles = np.abs(others)[:, None] + 1e-6, np.angle(others)[:, None]
    rings = np.exp(-((np.log(distances / _RING_RADII[:, None]) / _RING_WIDTHS[:, None]) ** 2))
    sectors = np.exp(4 * (np.cos(angles - _SECTORS[:, None]) - 1))
    bins = np.sqrt(rings @ np.ascontiguousarray(sectors.swapaxes(1, 2)) / OTHER_POINTS)
    return _paired(*(half.reshape(len(others), -1) for half in (bins[..., :4], bins[..., 4:])))


def _relative(values: Array) -> Array:
    """(sides, curves, points, reaches), each over the mean size for its curve and reach."""
    return np.asarray(values / (np.abs(values).mean(axis=(0, 2), keepdims=True) + 0.02))


def _paired(ahead: Array, behind: Array) -> Values:
    """Of two arrays that a mirror swaps."""
    return (ahead + behind) / 2, (ahead - behind) / 2


def _even(values: Array) -> Values:
    return values, values[:, :0]
