"""Reading an image file."""

from nearpix.index.records import Metadata
from nearpix.retrieval.sources import decoding
from nearpix.retrieval.sources.reading import Decoded, Reading


def read(data: bytes, name: str, pixels: int) -> Reading:
    """Its items, each reduced to no fewer than `pixels`."""
    return Reading(Metadata(), iter([Decoded(decoding.decode(data, name, pixels))]), [])
