"""TIFF: tifffile finds the pages. Pillow decodes the usual kinds, and tifffile all others."""

import io
import math
import struct
from contextlib import suppress
from itertools import islice
from typing import Any

import numpy as np
import tifffile
from PIL import Image
from PIL.ExifTags import Base as Tag
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, PLANARCONFIG, SAMPLEFORMAT

from nearpix.index.arrays import Array
from nearpix.retrieval.sources import channels, formats, raw, rendering
from nearpix.retrieval.sources.formats import ImageError
from nearpix.retrieval.sources.picture import Picture, Still

# Each page may come with a thumbnail, a mask and reduced levels.
_MOST_DIRECTORIES = 10 * formats.MAX_PAGES
_SENSOR = (PHOTOMETRIC.CFA, PHOTOMETRIC.LINEAR_RAW)
_GREY = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE)
_MODES = {
    PHOTOMETRIC.RGB: "RGB",
    PHOTOMETRIC.SEPARATED: "CMYK",
    PHOTOMETRIC.YCBCR: "YCbCr",
    PHOTOMETRIC.CIELAB: "LAB",
    PHOTOMETRIC.ICCLAB: "LAB",
}
_JPEGS = (COMPRESSION.JPEG, COMPRESSION.OJPEG)


def open_still(data: bytes, pixels: int) -> Still:
    """Read the directories. Only a page's own is used: never a series, which may span files."""
    plain: dict[str, Any] = dict.fromkeys(("is_ome", "is_lsm", "is_ndpi", "is_scanimage"), False)
    file = tifffile.TiffFile(io.BytesIO(data), **plain)
    directories, lacks_some = _directories(file, data)
    if not directories:
        raise formats.damaged(formats.CUT_SHORT if lacks_some else "it holds no page")
    pages = _pages(directories)
    if directories[0].is_dng or pages[0].photometric in _SENSOR:
        return raw.open_still(data, pixels)
    opened: list[Image.Image] = []  # Pillow would walk from the first page again for each.

    def decode(index: int) -> Picture:
        page = pages[index]
        formats.check_pixels((page.imagewidth, page.imagelength))
        if _end(page) <= len(data):
            return _by_pillow(data, opened, page, pixels) or _by_tifffile(page, pixels)
        with suppress(OSError):  # Some writers overstate the length of the last strip.
            if picture := _by_pillow(data, opened, page, pixels):
                return picture
        raise formats.damaged(formats.CUT_SHORT)

    tags = raw.exif_block(data), directories[0].tags.valueof(Tag.XMLPacket)
    return Still(decode, [tags], len(pages), "page" if len(pages) > 1 else "photo", lacks_some)


def _directories(file: Any, data: bytes) -> tuple[list[Any], bool]:
    """Those of the main chain, and whether the file ends before the chain does."""
    found = []
    try:
        for directory in islice(file.pages, _MOST_DIRECTORIES):
            found.append(directory)
        if not found or len(found) == _MOST_DIRECTORIES:
            return found, not found
        (following,) = struct.unpack_from(file.tiff.offsetformat, data, file.pages.next_page_offset)
    except (tifffile.TiffFileError, struct.error):
        return found, True
    return found, following >= len(data)


def _pages(directories: list[Any]) -> list[Any]:
    """Without thumbnails, reduced levels and masks. If nothing else is there, the largest."""

    def is_page(page: Any) -> bool:
        is_mask = page.is_mask or page.photometric == PHOTOMETRIC.MASK
        return bool(page.imagewidth and page.imagelength and not page.is_reduced and not is_mask)

    pages = [page for page in directories if is_page(page)]
    if not pages:
        every = [*directories, *islice(directories[0].pages or (), formats.MAX_PAGES)]
        return [max(every, key=lambda page: page.imagewidth * page.imagelength)]
    # Slide scanners do not mark their levels, label and overview as such.
    return pages[:1] if pages[0].is_svs else pages


def _end(page: Any) -> int:
    return int(max(map(sum, zip(page.dataoffsets, page.databytecounts, strict=False)), default=0))


def _suits_pillow(page: Any) -> bool:
    """Whether Pillow reads it rightly, if it opens it at all. Its codecs need no extra."""
    bits, samples, kind = page.bitspersample, page.samplesperpixel, page.photometric
    if page.compression == COMPRESSION.WEBP:  # Pillow's wheels know its name, and lack its codec.
        return False
    if page.is_subifd or isinstance(bits, tuple) or samples > (2 if kind in _GREY else 6):
        return False
    is_planar = samples > 1 and page.planarconfig == PLANARCONFIG.SEPARATE
    if is_planar and kind not in (PHOTOMETRIC.RGB, PHOTOMETRIC.SEPARATED, PHOTOMETRIC.YCBCR):
        return False
    if page.compression == COMPRESSION.NONE and (is_planar or kind == PHOTOMETRIC.YCBCR):
        return False
    if page.sampleformat == SAMPLEFORMAT.UINT:
        return bool(bits <= 8 or (bits <= 16 and kind != PHOTOMETRIC.MINISWHITE))
    return bool(bits > 8 and kind == PHOTOMETRIC.MINISBLACK and page.parent.byteorder == "<")


def _by_pillow(data: bytes, opened: list[Image.Image], page: Any, pixels: int) -> Picture | None:
    if not _suits_pillow(page):
        return None
    try:
        image = opened.pop() if opened else formats.open_image(data)
        image.seek(page.index)
    except Exception:  # It says in many ways that it does not know a layout or a codec.
        return None
    with rendering.loaded(image, pixels) as size:
        is_shallow = page.bitspersample == 16 and channels.may_be_shallow(image)
        picture = None if is_shallow else rendering.picture(image, size, pixels)
        image.im = Image.new(image.mode, (1, 1)).im  # This frees the pixels.
    opened.append(image)
    return picture


def _by_tifffile(page: Any, pixels: int) -> Picture:
    size = page.imagewidth, page.imagelength
    if page.dtype is None or page.dtype.kind == "c":
        raise ImageError("a TIFF with this type of sample is not read")
    chunk_bytes = math.prod(page.chunks) * page.dtype.itemsize
    with channels.admitted(size, page.nbytes + 3 * chunk_bytes + 2 * sum(page.databytecounts)):
        try:
            values = page.asarray(squeeze=False, maxworkers=1)
        except Exception:
            if page.compression != COMPRESSION.NONE or page.bitspersample % 8:
                formats.extra("imagecodecs", "this kind of TIFF", "formats")
            raise
        # The axes are planes, depth, rows, columns and interleaved samples.
        planes = [plane for group in values[:, 0] for plane in group.transpose(2, 0, 1)]
        planes, mode, bits = _meaning(page, planes)
        return channels.picture(
            planes,
            mode,
            pixels,
            bits=bits,
            inverted=page.photometric == PHOTOMETRIC.MINISWHITE,
            info={"icc_profile": page.iccprofile},
            orientation=int(page.tags.valueof(Tag.Orientation, 1)),
        )


def _meaning(page: Any, planes: list[Array]) -> tuple[list[Array], str, int | None]:
    """The planes to show, their mode, and their depth if they are unsigned and it is under 32."""
    kind, depth = page.photometric, page.bitspersample
    is_unsigned = page.sampleformat == SAMPLEFORMAT.UINT and not isinstance(depth, tuple)
    bits = depth if is_unsigned and depth < 32 else None
    if kind == PHOTOMETRIC.PALETTE:
        colours = page.colormap >> (8 if page.colormap.max() > 255 else 0)
        indices = planes[0].view(np.uint8) if planes[0].dtype == bool else planes[0]
        return [band[indices] for band in colours.astype(np.uint8)], "RGB", None
    extras = zip(reversed(planes), reversed(page.extrasamples), strict=False)
    alphas = [(plane, extra) for plane, extra in extras if extra != EXTRASAMPLE.UNSPECIFIED]
    if kind in _GREY:  # Of several bands, the first three are shown as red, green and blue.
        mode = "RGB" if len(planes) - len(alphas) >= 3 else "L"
    else:
        was_converted = kind == PHOTOMETRIC.YCBCR and page.compression in _JPEGS
        mode = "RGB" if was_converted else _MODES.get(kind, "")
    if not mode or len(planes) < Image.getmodebands(mode):
        raise ImageError(f"a TIFF in this colour model ({getattr(kind, 'name', kind)}) is not read")
    if kind == PHOTOMETRIC.CIELAB and bits:
        for plane in planes[1:3]:  # They are signed.
            plane ^= 1 << (bits - 1)
    if alphas and mode in ("L", "RGB"):
        alpha, extra = alphas[-1]
        planes = [*planes[: len(mode)], alpha]
        mode += "a" if extra == EXTRASAMPLE.ASSOCALPHA else "A"
    return planes, mode, bits
