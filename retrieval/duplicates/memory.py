"""What `duplicates` has worked out, by content, so that the next run does only what is new."""

import json
from collections.abc import Container
from contextlib import suppress
from dataclasses import asdict, astuple, dataclass, field

import numpy as np

from nearpix.index import locks
from nearpix.index.arrays import Array
from nearpix.index.catalogue import Catalogue
from nearpix.index.snapshot import Draft, Snapshot, sweep
from nearpix.retrieval.duplicates import traits
from nearpix.retrieval.duplicates.judging import Verdict
from nearpix.retrieval.duplicates.traits import Traits
from nearpix.retrieval.matching import copies, gists
from nearpix.retrieval.search.caches import DUPLICATES, Caches
from nearpix.retrieval.sources.items import READER_VERSION

VERSION = 2  # Raise it when the layout changes, or the search for candidates does.

Pair = tuple[int, int]


@dataclass
class Memory:
    """Everything is filed by the keys of contents, and holds no path.

    Attributes:
        gists: The bytes of both gists, for each content whose candidates have been sought.
        likeness: For each pair of candidates, the lower key first. NaN is not yet measured.
        traits: Of those whose files have been read.
        merits: What `judging.better` said of a pair, the lower key first.
        verdicts: By keeper and other.
    """

    gists: dict[int, bytes] = field(default_factory=dict)
    likeness: dict[Pair, float] = field(default_factory=dict)
    traits: dict[int, Traits] = field(default_factory=dict)
    merits: dict[Pair, tuple[int, str]] = field(default_factory=dict)
    verdicts: dict[Pair, Verdict] = field(default_factory=dict)
    changed: bool = False

    def keep_only(self, keys: Container[int]) -> None:
        """Drop all else. What may have been linked through a dropped content is sought again."""
        for pair, value in self.likeness.items():
            if value != 0 and not (pair[0] in keys and pair[1] in keys):
                for key in pair:
                    self.changed |= self.gists.pop(key, None) is not None
        for by_key in (self.gists, self.traits):
            for key in [key for key in by_key if key not in keys]:
                del by_key[key]
                self.changed = True
        for by_pair in (self.likeness, self.merits, self.verdicts):
            for pair in [(a, b) for a, b in by_pair if a not in keys or b not in keys]:
                del by_pair[pair]
                self.changed = True


class Store:
    """The place of a `Memory` in an index's search cache. Make it before reading the catalogue."""

    def __init__(self, catalogue: Catalogue) -> None:
        self._catalogue, self._folder = catalogue, Caches(catalogue).folder / DUPLICATES
        header = catalogue.header()
        self._generation = header.generation
        revisions = [header.revisions.get(name) for name in ("thumbnail", "keypoints")]
        versions = [VERSION, copies.VERSION, traits.VERSION, READER_VERSION]
        self._notes = {"versions": versions, "revisions": revisions}

    def load(self) -> Memory:
        """An empty one if none is stored, or it is damaged or of another version."""
        stored = Snapshot.open(self._folder)
        if stored is None or stored.notes != self._notes or not stored.is_intact():
            return Memory()
        judged = json.loads(stored["judged"].tobytes())
        return Memory(
            dict(zip(stored["keys"].tolist(), map(bytes, stored["gists"]), strict=True)),
            dict(
                zip(map(tuple, stored["pairs"].tolist()), stored["likeness"].tolist(), strict=True)
            ),
            {key: Traits(**values) for key, values in judged["traits"]},
            {(a, b): (sign, reason) for a, b, sign, reason in judged["merits"]},
            {
                (a, b): Verdict(kind, how, box and tuple(box), misfit)
                for a, b, kind, how, box, misfit in judged["verdicts"]
            },
        )

    def save(self, memory: Memory) -> None:
        """Replace the stored one in one step, unless the index is read-only or its disk is full."""
        if not memory.changed:
            return
        if self._catalogue.header().generation != self._generation:
            # A `forget` may have run meanwhile, and what it erased must not come back.
            memory.keep_only(set(self._catalogue.keys_except(())))
        with suppress(OSError):
            self._folder.parent.mkdir(mode=0o700, exist_ok=True)
            self._folder.mkdir(exist_ok=True)
            with locks.holding(self._folder / "publish.lock"):
                draft = Draft(self._folder, None)
                try:
                    for name, array in _arrays(memory).items():
                        draft.put(name, array)
                    draft.publish(self._notes)
                except OSError:
                    sweep(self._folder, Snapshot.open(self._folder))


def _arrays(memory: Memory) -> dict[str, Array]:
    judged = {
        "traits": [(key, asdict(one)) for key, one in memory.traits.items()],
        "merits": [(*pair, *merit) for pair, merit in memory.merits.items()],
        "verdicts": [(*pair, *astuple(one)) for pair, one in memory.verdicts.items()],
    }
    both_gists = np.frombuffer(b"".join(memory.gists.values()), np.uint8)
    return {
        "keys": np.array(list(memory.gists), np.uint64),
        "gists": both_gists.reshape(-1, 2 * gists.FREQUENCIES**2),
        "pairs": np.array(list(memory.likeness), np.uint64).reshape(-1, 2),
        "likeness": np.array(list(memory.likeness.values()), float),
        "judged": np.frombuffer(json.dumps(judged, separators=(",", ":")).encode(), np.uint8),
    }
