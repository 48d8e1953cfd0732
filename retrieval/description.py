"""The one place where an image is described, for ingest, queries and comparisons alike."""

import os
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from nearpix.index.arrays import Array
from nearpix.retrieval import segmenters
from nearpix.retrieval.descriptors import learned_classes, probes
from nearpix.retrieval.encoders.models import DINOV2
from nearpix.retrieval.settings import Settings
from nearpix.retrieval.sources import decoding, formats
from nearpix.retrieval.sources.decoding import Picture
from nearpix.retrieval.sources.formats import ImageError

if TYPE_CHECKING:
    from nearpix.retrieval.descriptors.grid import Grid
    from nearpix.retrieval.encoders.runtime import Tokens

THUMBNAIL_SIDE = 144
Source = str | os.PathLike[str] | bytes | Array | Image.Image | Picture


class Description:
    """What nearpix knows of one image. Each part is computed, and imported, when first read."""

    def __init__(self, picture: Picture, settings: Settings) -> None:
        self.picture, self.settings = picture, settings

    @cached_property
    def rgb(self) -> Array:
        """The image at the working size."""
        return self.picture.working()

    @cached_property
    def grid(self) -> "Grid":
        from nearpix.retrieval.descriptors import grid

        return grid.cut(self.rgb, self.settings.patch)

    @cached_property
    def patches(self) -> Array:
        """The classic probes, as bytes of shape (patches, probes)."""
        return probes.measure_patches(self.grid)

    @cached_property
    def classes(self) -> Array:
        """The patches' tolerance classes: `centre`, `size` and `radius`."""
        from nearpix.retrieval.descriptors import classic_classes

        return classic_classes.summarise(self.patches)

    @cached_property
    def regions(self) -> Array:
        """The segmenter's regions, at a third of the working size: `rgb`, `texture` and `area`."""
        from nearpix.retrieval.descriptors.regions import describe_regions, reduced

        small = reduced(self.rgb, 3)
        return describe_regions(small, segmenters.cut(self, small, self.settings.method))

    @cached_property
    def histograms(self) -> Array:
        from nearpix.retrieval.descriptors.histograms import describe_histograms

        return describe_histograms(self.grid, self.patches, self.regions)

    @cached_property
    def learned(self) -> Array:
        """The model's tolerance classes: `centres`, `weights` and `radii`."""
        return learned_classes.summarise(*learned_classes.weighted_parts(*self.tokens[:3]))

    @cached_property
    def tokens(self) -> "Tokens":
        from nearpix.retrieval.encoders import runtime

        return runtime.tokens(DINOV2, self.picture, self.settings.detail)

    @cached_property
    def keypoints(self) -> Array:
        """The most unique local features: `place`, `size`, `angle` and `levels`."""
        import cv2

        from nearpix.retrieval.descriptors import mops

        return mops.for_index(cv2.cvtColor(self.rgb, cv2.COLOR_RGB2GRAY)).packed()

    @cached_property
    def thumbnail(self) -> Array:
        """The bytes of a small JPEG."""
        import cv2

        scale = THUMBNAIL_SIDE / max(self.picture.width, self.picture.height)
        size = [max(1, round(side * scale)) for side in (self.picture.width, self.picture.height)]
        # Halving is OpenCV's quick case, and averages enough that nothing aliases.
        double = cv2.resize(self.rgb, [2 * side for side in size], interpolation=cv2.INTER_LINEAR)
        small = cv2.cvtColor(
            cv2.resize(double, size, interpolation=cv2.INTER_AREA), cv2.COLOR_RGB2BGR
        )
        options = cv2.IMWRITE_JPEG_QUALITY, 65, cv2.IMWRITE_JPEG_OPTIMIZE, 1
        return np.asarray(cv2.imencode(".jpg", small, options)[1])

    def read(self, column: str) -> list[bytes]:
        """One of the stored forms, as the catalogue would give it for this one image."""
        return [getattr(self, column).tobytes()]

    def stored(self) -> dict[str, bytes]:
        """Everything that an index with these settings keeps."""
        return {column: self.read(column)[0] for column in self.settings.columns}


def describe(image: Source, *, patch: int | None = None, detail: str | None = None) -> Description:
    """Describe a file, its bytes, an array or a Pillow image."""
    settings = Settings.choose(None, patch, detail)
    return Description(load(image), settings)


def load(
    image: Source, data: bytes | None = None, pixels: int = decoding.WORKING_PIXELS
) -> Picture:
    """Decode `image`. For a file, `data` may give the bytes that were already read from it."""
    if isinstance(image, Picture):
        return image
    if isinstance(image, np.ndarray):
        return decoding.from_array(image, pixels)
    if isinstance(image, Image.Image):
        return decoding.from_pillow(image.copy(), pixels)
    name, data = ("the image", image) if isinstance(image, bytes) else (os.fspath(image), data)
    try:
        return decoding.decode(formats.read_file(name) if data is None else data, name, pixels)
    except (OSError, ImageError) as error:
        reason = error.strerror if isinstance(error, OSError) else error
        if isinstance(error, FileNotFoundError) and not os.path.splitext(name)[1]:
            reason = f"{reason}; nearpix takes an image file, not words"
        raise ImageError(f"cannot read {name}: {reason}") from error
