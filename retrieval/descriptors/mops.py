"""Multi-scale oriented patches, chosen by uniqueness (Nguyen and Andersen, chapter 5).

At each corner of each level of a pyramid, 8 × 8 grey values are sampled along the patch's own
direction, standardised, and turned into Haar wavelet coefficients. The patch is half as wide
as the chapter's, so that a small crop still holds whole ones.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from nearpix.index.arrays import Array
from nearpix.retrieval.descriptors.records import KEYPOINT
from nearpix.retrieval.vectors import unit

SPACING = 2.5  # Between a patch's samples, in pixels of its pyramid level.
STORED = 280
UNIQUENESS_EPSILON = 0.3
_MARGIN = 10  # No corner is taken within this many pixels of a level's edge.
_CORNER_WINDOW, _FAINTEST_CORNER = 5, 2e-5
_SAMPLING_BLUR = (7, 7), 1.1  # The Gaussian's window and σ.
_MOST_REDUCTION = 2.05  # Linear sampling hardly aliases when it shrinks an image by up to this.
_CORNERS_PER_LEVEL, _QUERY_CORNERS_PER_LEVEL = 120, 200
_CELLS_PER_SIDE = 4

# A coefficient is stored in four bits, as the nearest of these values.
_CODEBOOK = (
    np.array([-48, -32, -22, -15, -10, -6, -3, -1, 1, 3, 6, 10, 15, 22, 32, 48], np.float32) / 100
)
# The code for each small step from −1 to 1, and the two coefficients that each byte stands for.
_TABLE_STEPS = 200
_TABLE_VALUES = (np.arange(2 * _TABLE_STEPS + 1) + 0.5) / _TABLE_STEPS - 1
_ENCODING = np.abs(_TABLE_VALUES[:, None] - _CODEBOOK).argmin(axis=1).astype(np.uint8)
_DECODING = np.column_stack([np.repeat(_CODEBOOK, 16), np.tile(_CODEBOOK, 16)])

# Where a patch's 64 samples lie, as x + iy. Its direction is that of its centroid of brightness,
# under a Gaussian window.
_GRID = np.add.outer(1j * np.arange(-3.5, 4), np.arange(-3.5, 4)).ravel().astype(np.complex64)
_WINDOW_VARIANCE = 6
_WINDOW = np.exp(-(np.abs(_GRID) ** 2) / (2 * _WINDOW_VARIANCE))
_MOMENT = (_GRID * _WINDOW).view(np.float32).reshape(64, 2)

# Place and size are shares of the image's diagonal. The size is kept as its negative logarithm.
_PLACE_STEPS, _SIZE_STEPS_PER_OCTAVE, _ANGLE_STEPS = 65535, 24, 256


def _haar() -> tuple[Array, Array]:
    """The 64 Haar wavelets of an 8 × 8 patch, coarse to fine, and each one's frequency."""
    line = np.ones((1, 1))
    for _ in range(3):
        line = np.vstack([np.kron(line, [1, 1]), np.kron(np.eye(len(line)), [1, -1])]) / np.sqrt(2)
    frequency = np.array([0, 1, 2, 2, 4, 4, 4, 4])
    frequencies = np.hypot.outer(frequency, frequency).ravel()
    order = np.argsort(frequencies, kind="stable")
    return np.kron(line, line)[order].astype(np.float32), frequencies[order].astype(np.float32)


_BASIS, _FREQUENCY = _haar()
# A photo's coarse coefficients dwarf its fine ones, so each is raised by a power of its frequency.
# The first is the mean, which is dropped. The next two are the slopes along and across the patch,
# which say little once it has been turned to its direction.
_WHITENING_POWER, _COARSEST_GAINS = 0.8, (0, 0.5, 0.8)
_GAIN = np.concatenate([_COARSEST_GAINS, _FREQUENCY[3:] ** _WHITENING_POWER]).astype(np.float32)
# Takes a patch's coefficients to those of its mirror image.
_MIRROR = _BASIS.reshape(64, 8, 8)[:, ::-1].reshape(64, 64) @ _BASIS.T


@dataclass(frozen=True)
class Keypoints:
    """Places as x + iy, with the image's diagonal as the unit, and unit vectors.

    A `frame` is the patch's half width along its direction, also as a complex number, so that
    the ratio of two frames is the turn and scale between them.
    """

    places: Array
    frames: Array
    vectors: Array

    def __len__(self) -> int:
        return len(self.places)

    def take(self, which: Array) -> "Keypoints":
        """The keypoints that `which`, a mask or indices, selects."""
        return Keypoints(self.places[which], self.frames[which], self.vectors[which])

    def mirrored(self) -> "Keypoints":
        """The keypoints of the image reflected in its top edge."""
        return Keypoints(self.places.conj(), self.frames.conj(), self.vectors @ _MIRROR)

    def packed(self) -> Array:
        """The stored form: an array of `KEYPOINT`."""
        records = np.zeros(len(self), KEYPOINT)
        records["place"] = np.rint(np.c_[self.places.real, self.places.imag] * _PLACE_STEPS)
        records["size"] = np.rint(-np.log2(np.abs(self.frames)) * _SIZE_STEPS_PER_OCTAVE).clip(
            0, 255
        )
        turns = np.angle(self.frames) / (2 * np.pi)
        records["angle"] = np.rint(turns * _ANGLE_STEPS).astype(int) % _ANGLE_STEPS
        levels = _ENCODING.take((self.vectors * _TABLE_STEPS + _TABLE_STEPS).astype(np.int16))
        records["levels"] = levels[:, ::2] * 16 + levels[:, 1::2]
        return records

    @classmethod
    def unpack(cls, data: bytes) -> "Keypoints":
        """The keypoints whose `packed` form has the bytes `data`."""
        records = np.frombuffer(data, KEYPOINT)
        places = records["place"] @ np.array([1, 1j]) / _PLACE_STEPS
        frames = np.exp2(records["size"] / -_SIZE_STEPS_PER_OCTAVE) * np.exp(
            2j * np.pi / _ANGLE_STEPS * records["angle"]
        )
        return cls(places, frames, unit(_DECODING.take(records["levels"], axis=0).reshape(-1, 64)))


def for_index(grey: Array) -> Keypoints:
    """The `STORED` most unique keypoints, from all over `grey`, an image at its working size."""
    found = detect(grey, first=0.5**0.5, step=0.5**0.5, most=_CORNERS_PER_LEVEL)
    crowding = neighbour_counts(found.vectors)
    places = found.places * np.hypot(*grey.shape)
    chosen = _spread_over_cells(
        np.argsort(crowding, kind="stable"), places.real, places.imag, grey.shape, STORED
    )
    return found.take(np.sort(chosen))


def for_query(grey: Array) -> Keypoints:
    """The keypoints of `grey` on twice the levels, so that one is near any stored scale."""
    return detect(grey, first=1, step=0.5**0.25, most=_QUERY_CORNERS_PER_LEVEL)


def neighbour_counts(vectors: Array) -> Array:
    """For each of the unit `vectors`, how many others lie within a cosine distance ε."""
    # Without the copy, NumPy would call BLAS's symmetric product, which is slower at this size.
    near = vectors @ vectors.T.copy() > 1 - UNIQUENESS_EPSILON
    return np.asarray(near.sum(axis=1, dtype=np.int16) - 1)


def _spread_over_cells(
    order: Array, x: Array, y: Array, shape: tuple[int, ...], count: int
) -> Array:
    """The first `count` of `order` if the image's cells take turns, so that any crop has some."""
    if len(order) <= count:
        return order
    columns, rows = x * _CELLS_PER_SIDE // shape[1], y * _CELLS_PER_SIDE // shape[0]
    cells = (columns * _CELLS_PER_SIDE + rows).astype(np.uint8)[order]
    grouped = np.argsort(cells, kind="stable")
    rank_in_cell = np.empty(len(order), np.int16)
    rank_in_cell[grouped] = np.arange(len(order)) - np.searchsorted(cells[grouped], cells[grouped])
    return order[np.argsort(rank_in_cell, kind="stable")[:count]]


def detect(grey: Array, first: float, step: float, most: int) -> Keypoints:
    """The keypoints on every level of a pyramid, coarse levels and strong corners first.

    Args:
        grey: The image, as uint8.
        first: The scale of the finest level.
        step: The scale of each level to the one before, under 1.
        most: The most keypoints on one level.
    """
    height, width = grey.shape
    diagonal, level, scale = np.hypot(width, height), grey, first
    places, frames = [np.empty(0, complex)], [np.empty(0, complex)]
    patches = [np.empty((0, 64), np.float32)]
    pyramid = [grey]
    while min(width, height) * scale > 3 * _MARGIN:
        size = round(width * scale), round(height * scale)
        # Starting from the largest level that will do keeps blur from adding up.
        source = next((one for one in pyramid if one.shape[1] <= _MOST_REDUCTION * size[0]), level)
        level = cv2.resize(source, size, interpolation=cv2.INTER_LINEAR)
        pyramid.append(level)
        corners = _corners(cv2.GaussianBlur(level, (3, 3), 0), most)
        if len(corners):
            smooth = cv2.GaussianBlur(level.astype(np.float32), *_SAMPLING_BLUR)
            moments = (_sample(smooth, corners, 1) @ _MOMENT).view(np.complex64)[:, 0]
            turns = np.sign(moments) + (moments == 0)
            patches.append(_sample(smooth, corners, turns[:, None]))
            x, y = (corners.real + 0.5) * width / size[0], (corners.imag + 0.5) * height / size[1]
            places.append((x + 1j * y) / diagonal)
            frames.append(turns * 4 * SPACING / scale / diagonal)
        scale *= step
    vectors = unit(np.concatenate(patches[::-1]) @ _BASIS.T * _GAIN)
    return Keypoints(np.concatenate(places[::-1]), np.concatenate(frames[::-1]), vectors)


def _corners(level: Array, most: int) -> Array:
    """The strongest local maxima of the corner response, to a fraction of a pixel."""
    response = cv2.cornerMinEigenVal(level, _CORNER_WINDOW)
    peaks = (response == cv2.dilate(response, np.ones((3, 3), np.uint8))) & (
        response > _FAINTEST_CORNER
    )
    peaks[:_MARGIN], peaks[-_MARGIN:], peaks[:, :_MARGIN], peaks[:, -_MARGIN:] = (False,) * 4
    flat, width, at = response.ravel(), level.shape[1], np.flatnonzero(peaks)
    at = at[
        _spread_over_cells(
            np.argsort(-flat[at], kind="stable"), at % width, at // width, level.shape, most
        )
    ]

    def offset(stride: int) -> Array:
        """How far from each peak a parabola through it and its two neighbours is highest."""
        before, after = flat[at - stride], flat[at + stride]
        return np.asarray((after - before) / np.maximum(4 * flat[at] - 2 * (before + after), 1e-12))

    return np.asarray(at % width + offset(1) + 1j * (at // width + offset(width)), np.complex64)


def _sample(level: Array, corners: Array, turns: Array | int) -> Array:
    """The 64 grey values round each corner, on a grid turned by a unit complex number."""
    where = corners[:, None] + SPACING * _GRID * turns
    pairs = where.view(np.float32).reshape(len(corners), 64, 2)
    return cv2.remap(level, pairs, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
