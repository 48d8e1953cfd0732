"""What the geometric tests need of an image, whether it is stored or in hand."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from nearpix.index.arrays import Array
from nearpix.index.catalogue import Catalogue
from nearpix.retrieval import decoding
from nearpix.retrieval.decoding import Picture
from nearpix.retrieval.local import agreement, geometry, mops
from nearpix.retrieval.local.mops import Keypoints

QUERY_PIXELS = 2 * decoding.WORKING_PIXELS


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
        size = decoding.working_size(picture.width, picture.height, QUERY_PIXELS)
        grey = cv2.cvtColor(picture.resized(size), cv2.COLOR_RGB2GRAY)
        keypoints, content = mops.for_query(grey), _padded_picture(grey)
        if content is not None:
            # A patch that reaches into the padding shows the padding's edge.
            reach = (
                geometry.inside(keypoints.places + 0.7 * turn * keypoints.frames, content)
                for turn in (1, 1j, -1, -1j)
            )
            keypoints = keypoints.take(np.all(list(reach), axis=0))
        return cls(picture.width, picture.height, keypoints, grey, content)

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
    rows = catalogue.rows(("width", "height", "keypoints", "thumbnail"), ids)
    return [View(width, height, Keypoints.unpack(data), jpeg) for width, height, data, jpeg in rows]
