"""The rows of a snapshot that lie nearest to a vector, by the cheaper of a scan and the graph."""

import threading

import numpy as np

from nearpix.index import neighbours
from nearpix.index.arrays import Array, chunks
from nearpix.index.neighbours import Graph
from nearpix.retrieval.search.snapshots import VectorSnapshot

# Loading the graph costs about as much as this many scans, so a lone query never does it.
SCANS_BEFORE_GRAPH = 24
# The graph wins only where it is asked for less than this share of the rows.
GRAPH_SHARE = 0.005
# Under a filter, the graph is asked for this much more than should leave enough.
_FILTER_MARGIN = 1.2
# Under this share of the rows, fetching just those is quicker than scanning all.
GATHER_SHARE = 0.25


class Candidates:
    def __init__(self, snapshot: VectorSnapshot) -> None:
        self._snapshot = snapshot
        self._graph: Graph | None = None
        self._loading = threading.Lock()
        self._scans = 0

    def nearest(
        self, vector: Array, count: int, allowed: Array | None, use_graph: bool | None
    ) -> Array:
        """`count` of the `allowed` rows, or all of them if they are fewer, in rising order."""
        total = len(self._snapshot)
        available = total if allowed is None else np.count_nonzero(allowed)
        if count >= available:
            return np.arange(total) if allowed is None else np.flatnonzero(allowed)
        asked = count if allowed is None else int(_FILTER_MARGIN * count * total / available)
        if use_graph is None and asked < GRAPH_SHARE * total:
            self._scans += 1
            use_graph = self._scans > SCANS_BEFORE_GRAPH
        if use_graph:
            rows = self._loaded().nearest(vector[None], asked)[0]
            rows = rows if allowed is None else rows[allowed[rows]]
            if len(rows) >= count:
                return np.sort(rows[:count])
        if allowed is not None and available < GATHER_SHARE * total:
            rows = np.flatnonzero(allowed)
            cosines = [self._snapshot.vectors(some) @ vector for some in chunks(rows)]
            return np.sort(rows[neighbours.highest(np.concatenate(cosines)[None], count)[0]])
        return np.sort(neighbours.scan(self._snapshot.vectors(), vector[None], count, allowed)[0])

    def _loaded(self) -> Graph:
        with self._loading:
            if self._graph is None:
                snapshot = self._snapshot
                self._graph = Graph(snapshot.vectors(), snapshot.ids, snapshot.arrays)
                self._graph.tune_for_queries()
            return self._graph
