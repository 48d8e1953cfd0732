"""An image to search for: one in hand, or one that the index has described already."""

from collections.abc import Callable
from dataclasses import dataclass

from nearpix.retrieval.comparison import Probes
from nearpix.retrieval.description import Description
from nearpix.retrieval.measures.sets import Sets
from nearpix.retrieval.sources.decoding import Picture


@dataclass(frozen=True)
class Indexed:
    """Names an indexed image by its id, as `Result.image` gives it."""

    image: int


@dataclass(frozen=True)
class Query:
    """`row` is set if its content is indexed, and `file` if its path is.

    `picture` gives its pixels, with at least the area asked for where that can be had.
    """

    sets: Callable[[Probes], Sets]
    thumbnail: Callable[[], bytes]
    picture: Callable[[int], Picture]
    row: int | None = None
    file: int | None = None

    @classmethod
    def of(cls, description: Description) -> "Query":
        return cls(
            lambda probes: probes.sets_of(description),
            lambda: description.read("thumbnail")[0],
            lambda pixels: description.picture,
        )
