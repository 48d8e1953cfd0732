"""A scan's pages, upright and in black and white, with every pixel and their dpi.

The readers that an ingest uses reduce a large image and drop its dpi, so only their parts are used.
"""

import math
import os
from collections.abc import Iterator
from itertools import count
from typing import NamedTuple

import numpy as np
from PIL import ExifTags, Image, ImageOps

from nearpix.index.arrays import Array
from nearpix.retrieval.cleaning.thresholding import ink_of
from nearpix.retrieval.sources import decoding, formats, png, rendering, tones
from nearpix.retrieval.sources.formats import ImageError

Scan = str | os.PathLike[str] | Array | Image.Image
"""A file, or pixels as a viewer would show them: in a Boolean array, True is white."""

MOST_PIXELS = 150_000_000  # A4 at 1,200 dpi has 139 million.
_FIRST_SIDEWAYS = 5  # EXIF's orientations from this one on swap width and height.
_ZERO_WHITE = 0  # A TIFF's way to store grey, which Pillow heeds only up to 8 bits.
_THUMBNAIL_OR_MASK = 0b101  # Bits of a TIFF directory's NewSubfileType.


class Page(NamedTuple):
    """`ink` is Boolean. It is white on black if the page is `negative`. `name` is for messages."""

    name: str
    ink: Array
    negative: bool
    dpi: tuple[float, float] | None


def name_of(scan: Scan) -> str:
    """What to call a scan in a message."""
    return os.fspath(scan) if isinstance(scan, str | os.PathLike) else "the image"


def pages(scan: Scan) -> Iterator[Page]:
    """Each page of a TIFF, or the one of any other image.

    Raises:
        ImageError: Any page cannot be read whole.
    """
    name = name_of(scan)
    try:
        if isinstance(scan, np.ndarray):
            yield _page(name, _from_array(scan))
        elif isinstance(scan, Image.Image):
            yield _page(name, scan.copy())
        else:
            yield from _file_pages(name)
    except (OSError, ImageError) as error:
        reason = getattr(error, "strerror", None) or error
        raise ImageError(f"cannot read {name}: {reason}") from error


def _from_array(pixels: Array) -> Image.Image:
    try:
        return Image.fromarray(pixels)
    except (TypeError, ValueError, IndexError):
        raise ImageError(f"{pixels.dtype} in {pixels.shape} is no grey or 8-bit colour") from None


def _file_pages(name: str) -> Iterator[Page]:
    data = formats.read_file(name)
    if data.startswith(b"%PDF"):
        raise ImageError("a PDF is not cleaned; export its pages as TIFF or PNG")
    with decoding.explaining(data):
        family = formats.family(data, name)
        if family in ("RAW", "DICOM", "JXL"):
            raise ImageError(f"{family} is not cleaned; export it as TIFF or PNG")
        header = decoding.open_still(data, name, MOST_PIXELS)
        if header.cut_short or formats.is_cut_short(data):
            raise formats.damaged(formats.CUT_SHORT)
        if header.pages > formats.MAX_PAGES:
            raise ImageError(f"it is over the limit of {formats.MAX_PAGES} pages")
        plain, info = png.without_tags(data) if family == "PNG" else (data, {})
        try:
            image = formats.open_image(plain, name)
        except ImageError:
            if family not in ("TIFF", "PSD"):
                raise
            # Its own reader has made sense of the header, so the file is rare and not damaged.
            raise ImageError(f"this kind of {family} is not cleaned; export it as PNG") from None
        image.info.update(info)
        if header.pages == 1 and not _is_extra(image):
            yield _page(name, image)
            return
        directories = count()
        for number in range(1, header.pages + 1):
            image.seek(next(directories))
            while _is_extra(image):
                image.seek(next(directories))
            yield _page(f"page {number} of {name}", image)
            image.info.pop("dpi", None)  # Or a page that states none would take this one's.


def _is_extra(image: Image.Image) -> bool:
    tags = getattr(image, "tag_v2", {})
    return bool(tags.get(ExifTags.Base.NewSubfileType, 0) & _THUMBNAIL_OR_MASK)


def _page(name: str, image: Image.Image) -> Page:
    """It may change `image`."""
    formats.check_pixels(image.size, MOST_PIXELS)
    if not image.width * image.height:
        raise ImageError("it has no pixels")
    # Asked before loading, when the TIFF reader turns the image and drops the tag.
    is_sideways = rendering.orientation_in(rendering.tags(image)[0]) >= _FIRST_SIDEWAYS
    across, down = map(float, image.info.get("dpi", (0, 0)))
    dpi = (down, across) if is_sideways else (across, down)
    formats.load_pixels(image)
    grey = _grey(image)
    if (orientation := rendering.orientation_in(rendering.tags(image)[0])) != 1:
        grey.info.clear()  # The rest of an EXIF block may be broken, and is not needed.
        grey.getexif()[formats.ORIENTATION_TAG] = orientation
        grey = ImageOps.exif_transpose(grey)
    # Pillow gives 1 for a TIFF that states none.
    is_stated = all(1 < value < math.inf for value in dpi)
    return Page(name, *ink_of(np.asarray(grey)), dpi if is_stated else None)


def _grey(image: Image.Image) -> Image.Image:
    """A new image of 8 bits, with white behind what is clear."""
    if image.mode.startswith(("I", "F")):  # Pillow's own conversion would clip these to white.
        values = np.asarray(image)
        black, white = tones.levels(values)
        if getattr(image, "tag_v2", {}).get(ExifTags.Base.PhotometricInterpretation) == _ZERO_WHITE:
            black, white = white, black
        return Image.fromarray(tones.eight_bits(values, black, white))
    if not image.has_transparency_data:
        return image.getchannel("L") if image.mode == "LAB" else image.convert("L")
    grey, alpha = image.convert("RGBA").convert("LA").split()
    return Image.composite(grey, Image.new("L", image.size, "white"), alpha)
