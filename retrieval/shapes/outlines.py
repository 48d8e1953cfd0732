"""From a picture to its outline: the closed curves where ink meets ground."""

from typing import NamedTuple

import cv2
import numpy as np

from nearpix.index.arrays import Array
from nearpix.retrieval.sources.decoding import Picture

# The ink is scaled until its farthest point lies this many pixels from its centre.
RADIUS = 100
SIDE = 256
# Of 255: ink differs from the ground by at least the first, and all beyond the second is ink.
FAINTEST_INK, SURE_INK = 10, 80
# A curve with less than this share of the longest one's length is a speck.
SPECK_SHARE = 0.05
# A pixel with this share of ink is ink. It is under a half, so that thin lines stay whole.
_COVER = 0.3
_LONGEST_SIDE = 768
_CORNER_VOTES = 0.15  # Of the border's length, for each corner.


class Curve(NamedTuple):
    """Closed, with the ink always on one side. Points are x + iy, in the pixels of a `Figure`."""

    points: Array
    is_hole: bool


class Figure(NamedTuple):
    """A picture's ink at a standard size. Its point z lies at `origin + z·scale` in the picture."""

    mask: Array
    curves: list[Curve]
    origin: complex
    scale: float


def figure(picture: Picture) -> Figure | None:
    """The ink, as a mask on a square of `SIDE` pixels. A blank picture has none."""
    reduction = max(1.0, max(picture.image.size) / _LONGEST_SIDE)
    ink = _ink(_scaled(np.asarray(picture.image), 1 / reduction))
    found = _traced(ink)
    if not found:
        return None
    (x, y), radius = cv2.minEnclosingCircle(np.vstack([points for points, _ in found]))
    zoom = RADIUS / (radius + 0.5)
    # Blurring first keeps a reduction from aliasing, and an enlargement from showing its pixels.
    ink = cv2.GaussianBlur(ink, (0, 0), max(0.5, 0.4 / zoom))
    left, top = x - SIDE / 2 / zoom, y - SIDE / 2 / zoom
    placing = np.array([[zoom, 0, -left * zoom], [0, zoom, -top * zoom]])
    cover = cv2.warpAffine(ink, placing, (SIDE, SIDE))
    mask = (cover > _COVER * cover.max()).astype(np.uint8)
    if not (outline := curves(mask)):
        return None
    pixel = picture.width / max(1, round(picture.image.width / reduction))
    return Figure(mask, outline, complex(left + 0.5, top + 0.5) * pixel, pixel / zoom)


def curves(mask: Array) -> list[Curve]:
    """Those round the blobs and holes of a mask, the longest first."""
    return [Curve(points[:, 0] @ np.array([1, 1j]), is_hole) for points, is_hole in _traced(mask)]


def _traced(mask: Array) -> list[tuple[Array, bool]]:
    found, family = cv2.findContours(mask, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_NONE)
    # A step is 1 to √2 long, so its points tell most specks, of which a photo has thousands.
    counts = np.array([len(points) for points in found])
    lengths = np.zeros(len(found))
    for i in np.flatnonzero(1.5 * counts > SPECK_SHARE * counts.max(initial=0)).tolist():
        lengths[i] = cv2.arcLength(found[i], True)
    kept = np.flatnonzero(lengths > SPECK_SHARE * lengths.max(initial=0))
    kept = kept[np.argsort(-lengths[kept], kind="stable")]
    return [(found[i], bool(family[0, i, 3] >= 0)) for i in kept.tolist()]


def _ink(rgb: Array) -> Array:
    """255 where the colour is unlike the ground's, which the border and its corners show."""
    border = np.vstack([rgb[0], rgb[-1], rgb[:, 0], rgb[:, -1]])
    corners = rgb[[0, 0, -1, -1], [0, -1, 0, -1]]
    votes = np.vstack([border, corners.repeat(round(_CORNER_VOTES * len(border)), axis=0)])
    # The vote nearest to the median is a colour that the border really has.
    channels = np.ascontiguousarray(votes.T)
    middle = np.sort(channels, kind="stable")[:, [(len(votes) - 1) // 2, len(votes) // 2]]
    ground = votes[np.abs(channels - middle.mean(axis=1, keepdims=True)).sum(axis=0).argmin()]
    flat = np.tile(ground, rgb.shape[1])[None].repeat(len(rgb), axis=0).reshape(rgb.shape)
    red, green, blue = cv2.split(cv2.absdiff(rgb, flat))
    contrast = cv2.max(cv2.max(red, green), blue)
    otsu, _ = cv2.threshold(contrast, 0, 255, cv2.THRESH_OTSU)
    level = min(max(otsu, FAINTEST_INK), SURE_INK)
    return np.asarray(cv2.threshold(contrast, level, 255, cv2.THRESH_BINARY)[1])


def _scaled(rgb: Array, factor: float) -> Array:
    size = [max(1, round(side * factor)) for side in rgb.shape[1::-1]]
    return np.asarray(cv2.resize(rgb, size, interpolation=cv2.INTER_AREA))
