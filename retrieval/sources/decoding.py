"""From a file's bytes, or an array, to the upright sRGB picture that a viewer would show."""

from collections.abc import Iterator
from contextlib import contextmanager

from PIL import Image

from nearpix.index.arrays import Array
from nearpix.retrieval.sources import channels, formats, rendering
from nearpix.retrieval.sources.formats import ImageError
from nearpix.retrieval.sources.picture import (
    BOX_PIXELS,
    WORKING_PIXELS,
    Box,
    Picture,
    Still,
    working_size,
)

__all__ = [
    "BOX_PIXELS",
    "WORKING_PIXELS",
    "Box",
    "Picture",
    "decode",
    "explaining",
    "from_array",
    "from_pillow",
    "open_still",
    "working_size",
]


def decode(data: bytes, name: str = "", pixels: int = WORKING_PIXELS) -> Picture:
    """The first frame or page of an image file. It waits while other decodes hold the memory.

    Args:
        data: The whole file.
        name: The file's name, by which camera RAW and TGA are told.
        pixels: A larger image is reduced, to no fewer pixels than this.

    Raises:
        ImageError: The bytes are no image, or it is damaged, or over a limit of pixels or memory.
    """
    with explaining(data):
        return open_still(data, name, pixels).decode(0)


def open_still(data: bytes, name: str, pixels: int) -> Still:
    """Read a file's header with the reader of its format. Call it within `explaining`."""
    match formats.family(data, name):
        case "DICOM":
            from nearpix.retrieval.sources.dicom import open_still
        case "JXL":
            from nearpix.retrieval.sources.jxl import open_still
        case "PNG":
            from nearpix.retrieval.sources.png import open_still
        case "PSD":
            from nearpix.retrieval.sources.psd import open_still
        case "RAW":
            from nearpix.retrieval.sources.raw import open_still
        case "TIFF":
            from nearpix.retrieval.sources.tiff import open_still
        case _:
            unread = [formats.open_image(data, name)]
            tags = rendering.tags(unread[0])
            return Still(lambda _: rendering.decode(unread.pop(), pixels), [tags])
    return open_still(data, pixels)


@contextmanager
def explaining(data: bytes) -> Iterator[None]:
    """Turn whatever a decoder raises on the file `data` into an ImageError."""
    try:
        yield
    except (ImageError, MemoryError):
        raise
    except Exception as error:  # Decoders raise every kind of error on damaged input.
        cause = " ".join(str(error).split()) or type(error).__name__
        raise formats.damaged(formats.CUT_SHORT if formats.is_cut_short(data) else cause) from error


def from_array(pixels: Array, area: int = WORKING_PIXELS) -> Picture:
    """The picture that an array holds.

    Args:
        pixels: Grey, RGB or RGBA values of any depth, row by row.
        area: A larger image is reduced, to no fewer pixels than this.

    Raises:
        ImageError: The array has another shape, or holds no numbers.
    """
    if pixels.ndim == 3 and pixels.shape[2] == 1:
        pixels = pixels[..., 0]
    shaped = pixels.ndim == 2 or (pixels.ndim == 3 and pixels.shape[2] in (3, 4))
    if not shaped or not pixels.size or pixels.dtype.kind not in "buif":
        raise ImageError(
            f"an image array holds numbers in the shape (height, width) or (height, width, 3 or 4),"
            f" not {pixels.dtype} in {pixels.shape}"
        )
    planes = list(pixels.transpose(2, 0, 1)) if pixels.ndim == 3 else [pixels]
    return channels.picture(planes, ("L", "", "RGB", "RGBA")[len(planes) - 1], area)


def from_pillow(image: Image.Image, pixels: int = WORKING_PIXELS) -> Picture:
    """The picture that a Pillow image holds.

    Args:
        image: In any mode. If it is not loaded yet, it may be left at a smaller size.
        pixels: A larger image is reduced, to no fewer pixels than this.
    """
    size = rendering.draft(image, pixels)
    image.load()
    return rendering.picture(image, size, pixels)
