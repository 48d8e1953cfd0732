"""Multi-scale oriented patches, chosen by strength and uniqueness (Nguyen and Andersen, chapter 5).

At each corner of each level of a pyramid, 8 × 8 grey values are sampled along the patch's own
direction, standardised, and turned into Haar wavelet coefficients. The patch is half as wide
as the chapter's, so that a small crop still holds whole ones.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from nearpix.index.arrays import Array
from nearpix.retrieval.descriptors import corners
from nearpix.retrieval.descriptors.records import BRIEF_KEYPOINT, KEYPOINT
from nearpix.retrieval.vectors import unit

SPACING = 2.5  # Between a patch's samples, in pixels of its pyramid level.
STORED = 280
# A large photo keeps fewer from the usual levels, and then more from one finer level.
STORED_COARSE, STORED_FINE = 190, 450
LARGE_PHOTO_PIXELS, FINE_PIXELS = 1_000_000, 420_000
UNIQUENESS_EPSILON = 0.3
_UNIQUENESS_POWER = 0.3  # A strength is divided by this power of how many patches look alike.
_SAMPLING_BLUR = (7, 7), 1.1  # The Gaussian's window and σ.
_MOST_REDUCTION = 2.05  # Linear sampling hardly aliases when it shrinks an image by up to this.
_STEP = 0.5**0.5
_CORNERS_PER_LEVEL, _QUERY_CORNERS_PER_LEVEL = 150, 200
_PIXELS_PER_CORNER = 400  # A large level has more corners than those, in proportion.

# A coefficient is stored in four bits, as the nearest of these values.
_CODEBOOK = (
    np.array([-48, -32, -22, -15, -10, -6, -3, -1, 1, 3, 6, 10, 15, 22, 32, 48], np.float32) / 100
)
# The code for each small step from −1 to 1, and the two coefficients that each byte stands for.
_TABLE_STEPS = 200
_TABLE_VALUES = (np.arange(2 * _TABLE_STEPS + 1) + 0.5) / _TABLE_STEPS - 1
_ENCODING = np.abs(_TABLE_VALUES[:, None] - _CODEBOOK).argmin(axis=1).astype(np.uint8)
_DECODING = np.column_stack([np.repeat(_CODEBOOK, 16), np.tile(_CODEBOOK, 16)])

# The eight coefficients of a usual size that each byte of signs stands for.
_SIGN_DECODING = np.where(
    np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1), 0.08, -0.08
).astype(np.float32)
# The first coefficient is always 0, so this code in its place marks a patch on a backdrop.
# Version 1 of the descriptor marks none.
_BACKDROP_CODE = 0

# Where a patch's 64 samples lie, as x + iy. Its direction is that of its centroid of brightness,
# under a Gaussian window.
_GRID = np.add.outer(1j * np.arange(-3.5, 4), np.arange(-3.5, 4)).ravel().astype(np.complex64)
_WINDOW_VARIANCE = 6
_WINDOW = np.exp(-(np.abs(_GRID) ** 2) / (2 * _WINDOW_VARIANCE))
_MOMENT = (_GRID * _WINDOW).view(np.float32).reshape(64, 2)

# Place and size are shares of the image's diagonal. The size is kept as its negative logarithm.
_PLACE_STEPS, _SIZE_STEPS_PER_OCTAVE, _ANGLE_STEPS = 65535, 24, 256
_SIZES = np.exp2(np.arange(256) / -_SIZE_STEPS_PER_OCTAVE).astype(np.float32)
_TURNS = np.exp(2j * np.pi / _ANGLE_STEPS * np.arange(_ANGLE_STEPS)).astype(np.complex64)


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
    the ratio of two frames is the turn and scale between them. `on_backdrop` marks the patches
    that show a silhouette against a plain ground.
    """

    places: Array
    frames: Array
    vectors: Array
    on_backdrop: Array

    def __len__(self) -> int:
        return len(self.places)

    @cached_property
    def coarse(self) -> Array:
        """The coarser half of each vector, made unit. It best survives a change of view."""
        return unit(self.vectors[:, : self.vectors.shape[1] // 2])

    def take(self, which: Array | slice) -> "Keypoints":
        """The keypoints that `which`, a mask or indices, selects."""
        return Keypoints(*(field[which] for field in self._fields()))

    def mirrored(self) -> "Keypoints":
        """The keypoints of the image reflected in its top edge."""
        vectors = self.vectors @ _MIRROR
        return Keypoints(self.places.conj(), self.frames.conj(), vectors, self.on_backdrop)

    @classmethod
    def joined(cls, parts: Iterable["Keypoints"]) -> "Keypoints":
        """All of `parts`, end to end."""
        return cls(*map(np.concatenate, zip(*(one._fields() for one in parts), strict=True)))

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
        levels[self.on_backdrop, 0] = _BACKDROP_CODE
        records["levels"] = levels[:, ::2] * 16 + levels[:, 1::2]
        return records

    @classmethod
    def unpack(cls, data: bytes) -> "Keypoints":
        """The keypoints whose `packed` form has the bytes `data`."""
        return cls.of_records(np.frombuffer(data, KEYPOINT))

    @classmethod
    def of_records(cls, records: Array) -> "Keypoints":
        """From an array of `KEYPOINT`, or of `BRIEF_KEYPOINT`."""
        vectors = _DECODING.take(records["levels"], axis=0)
        if records.dtype == BRIEF_KEYPOINT:
            fine = _SIGN_DECODING.take(records["signs"], axis=0).reshape(vectors.shape)
            vectors = np.hstack([vectors, fine])
        vectors = vectors.reshape(-1, 64)
        vectors[:, 0] = 0
        places = records["place"].astype(np.float32).view(np.complex64)[:, 0] / _PLACE_STEPS
        frames = _SIZES.take(records["size"]) * _TURNS.take(records["angle"])
        return cls(places, frames, unit(vectors), records["levels"][:, 0] >> 4 == _BACKDROP_CODE)

    def _fields(self) -> tuple[Array, ...]:
        return self.places, self.frames, self.vectors, self.on_backdrop


def signs(records: Array) -> Array:
    """Which of the 64 coefficients of each `KEYPOINT` are positive, as 8 bytes."""
    # The top bit of a stored level is its sign.
    return np.packbits(np.unpackbits(records["levels"], axis=1)[:, ::4], axis=1)


def brief(records: Array) -> Array:
    """An array of `KEYPOINT` as one of `BRIEF_KEYPOINT`."""
    short = np.empty(len(records), BRIEF_KEYPOINT)
    for name in ("place", "size", "angle"):
        short[name] = records[name]
    short["levels"], short["signs"] = records["levels"][:, :16], signs(records)[:, 4:]
    return short


def for_index(grey: Array, fine: Array | None = None) -> Keypoints:
    """The keypoints to store of `grey`, an image at its working size.

    Args:
        grey: The image, as uint8.
        fine: A large photo at `FINE_PIXELS`, in which small objects have keypoints too.
    """
    found = _detect(grey, _STEP, _STEP, _CORNERS_PER_LEVEL)
    if fine is None:
        return _best(*found, grey, STORED)
    small = _detect(fine, first=1, step=0, most=2 * STORED_FINE)
    return Keypoints.joined([_best(*found, grey, STORED_COARSE), _best(*small, fine, STORED_FINE)])


def between_levels(grey: Array) -> Keypoints:
    """Keypoints on the levels halfway between those of `for_index`, for a quick query."""
    return detect(grey, first=_STEP**1.5, step=_STEP, most=_CORNERS_PER_LEVEL)


def for_query(grey: Array) -> Keypoints:
    """The keypoints of `grey` on twice the levels, so that one is near any stored scale."""
    return detect(grey, first=1, step=_STEP**0.5, most=_QUERY_CORNERS_PER_LEVEL)


def neighbour_counts(vectors: Array) -> Array:
    """For each of the unit `vectors`, how many others lie within a cosine distance ε."""
    # Without the copy, NumPy would call BLAS's symmetric product, which is slower at this size.
    near = vectors @ vectors.T.copy() > 1 - UNIQUENESS_EPSILON
    return np.asarray(near.sum(axis=1, dtype=np.int16) - 1)


def _best(found: Keypoints, strengths: Array, grey: Array, count: int) -> Keypoints:
    """The `count` keypoints of `grey` that are strongest, most unique and best spread."""
    merits = strengths / (1 + neighbour_counts(found.vectors)) ** _UNIQUENESS_POWER
    return found.take(corners.most_salient(found.places * np.hypot(*grey.shape), merits, count))


def detect(grey: Array, first: float, step: float, most: int) -> Keypoints:
    """The keypoints on every level of a pyramid, fine levels first.

    Args:
        grey: The image, as uint8.
        first: The scale of the finest level.
        step: The scale of each level to the one before, under 1.
        most: The most keypoints on one level, unless it is a large one.
    """
    return _detect(grey, first, step, most)[0]


def _detect(grey: Array, first: float, step: float, most: int) -> tuple[Keypoints, Array]:
    """The keypoints of `detect`, and their corners' responses."""
    height, width = grey.shape
    level, scale, pyramid = grey, first, [grey]
    nothing = np.empty(0, np.complex64)
    found = [(nothing, nothing, np.empty((0, 64), np.float32), nothing.real)]
    while min(width, height) * scale > 3 * corners.MARGIN:
        size = round(width * scale), round(height * scale)
        # Starting from the largest level that will do keeps blur from adding up.
        source = next((one for one in pyramid if one.shape[1] <= _MOST_REDUCTION * size[0]), level)
        level = cv2.resize(source, size, interpolation=cv2.INTER_LINEAR)
        pyramid.append(level)
        at, responses = corners.strongest(level, max(most, level.size // _PIXELS_PER_CORNER))
        if len(at):
            smooth = cv2.GaussianBlur(level.astype(np.float32), *_SAMPLING_BLUR)
            moments = (_sample(smooth, at, 1) @ _MOMENT).view(np.complex64)[:, 0]
            turns = np.sign(moments) + (moments == 0)
            x, y = (at.real + 0.5) * width / size[0], (at.imag + 0.5) * height / size[1]
            patches = _sample(smooth, at, turns[:, None])
            found.append((x + 1j * y, turns * 4 * SPACING / scale, patches, responses))
        scale *= step
    places, frames, patches, responses = map(np.concatenate, zip(*found, strict=True))
    vectors, diagonal = unit(patches @ _BASIS.T * _GAIN), math.hypot(width, height)
    marks = corners.on_backdrop(grey, places, np.abs(frames))
    return Keypoints(places / diagonal, frames / diagonal, vectors, marks), responses


def _sample(level: Array, places: Array, turns: Array | int) -> Array:
    """The 64 grey values round each place, on a grid turned by a unit complex number."""
    where = places[:, None] + SPACING * _GRID * turns
    pairs = where.view(np.float32).reshape(len(places), 64, 2)
    return cv2.remap(level, pairs, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
