"""Reading an image file."""

from contextlib import suppress

from PIL import Image

from nearpix.index.records import Metadata
from nearpix.retrieval.sources import decoding, formats, metadata
from nearpix.retrieval.sources.reading import Decoded, Reading


def read(data: bytes, name: str, pixels: int, page: int | None = None) -> Reading:
    """Its items, each reduced to no fewer than `pixels`. With `page`, from 1, only that one."""
    picture = decoding.decode(data, name, pixels)
    return Reading(_metadata(data, name), iter([Decoded(picture)]), [])


def _metadata(data: bytes, name: str) -> Metadata:
    with suppress(Exception):
        image = formats.open_image(data, name)
        return metadata.of_tags(Image.Image.getexif(image), image.info.get("xmp"))
    return Metadata()
