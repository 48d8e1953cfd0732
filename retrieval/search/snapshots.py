"""The two kinds of snapshot that searches read, with a name and a type for all that they hold."""

from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from nearpix.index.arrays import Array
from nearpix.index.facts import FactTable
from nearpix.index.paths import PathTable
from nearpix.index.records import Header
from nearpix.index.snapshot import Draft, Snapshot
from nearpix.retrieval.description import DERIVED, DESCRIPTORS
from nearpix.retrieval.descriptors.records import BYTE, Batch
from nearpix.retrieval.search.context import Links
from nearpix.retrieval.search.projection import Projection

# Raise it when a snapshot's arrays change in layout or meaning. Older ones are then rebuilt.
LAYOUT_VERSION = 5


@dataclass(frozen=True)
class Origin:
    """The state of the catalogue that a snapshot was made from. See `Header` for the fields."""

    settings: dict[str, Any] = field(default_factory=dict)
    generation: str = ""
    stamp: str = ""
    revisions: list[str | None] = field(default_factory=list)
    lacking: int = 0
    """How many files were left out because they lack a descriptor."""
    fitted: int = 0
    """How many images there were when everything was last fitted afresh."""
    changed: int = 0
    """How many have come or gone since then."""
    awaited: list[str] = field(default_factory=list)
    """Of the absent files whose thumbnails had to stand in for them, one in each folder."""
    layout: int = LAYOUT_VERSION

    @classmethod
    def of(cls, header: Header, descriptors: tuple[str, ...], lacking: int) -> "Origin":
        revisions = [header.revisions.get(name) for name in descriptors]
        return cls(header.settings, header.generation, header.stamp, revisions, lacking)

    @classmethod
    def read(cls, snapshot: Snapshot) -> "Origin":
        return cls(**snapshot.notes)

    def publish(self, draft: Draft) -> Snapshot:
        return draft.publish(asdict(self))


class VectorSnapshot:
    """One row for each item that a search can return, in one `Space`."""

    def __init__(self, arrays: Snapshot) -> None:
        self.arrays, self.origin = arrays, Origin.read(arrays)
        self.ids: Array = arrays["ids"]
        self.keys: Array = arrays["keys"]
        """For each row, 64 bits that follow from its content. They break ties."""
        self.paths, self.facts = PathTable(arrays), FactTable(arrays)

    def __len__(self) -> int:
        return len(self.ids)

    def rows_of(self, ids: Array) -> Array:
        """The row of each id, or −1 where there is none."""
        rows = self.arrays["rows_by_id"]
        return np.where((ids >= 0) & (ids < len(rows)), rows.take(ids, mode="clip"), -1)

    @property
    def projection(self) -> Projection:
        return Projection(self.arrays["mean"], self.arrays["axes"])

    @property
    def links(self) -> Links:
        return Links(self.arrays["links"], self.arrays["cosines"])

    def vectors(self, rows: Array | None = None) -> Array:
        """The projected unit vectors of some rows, or of all."""
        return self.arrays["vectors"] if rows is None else self.arrays.take("vectors", rows)

    def contexts(self, rows: Array) -> Array:
        return self.arrays.take("contexts", rows)

    def has_copy(self, descriptor: str) -> bool:
        return descriptor in self.arrays.entries


def read_copy(arrays: Snapshot | Draft, rows: Array, descriptor: str) -> Batch:
    """Some rows of a snapshot's copy of a descriptor. Vectors from outside are plain bytes."""
    known = DESCRIPTORS.get(descriptor) or DERIVED.get(descriptor)
    record = known.record if known else BYTE
    data = arrays.take(descriptor, rows)
    counts = np.full(len(rows), data.shape[1] // record.itemsize)
    return Batch(np.frombuffer(data, record), counts)
