"""A decoded image, as descriptors take it, and the file that it is decoded from."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from PIL import Image

from nearpix.index.arrays import Array
from nearpix.index.errors import UsageError

WORKING_PIXELS = 384 * 256
BOX_PIXELS = 4_000_000  # What is decoded of an image when only a box of it is wanted.
SHORTEST_SIDE = 64

Box = tuple[float, float, float, float]
"""Left, top, width and height, in the pixels of the upright image."""


@dataclass(frozen=True)
class Picture:
    """A reduced RGB image, and the upright size of its original."""

    image: Image.Image
    width: int
    height: int

    def resized(self, size: tuple[int, int]) -> Array:
        """RGB values, stretched to `size`: a width and a height."""
        return np.asarray(self.image.resize(size, Image.Resampling.BICUBIC))

    def working(self, pixels: int = WORKING_PIXELS) -> Array:
        """RGB values, about `pixels` in area. Quicker than `resized` once OpenCV is imported."""
        import cv2

        size = working_size(self.width, self.height, pixels)
        grows = size[0] >= self.image.width and size[1] >= self.image.height
        method = cv2.INTER_CUBIC if grows else cv2.INTER_AREA
        return cv2.resize(np.asarray(self.image), size, interpolation=method)

    def working_grey(self, pixels: int) -> Array:
        """Grey values, about `pixels` in area."""
        import cv2

        return cv2.cvtColor(self.working(pixels), cv2.COLOR_RGB2GRAY)

    def cropped(self, box: Box) -> "Picture":
        """The part of `box` that lies within the image. Raises UsageError if none does."""
        left, top = max(box[0], 0), max(box[1], 0)
        right, bottom = min(box[0] + box[2], self.width), min(box[1] + box[3], self.height)
        if not (right - left >= 1 and bottom - top >= 1):
            raise UsageError(
                f"the box holds none of the image, which is {self.width} x {self.height}"
            )
        x, y = self.image.width / self.width, self.image.height / self.height
        edges = int(left * x), int(top * y), math.ceil(right * x), math.ceil(bottom * y)
        return Picture(self.image.crop(edges), round(right - left), round(bottom - top))


Tags = tuple[Image.Exif | None, bytes | str | None]
"""An EXIF block and an XMP packet."""


class Still(NamedTuple):
    """An image file whose header has been read.

    Attributes:
        decode: Gives the page or slice of an index, from 0. Ask for each only once.
        tags: The most trusted first.
        pages: How many pages or slices it has. A reader may stop counting past `MAX_PAGES`.
        kind: As in `Metadata`.
        cut_short: Whether its header points past the end of the file.
    """

    decode: Callable[[int], Picture]
    tags: Sequence[Tags] = ()
    pages: int = 1
    kind: str = "photo"
    cut_short: bool = False


def working_size(width: int, height: int, pixels: int = WORKING_PIXELS) -> tuple[int, int]:
    """`width` and `height`, scaled to an area of `pixels`. Only a thin strip changes its shape."""
    longest = pixels / SHORTEST_SIDE
    across = min(max(math.sqrt(pixels * width / height), SHORTEST_SIDE), longest)
    return round(across), round(pixels / across)
