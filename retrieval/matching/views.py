"""What the geometric tests need of an image, whether it is stored or in hand."""

from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np

from nearpix.index.arrays import Array
from nearpix.index.catalogue import Catalogue
from nearpix.retrieval.descriptors import mops
from nearpix.retrieval.descriptors.mops import Keypoints
from nearpix.retrieval.matching import agreement, geometry
from nearpix.retrieval.sources import decoding
from nearpix.retrieval.sources.decoding import Picture

QUERY_PIXELS = 2 * decoding.WORKING_PIXELS
SQUEEZE = 0.7  # What a slant of 45° does.


@dataclass(frozen=True, eq=False)
class View:
    """`look` is the image in grey, or a JPEG thumbnail that is decoded only if it is needed."""

    width: int
    height: int
    keypoints: Keypoints
    look: Array | bytes
    content: Array | None = None

    @classmethod
    def of(cls, picture: Picture) -> "View":
        """A query's view. A large photo is looked at more closely, as it is when it is stored."""
        is_large = picture.width * picture.height >= mops.LARGE_PHOTO_PIXELS
        grey = picture.working_grey(mops.FINE_PIXELS if is_large else QUERY_PIXELS)
        return cls._of_grey(picture.width, picture.height, grey, _padded_picture(grey))

    @classmethod
    def _of_grey(cls, width: int, height: int, grey: Array, content: Array | None) -> "View":
        keypoints = mops.for_query(grey)
        if content is not None:
            # A patch that reaches into the padding shows the padding's edge.
            reach = (
                geometry.inside(keypoints.places + 0.7 * turn * keypoints.frames, content)
                for turn in (1, 1j, -1, -1j)
            )
            keypoints = keypoints.take(np.all(list(reach), axis=0))
        return cls(width, height, keypoints, grey, content)

    def mirrored(self) -> "View":
        """Upside down, as in still water."""
        height, keypoints = geometry.frame(*self.grey.shape[::-1])[3], self.keypoints.mirrored()
        keypoints = replace(keypoints, places=keypoints.places + np.complex64(height))
        content = None if self.content is None else self.content[::-1].conj() + height
        return View(self.width, self.height, keypoints, cv2.flip(self.grey, 0), content)

    def squeezed(self, angle: float) -> "View":
        """Narrowed along one direction, which undoes a slanted view of a flat thing across it."""
        axis = np.array([np.cos(angle), np.sin(angle)])
        linear = np.eye(2) - (1 - SQUEEZE) * np.outer(axis, axis)
        corners = geometry.pairs(self.frame * np.hypot(*self.grey.shape)) @ linear
        shift, size = -corners.min(axis=0), np.ceil(np.ptp(corners, axis=0)).astype(int).tolist()
        grey = cv2.warpAffine(
            self.grey, np.c_[linear, shift], size, borderMode=cv2.BORDER_REPLICATE
        )
        content = (corners + shift) @ np.array([1, 1j]) / np.hypot(*size)
        return self._of_grey(size[0], size[1], grey, content)

    @cached_property
    def grey(self) -> Array:
        return agreement.grey(self.look) if isinstance(self.look, bytes) else self.look

    @property
    def frame(self) -> Array:
        """The picture's corners, without any padding."""
        return geometry.frame(self.width, self.height) if self.content is None else self.content


def _padded_picture(grey: Array) -> Array | None:
    """The corners of a rectangle on a plain ground, as turning or letterboxing a photo leaves."""
    corners = np.sort(grey[np.ix_([1, -2], [1, -2])].ravel()).astype(int)
    if corners[2] - corners[1] > 4:
        return None
    busy = cv2.medianBlur((np.abs(grey.astype(np.int16) - corners[1]) > 12).astype(np.uint8), 5)
    if not busy.any():
        return None
    outline = cv2.convexHull(
        np.vstack(cv2.findContours(busy, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0])
    )
    rectangle = cv2.minAreaRect(outline)
    area = rectangle[1][0] * rectangle[1][1]
    if not (
        0.2 * grey.size < area < 0.95 * grey.size
        and busy.sum() > 0.8 * area
        and cv2.contourArea(outline) > 0.95 * area
    ):
        return None
    return np.asarray(cv2.boxPoints(rectangle) @ np.array([1, 1j]) / np.hypot(*grey.shape))


def stored(catalogue: Catalogue, ids: Array) -> list[View]:
    """The views of these items, from their stored keypoints and thumbnails."""
    return [
        View(item.width, item.height, Keypoints.unpack(keypoints), jpeg)
        for item, keypoints, jpeg in catalogue.read_items(ids, ("keypoints", "thumbnail"))
    ]
