"""What a ranking works on: the gallery of images that are searched, and the examples."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Generic, TypeVar

import numpy as np

from nearpix.index.arrays import Array, chunks
from nearpix.retrieval.description import Description, reader_of
from nearpix.retrieval.descriptors.records import Batch, Reader
from nearpix.retrieval.measures.comparison import Comparison
from nearpix.retrieval.measures.probe_sets import Probes
from nearpix.retrieval.measures.sets import Sets
from nearpix.retrieval.measures.spaces import Space
from nearpix.retrieval.search.candidates import Candidates
from nearpix.retrieval.search.snapshots import VectorSnapshot, read_copy


@dataclass(frozen=True)
class Example:
    """An image to search for. `row` is set if its content is indexed, and `file` if its path is."""

    read: Reader
    sets: Callable[[Probes], Sets]
    row: int | None = None
    file: int | None = None
    vector: Array | None = None
    """Its unit vector in the gallery's space, if it was given as that and not as an image."""

    @classmethod
    def of(cls, image: Description, file: int | None = None) -> "Example":
        return cls(reader_of([image]), lambda probes: probes.sets_of(image), None, file)


class RowSource:
    """The descriptions of a snapshot's rows, from the copies that it holds itself."""

    def __init__(self, snapshot: VectorSnapshot) -> None:
        self.snapshot = snapshot

    def read(self, rows: Array, descriptor: str) -> Batch:
        return read_copy(self.snapshot.arrays, rows, descriptor)

    def sets(self, rows: Array, probes: Probes) -> Sets:
        return probes.sets(partial(self.read, rows))

    def example(self, row: int, file: int | None = None) -> Example:
        """One of these images, to search for."""
        rows = np.array([row])
        return Example(partial(self.read, rows), partial(self.sets, rows), row, file)


Rows = TypeVar("Rows", bound=RowSource, covariant=True)


class Gallery(Generic[Rows]):
    """A snapshot's images, ready to be measured. It knows nothing of where they are stored.

    It keeps the sets of the last `kept_chunks` chunks of rows, as a benchmark, or any batch on a
    small archive, asks for the same rows again and again.
    """

    def __init__(self, source: Rows, space: Space, kept_chunks: int = 2) -> None:
        self.snapshot, self.space, self.source = source.snapshot, space, source
        self.candidates = Candidates(source.snapshot)
        self._recent = lru_cache(maxsize=kept_chunks)(
            lambda rows, probes: source.sets(np.frombuffer(rows, int), probes)
        )

    def nearness(self, x: Sets, rows: Array, comparison: Comparison) -> Array:
        """Of one image to each of these rows."""
        parts = chunks(rows, self.space.chunk_rows)
        batches = (self._recent(some.astype(int).tobytes(), comparison.probes) for some in parts)
        return np.concatenate([comparison.nearness(x, ys) for ys in batches])

    def vector(self, example: Example) -> Array:
        """An image's projected vector."""
        if example.row is not None:
            return np.asarray(self.snapshot.vectors(np.array([example.row]))[0])
        own = self.space.vectors(example.read)[0] if example.vector is None else example.vector
        return self.snapshot.projection.apply(own)

    def nearest(
        self, example: Example, count: int, allowed: Array | None, use_graph: bool | None = None
    ) -> Array:
        """The `count` allowed rows whose vectors are nearest to an image's."""
        return self.candidates.nearest(self.vector(example), count, allowed, use_graph)
