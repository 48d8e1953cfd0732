"""The rows of a snapshot that lie nearest to a vector, by the cheaper of a scan and the graph."""

import threading
from collections.abc import Callable

import numpy as np

from nearpix.index import neighbours
from nearpix.index.arrays import Array
from nearpix.index.neighbours import Graph
from nearpix.index.snapshot import Snapshot

# Loading the graph costs about as much as this many scans, so a lone query never does it.
SCANS_BEFORE_GRAPH = 24
# The graph wins only where it is asked for less than this share of the rows.
GRAPH_SHARE = 0.005


class Candidates:
    def __init__(self, snapshot: Snapshot, on_damage: Callable[[], None]) -> None:
        self._snapshot, self._on_damage = snapshot, on_damage
        self._graph: Graph | None = None
        self._loading = threading.Lock()
        self._scans = 0

    def nearest(
        self, vector: Array, count: int, allowed: Array | None, use_graph: bool | None
    ) -> Array:
        """`count` of the allowed rows, or all of them if they are fewer, in rising order."""
        vectors = self._snapshot["vectors"]
        available = len(vectors) if allowed is None else np.count_nonzero(allowed)
        if count >= available:
            return np.arange(len(vectors)) if allowed is None else np.flatnonzero(allowed)
        # Ask the graph for enough that `count` should be left after the filter.
        asked = count if allowed is None else int(1.2 * count * len(vectors) / available)
        if use_graph is None and asked < GRAPH_SHARE * len(vectors):
            self._scans += 1
            use_graph = self._scans > SCANS_BEFORE_GRAPH
        if use_graph:
            rows = self._loaded().nearest(vectors, vector[None], asked)[0]
            rows = rows if allowed is None else rows[allowed[rows]]
            if len(rows) >= count:
                return np.sort(rows[:count])
        return np.sort(neighbours.scan(vectors, vector[None], count, allowed)[0])

    def _loaded(self) -> Graph:
        with self._loading:
            if self._graph is None:
                self._graph = Graph.load(self._snapshot)
            if self._graph is None:
                self._on_damage()
                self._graph = Graph(self._snapshot["vectors"].shape[1])
                self._graph.grow(self._snapshot["vectors"])
            self._graph.tune_for_queries()
            return self._graph
