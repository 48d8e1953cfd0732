"""Disjoint groups of copies, each around the best version of its picture."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np

from nearpix.index import neighbours
from nearpix.index.neighbours import Graph
from nearpix.index.snapshot import Snapshot
from nearpix.retrieval.matching import copies, inverted_file, views
from nearpix.retrieval.matching.views import View
from nearpix.retrieval.search import fitting
from nearpix.retrieval.search.search import Search

DOUBTFUL_BITS = 2  # A copy's keypoints are nearly its original's.
LEAST_VOTES = 1.5
MOST_CANDIDATES = 24


@dataclass(frozen=True)
class Group:
    """Every path is a copy of `keep`, which comes first. The other lists follow `paths`."""

    paths: list[Path]
    nearness: list[float]
    identical: list[bool]
    images: list[int]

    @property
    def keep(self) -> Path:
        return self.paths[0]

    def role(self, place: int) -> str:
        return ("identical" if self.identical[place] else "copy") if place else "keep"


Side = tuple[Search, Snapshot]
"""An index, and its inverted file of keypoints."""


@dataclass
class _Content:
    """One distinct image on one side, and the files that hold it."""

    side: int
    image: int
    key: int
    pixels: int
    size: int
    paths: list[bytes]


def find(
    sides: Sequence[Side], threshold: float | None, progress: Callable[[int, int], None]
) -> list[Group]:
    """With two sides, a group has its keeper on the first, and copies of it from the second."""
    finder, least = _Finder(sides), max(copies.THRESHOLD if threshold is None else threshold, 1e-6)
    contents = finder.contents
    linked: dict[int, set[int]] = defaultdict(set)
    asking = [i for i, content in enumerate(contents) if content.side == len(sides) - 1]
    for done, (one, others) in enumerate(finder.candidates(asking), 1):
        for other in others - {one}:
            linked[one].add(other)
            linked[other].add(one)
        progress(done, len(asking))

    groups, taken = [], set[int]()
    for keeper in (i for i, content in enumerate(contents) if content.side == 0 and i not in taken):
        members, tried, waiting = {keeper: 1.0}, {keeper}, [keeper]
        # A copy's own candidates are tried too, but always against the keeper: chains do not grow.
        while waiting:
            for other in sorted(linked[waiting.pop()] - tried - taken):
                tried.add(other)
                if (nearness := finder.likeness(keeper, other)) >= least:
                    members[other] = nearness
                    waiting.append(other)
        taken |= members.keys()
        files = [
            (
                Path(os.fsdecode(path)),
                nearness,
                contents[member].key == contents[keeper].key,
                contents[member].image,
            )
            for member, nearness in members.items()
            for path in sorted(
                contents[member].paths, key=lambda p: (os.path.islink(p), len(p), p)
            )[: 1 if len(sides) > 1 and member == keeper else None]
            if len(sides) == 1 or member == keeper or contents[member].side
        ]
        if len(files) > 1:
            groups.append(Group(*map(list, zip(*files, strict=True))))
    return sorted(groups, key=lambda group: bytes(group.keep))


class _Finder:
    def __init__(self, sides: Sequence[Side]) -> None:
        self.sides = sides
        found = _contents([search for search, _ in sides])
        # The best version has the most pixels, and then the most bytes.
        self.contents = sorted(found, key=lambda c: (c.side, -c.pixels, -c.size, c.key))
        self._keepers = {c.image: i for i, c in enumerate(self.contents) if c.side == 0}
        self._view = lru_cache(maxsize=256)(lambda one: next(self._views([one])))

    def likeness(self, keeper: int, other: int) -> float:
        if self.contents[keeper].key == self.contents[other].key:
            return 1.0
        return copies.likeness(self._view(keeper), self._view(other))

    def candidates(self, asking: list[int]) -> Iterator[tuple[int, set[int]]]:
        """For each of these contents, those of the first side that it may be a copy of."""
        first, filed = list(self._keepers.values()), self.sides[0][1]
        if not first:
            return
        by_key = {self.contents[i].key: i for i in first}
        gists = np.array([copies.gist(view.grey) for view in self._views(first)])
        places, nearest = {one: place for place, one in enumerate(first)}, neighbours.scan
        if len(first) > fitting.EXACT_LINKS_ROWS:
            (graph := Graph(gists.shape[1])).grow(gists)
            nearest = graph.nearest  # type: ignore[assignment]
        for one, view in zip(asking, self._views(asking), strict=True):
            others = {by_key.get(self.contents[one].key)}
            for keypoints in (view.keypoints, view.keypoints.mirrored()):
                rows, _ = inverted_file.vote(filed, keypoints, DOUBTFUL_BITS, LEAST_VOTES)
                images = filed["ids"][rows[:MOST_CANDIDATES]]
                others |= set(map(self._keepers.get, images.tolist()))
            gist = gists[places[one]] if one in places else copies.gist(view.grey)
            others |= {first[i] for i in nearest(gists, gist[None], 8)[0] if gists[i] @ gist > 0.97}
            yield one, {other for other in others if other is not None}

    def _views(self, contents: list[int]) -> Iterator[View]:
        """Contents of one side, a few at a time."""
        for start in range(0, len(contents), 256):
            some = [self.contents[i] for i in contents[start : start + 256]]
            yield from views.stored(
                self.sides[some[0].side][0].catalogue, np.array([c.image for c in some])
            )


def _contents(searches: list[Search]) -> Iterator[_Content]:
    """Where two sides overlap, a file belongs to the one with fewer files: the inner folder."""
    query = """SELECT id, any_value(sha256), any_value(width::BIGINT * height), any_value(size),
               list(path) FROM files JOIN images ON image = id WHERE NOT missing GROUP BY id"""
    claimed: set[bytes] = set()
    for side in sorted(range(len(searches)), key=lambda side: len(searches[side].paths)):
        for image, sha256, pixels, size, paths in searches[side].catalogue.select(query):
            if own := [path for path in paths if path not in claimed]:
                claimed.update(own)
                yield _Content(side, image, int(sha256, 16), pixels, size, own)
