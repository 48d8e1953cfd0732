"""Geometry for a benchmark's queries: done once for each, and in other processes if there are any.

Verification is many small NumPy calls, so threads would mostly wait for Python's lock. It reads
only snapshots, which a process maps at no cost in memory.
"""

from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from nearpix.index.arrays import Array
from nearpix.index.errors import NearpixError
from nearpix.index.snapshot import Snapshot
from nearpix.retrieval.descriptors.mops import Keypoints
from nearpix.retrieval.ingest import workers
from nearpix.retrieval.ingest.workers import Workers
from nearpix.retrieval.matching.inverted_file import InvertedFile
from nearpix.retrieval.search import verified
from nearpix.retrieval.search.examples import Identified
from nearpix.retrieval.search.snapshots import VectorSnapshot

_Matches = tuple[Array, Array]


@dataclass(frozen=True)
class Verifier:
    """A `ranking.Verify` for one query. It remembers, as a query may be ranked in several ways."""

    snapshot: VectorSnapshot
    keypoints: InvertedFile
    query: Identified
    pool: Workers | None = None
    known: dict[tuple[bytes, bytes | None], _Matches] = field(default_factory=dict)

    def __call__(self, nearest: Array, allowed: Array | None) -> _Matches:
        key = nearest.tobytes(), None if allowed is None else allowed.tobytes()
        if key not in self.known:
            self.known[key] = self._matches(nearest, allowed)
        return self.known[key]

    def _matches(self, nearest: Array, allowed: Array | None) -> _Matches:
        ours = verified.keypoints_of(self.query, self.snapshot, self.keypoints)
        row = self.query.example.row
        if self.pool is None:
            return verified.matches_of(ours, row, self.snapshot, self.keypoints, nearest, allowed)
        folders = self.snapshot.arrays.folder, self.keypoints.arrays.folder
        job = self.pool.executor().submit(_in_a_worker, ours, row, folders, nearest, allowed)
        return workers.result(self.pool, job)


def _in_a_worker(
    ours: Keypoints,
    row: int | None,
    folders: tuple[Path, Path],
    nearest: Array,
    allowed: Array | None,
) -> _Matches:
    return verified.matches_of(ours, row, *_opened(*folders), nearest, allowed)


@lru_cache(maxsize=1)
def _opened(vectors: Path, keypoints: Path) -> tuple[VectorSnapshot, InvertedFile]:
    ours, inverted = Snapshot.open(vectors), Snapshot.open(keypoints)
    if ours is None or inverted is None:
        raise NearpixError(f"{keypoints if ours else vectors} was removed while it was in use")
    return VectorSnapshot(ours), InvertedFile(inverted)
