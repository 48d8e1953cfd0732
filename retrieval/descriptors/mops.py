"""Multi-scale oriented patches, chosen by uniqueness (Nguyen and Andersen, chapter 5).

At each corner of each level of a pyramid, 8 × 8 grey values are sampled along the patch's own
direction, standardised, and turned into Haar wavelet coefficients. The patch is half as wide
as the chapter's, so that a small crop still holds whole ones.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from nearpix.index.arrays import Array
from nearpix.retrieval.vectors import unit

SPACING = 2.5
STORED = 280
UNIQUENESS_EPSILON = 0.3
_MARGIN = 10
_FAINTEST_CORNER = 2e-5
_LEVELS = (
    np.array([-48, -32, -22, -15, -10, -6, -3, -1, 1, 3, 6, 10, 15, 22, 32, 48], np.float32) / 100
)
_LEVEL_OF = (
    np.abs((np.arange(401)[:, None] + 0.5) / 200 - 1 - _LEVELS).argmin(axis=1).astype(np.uint8)
)
_PAIRS = np.column_stack([np.repeat(_LEVELS, 16), np.tile(_LEVELS, 16)])
_GRID = np.add.outer(1j * np.arange(-3.5, 4), np.arange(-3.5, 4)).ravel().astype(np.complex64)
_MOMENT = (_GRID * np.exp(-(np.abs(_GRID) ** 2) / 12)).view(np.float32).reshape(64, 2)
# Place and size are shares of the image's diagonal, as 16 bits and a logarithm. Each coefficient
# is one of the sixteen `_LEVELS`.
KEYPOINT = np.dtype([("place", "<u2", 2), ("size", "u1"), ("angle", "u1"), ("levels", "u1", 32)])


def _haar() -> tuple[Array, Array]:
    """The basis, coarse to fine without the mean, and each coefficient's usual weakness."""
    line = np.ones((1, 1))
    for _ in range(3):
        line = np.vstack([np.kron(line, [1, 1]), np.kron(np.eye(len(line)), [1, -1])]) / np.sqrt(2)
    pitch = np.array([0, 1, 2, 2, 4, 4, 4, 4])
    pitches = np.hypot.outer(pitch, pitch).ravel()
    order = np.argsort(pitches, kind="stable")
    return np.kron(line, line)[order].astype(np.float32), pitches[order].astype(np.float32)


_BASIS, _PITCH = _haar()
# A photo's coarse coefficients dwarf its fine ones. The patch's direction fixes the first two.
_GAIN = np.concatenate([[0, 0.5, 0.8], _PITCH[3:] ** 0.8]).astype(np.float32)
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
        return Keypoints(self.places[which], self.frames[which], self.vectors[which])

    def mirrored(self) -> "Keypoints":
        """The keypoints of the image reflected in its top edge."""
        return Keypoints(self.places.conj(), self.frames.conj(), self.vectors @ _MIRROR)

    def packed(self) -> Array:
        records = np.zeros(len(self), KEYPOINT)
        records["place"] = np.rint(np.c_[self.places.real, self.places.imag] * 65535)
        records["size"] = np.rint(-np.log2(np.abs(self.frames)) * 24).clip(0, 255)
        records["angle"] = np.rint(np.angle(self.frames) / (2 * np.pi) * 256).astype(int) % 256
        levels = _LEVEL_OF.take((self.vectors * 200 + 200).astype(np.int16))
        records["levels"] = levels[:, ::2] * 16 + levels[:, 1::2]
        return records

    @classmethod
    def unpack(cls, data: bytes) -> "Keypoints":
        records = np.frombuffer(data, KEYPOINT)
        places = records["place"] @ np.array([1, 1j]) / 65535
        frames = np.exp2(records["size"] / -24) * np.exp(2j * np.pi / 256 * records["angle"])
        return cls(places, frames, unit(_PAIRS.take(records["levels"], axis=0).reshape(-1, 64)))


def for_index(grey: Array) -> Keypoints:
    """The `STORED` most unique keypoints, from all over an image at its working size."""
    found = detect(grey, first=0.5**0.5, step=0.5**0.5, most=120)
    crowding = neighbour_counts(found.vectors)
    places = found.places * np.hypot(*grey.shape)
    chosen = _evenly(
        np.argsort(crowding, kind="stable"), places.real, places.imag, grey.shape, STORED
    )
    return found.take(np.sort(chosen))


def for_query(grey: Array) -> Keypoints:
    """Twice the levels, so that one is always near the scale of a stored keypoint."""
    return detect(grey, first=1, step=0.5**0.25, most=200)


def neighbour_counts(vectors: Array) -> Array:
    """How many others lie within a cosine distance ε of each. The fewer, the more unique."""
    # With a copy, NumPy takes the general product, which is quicker here than the symmetric one.
    near = vectors @ vectors.T.copy() > 1 - UNIQUENESS_EPSILON
    return np.asarray(near.sum(axis=1, dtype=np.int16) - 1)


def _evenly(order: Array, x: Array, y: Array, shape: tuple[int, ...], count: int) -> Array:
    """`count` of `order`, with 4 × 4 cells of the image taking turns, so that any crop has some."""
    if len(order) <= count:
        return order
    cells = ((x * 4 // shape[1]) * 4 + y * 4 // shape[0]).astype(np.uint8)[order]
    grouped = np.argsort(cells, kind="stable")
    turns = np.empty(len(order), np.int16)
    turns[grouped] = np.arange(len(order)) - np.searchsorted(cells[grouped], cells[grouped])
    return order[np.argsort(turns, kind="stable")[:count]]


def detect(grey: Array, first: float, step: float, most: int) -> Keypoints:
    """Up to `most` keypoints on each level, coarse levels and strong corners first."""
    height, width = grey.shape
    diagonal, level, scale = np.hypot(width, height), grey, first
    places, frames, patches = (
        [np.empty(0, complex)],
        [np.empty(0, complex)],
        [np.empty((0, 64), "f4")],
    )
    earlier = [grey]
    while min(width, height) * scale > 3 * _MARGIN:
        size = round(width * scale), round(height * scale)
        # Each level comes from one about twice its size, where linear sampling hardly aliases.
        source = next((one for one in earlier if one.shape[1] <= 2.05 * size[0]), level)
        level = cv2.resize(source, size, interpolation=cv2.INTER_LINEAR)
        earlier.append(level)
        corners = _corners(cv2.GaussianBlur(level, (3, 3), 0), most)
        if len(corners):
            smooth = cv2.GaussianBlur(level.astype(np.float32), (7, 7), 1.1)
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
    response = cv2.cornerMinEigenVal(level, 5)
    peaks = (response == cv2.dilate(response, np.ones((3, 3), np.uint8))) & (
        response > _FAINTEST_CORNER
    )
    peaks[:_MARGIN], peaks[-_MARGIN:], peaks[:, :_MARGIN], peaks[:, -_MARGIN:] = (False,) * 4
    flat, width, at = response.ravel(), level.shape[1], np.flatnonzero(peaks)
    at = at[
        _evenly(np.argsort(-flat[at], kind="stable"), at % width, at // width, level.shape, most)
    ]

    def offset(stride: int) -> Array:
        before, after = flat[at - stride], flat[at + stride]
        return np.asarray((after - before) / np.maximum(4 * flat[at] - 2 * (before + after), 1e-12))

    return np.asarray(at % width + offset(1) + 1j * (at // width + offset(width)), np.complex64)


def _sample(level: Array, corners: Array, turns: Array | int) -> Array:
    where = corners[:, None] + SPACING * _GRID * turns
    pairs = where.view(np.float32).reshape(len(corners), 64, 2)
    return cv2.remap(level, pairs, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
