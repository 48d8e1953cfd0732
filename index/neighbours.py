"""The unit vectors nearest to others: by a scan, or through an HNSW graph."""

import json
from typing import Any

import numpy as np

from nearpix.index.arrays import Array
from nearpix.index.snapshot import Draft, Snapshot

LINKS = 16
BUILD_EFFORT = 100
SEARCH_EFFORT = 96
# Among up to this many vectors, scanning for each one's neighbours is about as quick as a graph.
SCAN_ROWS = 20_000
_SCAN_CELLS = 1 << 23
# Redoing the changes to this share of a graph takes about as long as loading it.
UNSAVED_SHARE = 0.002


def scan(vectors: Array, queries: Array, count: int, allowed: Array | None = None) -> Array:
    """For each query, the rows of its `count` nearest `allowed` vectors, in no order. Exact."""
    step = max(1, _SCAN_CELLS // max(1, len(vectors)))
    starts = range(0, max(1, len(queries)), step)
    return np.concatenate(
        [highest(queries[i : i + step] @ vectors.T, count, allowed) for i in starts]
    )


def highest(scores: Array, count: int, allowed: Array | None = None) -> Array:
    """For each line of `scores`, the places of its `count` highest `allowed` ones, in no order."""
    if allowed is not None:
        count, scores = (
            min(count, int(np.count_nonzero(allowed))),
            np.where(allowed, scores, -np.inf),
        )
    if not (count := min(count, scores.shape[1])):
        return np.empty((len(scores), 0), np.int64)
    return np.argpartition(scores, -count, axis=1)[:, -count:].copy()


def rows_by_id(ids: Array) -> Array:
    """The inverse of `ids`: for each id up to the highest, its row, or −1."""
    rows = np.full(ids.max(initial=0) + 1, -1, np.int32)
    rows[ids] = np.arange(len(ids))
    return rows


class Graph:
    """An hnswlib index over `vectors`. Its labels are their `ids`, which outlast row numbers.

    It is saved as its pickled state, in a snapshot's checked arrays. hnswlib's own file reports no
    failed write, crashes when it is damaged, and on Windows needs a path in ASCII.

    A few changes do not merit writing it all again. Their ids are saved, and loading redoes them.
    """

    def __init__(self, vectors: Array, ids: Array, saved: Snapshot | None = None) -> None:
        """Start from the graph in `saved`, or else from an empty one, and `add` what it lacks."""
        import hnswlib

        self._vectors, self._ids, self._rows = vectors, ids, rows_by_id(ids)
        self._is_saved = saved is not None
        self._added: set[int] = set()
        self._removed: set[int] = set()
        if saved is None:
            self._index = hnswlib.Index("ip", vectors.shape[1])
            self._index.init_index(1, M=LINKS, ef_construction=BUILD_EFFORT)
        else:
            state = json.loads(saved["graph"].tobytes())
            arrays = {key: saved[f"graph-{key}"] for key in state.pop("arrays")}
            self._index = hnswlib.Index(state | arrays)
            self._index.set_num_threads(hnswlib.Index("ip", 1).num_threads)  # This machine's.
            if "graph-added" in saved.entries:
                self._redo(saved["graph-added"], saved["graph-removed"])
        self._index.set_ef(SEARCH_EFFORT)

    def add(self, start: int = 0) -> None:
        """Take in the vectors from row `start` on."""
        self._insert(slice(start, None))
        if self._is_saved:
            self._added.update(self._ids[start:].tolist())

    def remove(self, ids: Array) -> None:
        """Drop these ids of the saved graph, which its own no longer include."""
        for label in ids.tolist():
            if label in self._added:
                self._added.remove(label)
            else:
                self._index.mark_deleted(label)
                self._removed.add(label)

    def tune_for_queries(self) -> None:
        """A query may lie far from every image, and then takes a wider search than they do."""
        self._index.set_ef(max(SEARCH_EFFORT, len(self._ids) // 400))

    def nearest(self, queries: Array, count: int) -> Array:
        """As `scan`, but approximate, and the nearest first."""
        try:
            labels, _ = self._index.knn_query(queries, min(count, len(self._ids)))
        except RuntimeError:  # Among many equal vectors, it can reach fewer than were asked for.
            return scan(self._vectors, queries, count)
        return np.asarray(self._rows[labels], np.int64)

    def save(self, draft: Draft) -> None:
        """Into a draft that is based on the `saved` snapshot, if there was one."""
        unsaved = {"graph-added": self._added, "graph-removed": self._removed}
        if self._is_saved and sum(map(len, unsaved.values())) <= UNSAVED_SHARE * len(self._ids):
            for name, ids in unsaved.items():
                draft.put(name, np.array(sorted(ids), np.int64))
            return
        for name in unsaved:
            draft.remove(name)
        state: dict[str, Any] = self._index.__getstate__()[0]
        arrays = [key for key, value in state.items() if isinstance(value, np.ndarray)]
        for key in arrays:
            draft.put(f"graph-{key}", state.pop(key))
        text = json.dumps(state | {"arrays": arrays})
        draft.put("graph", np.frombuffer(text.encode(), np.uint8))

    def _redo(self, added: Array, removed: Array) -> None:
        """An id in both was removed, and has come back."""
        self.remove(removed)
        self._added.update(added.tolist())
        # With one thread, every process that loads it gets the same graph.
        self._insert(np.flatnonzero(np.isin(self._ids, added)), threads=1)

    def _insert(self, rows: slice | Array, threads: int = -1) -> None:
        if len(ids := self._ids[rows]):
            self._index.resize_index(self._index.get_current_count() + len(ids))
            self._index.add_items(self._vectors[rows], ids, threads)
