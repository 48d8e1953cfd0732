"""From a file's bytes to its metadata and its items."""

import os

import numpy as np
from PIL import Image

from nearpix.index.arrays import Array
from nearpix.retrieval.sources import decoding, formats, stills
from nearpix.retrieval.sources.decoding import WORKING_PIXELS, Picture
from nearpix.retrieval.sources.formats import ImageError
from nearpix.retrieval.sources.reading import Reading

# Raise it when the same bytes come to give other items or metadata, or are no longer refused. The
# next ingest then reads again what an older version read.
READER_VERSION = 1

SUFFIXES = formats.SUFFIXES
"""Those of every kind of file that an ingest reads."""

Source = str | os.PathLike[str] | bytes | Array | Image.Image | Picture


def read(data: bytes, name: str, pixels: int = WORKING_PIXELS) -> Reading:
    """A file's metadata, and its items in order, each reduced to no fewer than `pixels`."""
    return stills.read(data, name, pixels)


def load(image: Source, data: bytes | None = None, pixels: int = WORKING_PIXELS) -> Picture:
    """Decode an image, or a file's first item, to no fewer than `pixels`.

    For a file, `data` may give the bytes that were already read from it.
    """
    if isinstance(image, Picture):
        return image
    if isinstance(image, np.ndarray):
        return decoding.from_array(image, pixels)
    if isinstance(image, Image.Image):
        return decoding.from_pillow(image.copy(), pixels)
    name, data = ("the image", image) if isinstance(image, bytes) else (os.fspath(image), data)
    try:
        return next(
            read(formats.read_file(name) if data is None else data, name, pixels)[1]
        ).picture
    except (OSError, ImageError) as error:
        reason = error.strerror if isinstance(error, OSError) else error
        if isinstance(error, FileNotFoundError) and not os.path.splitext(name)[1]:
            reason = f"{reason}; nearpix takes an image file, not words"
        raise ImageError(f"cannot read {name}: {reason}") from error
