"""The unit vectors nearest to others: by a scan, or through an HNSW graph."""

import errno
import os
from pathlib import Path

import numpy as np

from nearpix.index.arrays import Array
from nearpix.index.snapshot import Draft, Snapshot

LINKS = 16
BUILD_EFFORT = 100
SEARCH_EFFORT = 96
_SCAN_CELLS = 1 << 23


def scan(vectors: Array, queries: Array, count: int, allowed: Array | None = None) -> Array:
    """For each query, the rows of its `count` nearest vectors, in no order. Exact."""
    if allowed is not None:
        count = min(count, int(allowed.sum()))
    count = min(count, len(vectors))
    found = np.empty((len(queries), count), np.int64)
    step = max(1, _SCAN_CELLS // max(1, len(vectors)))
    for start in range(0, len(queries) if count else 0, step):
        distances = -queries[start : start + step] @ vectors.T
        if allowed is not None:
            distances[:, ~allowed] = np.inf
        found[start : start + step] = np.argpartition(distances, count - 1, axis=1)[:, :count]
    return found


class Graph:
    """An hnswlib index whose labels are row numbers."""

    def __init__(self, dimensions: int, path: Path | None = None) -> None:
        import hnswlib

        self._index = hnswlib.Index("ip", dimensions)
        if path is None:
            self._index.init_index(1, M=LINKS, ef_construction=BUILD_EFFORT)
        else:
            self._index.load_index(os.fsencode(path))
        self._index.set_ef(SEARCH_EFFORT)

    @classmethod
    def load(cls, snapshot: Snapshot) -> "Graph | None":
        """None if the file is damaged. hnswlib would load it, and then crash or miss."""
        if not snapshot.is_intact("graph"):
            return None
        try:
            return cls(snapshot["vectors"].shape[1], snapshot.path("graph"))
        except RuntimeError:  # A newer snapshot has just replaced the file.
            return None

    def __len__(self) -> int:
        return int(self._index.get_current_count())

    def tune_for_queries(self) -> None:
        """A query may lie far from every image, and then takes a wider search than they do."""
        self._index.set_ef(max(SEARCH_EFFORT, len(self) // 400))

    def grow(self, vectors: Array) -> None:
        """Add those of `vectors` that lie past the rows already here."""
        if len(self) < len(vectors):
            self._index.resize_index(len(vectors))
            self._index.add_items(vectors[len(self) :], np.arange(len(self), len(vectors)))

    def nearest(self, vectors: Array, queries: Array, count: int) -> Array:
        """As `scan`, but approximate. `vectors` are those that the graph was grown from."""
        try:
            rows, _ = self._index.knn_query(queries, min(count, len(self)))
        except RuntimeError:  # Among many equal vectors, it can reach fewer than were asked for.
            return scan(vectors, queries, count)
        return np.asarray(rows, np.int64)

    def save(self, draft: Draft) -> None:
        def write(path: Path) -> None:
            self._index.save_index(os.fsencode(path))
            # hnswlib reports no error when a write fails.
            if path.stat().st_size != self._index.index_file_size():
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(path))

        draft.put_file("graph", write)
