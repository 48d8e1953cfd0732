"""What a reader makes of a file, whatever its format."""

from collections.abc import Callable, Iterator
from typing import BinaryIO, NamedTuple

from nearpix.index.records import Metadata
from nearpix.retrieval.sources.decoding import Picture

MAX_ITEMS = 5_000  # The frames of a video, or the pages of a PDF.

Opener = Callable[[], BinaryIO]
"""Opens a file afresh, for a reader that takes only the parts that it needs."""


class Decoded(NamedTuple):
    """One item's pixels, and where in its file it lies."""

    picture: Picture
    page: int | None = None
    seconds: float | None = None


class Reading(NamedTuple):
    """A file's metadata, and its items in order, each decoded only when it is asked for.

    `notes` say what was left out, as when a file is cut short or passes a limit. The list is
    complete once `items` has run out.
    """

    metadata: Metadata
    items: Iterator[Decoded]
    notes: list[str]
