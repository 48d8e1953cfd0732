"""Describing images, indexing them, and searching by example."""

from nearpix.index.errors import NearpixError, UsageError
from nearpix.retrieval.archive import Archive
from nearpix.retrieval.description import Description, describe
from nearpix.retrieval.pairs import compare, fragments
from nearpix.retrieval.search.queries import Query
from nearpix.retrieval.search.results import Ranking, Result

__all__ = [
    "Archive",
    "Description",
    "NearpixError",
    "Query",
    "Ranking",
    "Result",
    "UsageError",
    "compare",
    "describe",
    "fragments",
]
