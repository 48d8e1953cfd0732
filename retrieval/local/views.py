"""What the geometric tests need of an image, whether it is stored or in hand."""

from dataclasses import dataclass
from functools import cached_property

import cv2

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

    @classmethod
    def of(cls, picture: Picture) -> "View":
        size = decoding.working_size(picture.width, picture.height, QUERY_PIXELS)
        grey = cv2.cvtColor(picture.resized(size), cv2.COLOR_RGB2GRAY)
        return cls(picture.width, picture.height, mops.for_query(grey), grey)

    @cached_property
    def grey(self) -> Array:
        return agreement.grey(self.look) if isinstance(self.look, bytes) else self.look

    @property
    def frame(self) -> Array:
        return geometry.frame(self.width, self.height)


def stored(catalogue: Catalogue, ids: Array) -> list[View]:
    rows = catalogue.rows(("width", "height", "keypoints", "thumbnail"), ids)
    return [View(width, height, Keypoints.unpack(data), jpeg) for width, height, data, jpeg in rows]
