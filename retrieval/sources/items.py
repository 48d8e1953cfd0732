"""From a file's bytes to its metadata and its items."""

import io
import os
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from nearpix.index.arrays import Array
from nearpix.retrieval.sources import animation, containers, decoding, formats, pdf, stills, video
from nearpix.retrieval.sources.decoding import WORKING_PIXELS, Picture
from nearpix.retrieval.sources.formats import ImageError
from nearpix.retrieval.sources.reading import Opener, Reading

# Raise it when the same bytes come to give other items or metadata, or are no longer refused. The
# next ingest then reads again what an older version read.
READER_VERSION = 2

SUFFIXES = (*formats.SUFFIXES, *containers.SUFFIXES)
"""Those of every kind of file that an ingest reads."""

Source = str | os.PathLike[str] | bytes | Array | Image.Image | Picture
Data = bytes | Path
"""A file's bytes, or the path of a video or a PDF, which is never read whole."""


def fetch(path: str | bytes | os.PathLike[str]) -> Data:
    """What `read` needs of a file. Raises ImageError if it is an image over the limit of size."""
    name = os.fsdecode(path)
    # What is read from a pipe cannot be read again.
    if os.path.isfile(path) and containers.of(_head(Path(name)), name):
        return Path(name)
    return formats.read_file(path)


def read(data: Data, name: str, pixels: int = WORKING_PIXELS) -> Reading:
    """A file's metadata, and its items in order, each reduced to no fewer than `pixels`.

    Its content decides how it is read, whatever its suffix says.
    """
    container = containers.of(_head(data), name)
    if container == containers.PDF:
        return pdf.read(_opener(data), pixels)
    if container:
        return video.read(_opener(data), container, pixels)
    data = data if isinstance(data, bytes) else formats.read_file(data)
    still = stills.read(data, name, pixels)
    return animation.read(data, still, pixels) if animation.is_animated(data) else still


def picture_at(
    data: Data, name: str, page: int | None, seconds: float | None, pixels: int
) -> Picture | None:
    """The item that `read` gave with this page or moment, without making those before it."""
    container = containers.of(_head(data), name)
    if container == containers.PDF:
        return pdf.page_at(_opener(data), page or 1, pixels)
    if container:
        return video.frame_at(_opener(data), container, seconds or 0, pixels)
    data = data if isinstance(data, bytes) else formats.read_file(data)
    if seconds:
        return animation.frame_at(data, seconds, pixels)
    # The reader of still images can go straight to a page.
    found = stills.read(data, name, pixels, page) if page else read(data, name, pixels)
    return next((one.picture for one in found.items), None)


def load(image: Source, data: Data | None = None, pixels: int = WORKING_PIXELS) -> Picture:
    """Decode an image, or a file's first item, to no fewer than `pixels`.

    For a file, `data` may give what was already fetched of it.
    """
    if isinstance(image, Picture):
        return image
    if isinstance(image, np.ndarray):
        return decoding.from_array(image, pixels)
    if isinstance(image, Image.Image):
        return decoding.from_pillow(image.copy(), pixels)
    name, data = ("the image", image) if isinstance(image, bytes) else (os.fspath(image), data)
    try:
        return next(read(fetch(name) if data is None else data, name, pixels).items).picture
    except (OSError, ImageError) as error:
        reason = error.strerror if isinstance(error, OSError) else error
        if isinstance(error, FileNotFoundError) and not os.path.splitext(name)[1]:
            reason = f"{reason}; to search by words, use: nearpix query --text"
        raise ImageError(f"cannot read {name}: {reason}") from error


def _opener(data: Data) -> Opener:
    return partial(io.BytesIO, data) if isinstance(data, bytes) else lambda: data.open("rb")


def _head(data: Data) -> bytes:
    with _opener(data)() as file:
        return file.read(containers.HEAD_BYTES)
