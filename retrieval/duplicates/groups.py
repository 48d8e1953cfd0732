"""Disjoint groups of copies, each around the best version of its picture."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from nearpix.index import neighbours
from nearpix.index.arrays import Array
from nearpix.index.neighbours import Graph
from nearpix.retrieval.duplicates.group import Group as Group
from nearpix.retrieval.duplicates.group import Groups as Groups
from nearpix.retrieval.matching import copies, views
from nearpix.retrieval.matching.inverted_file import InvertedFile
from nearpix.retrieval.matching.views import View
from nearpix.retrieval.search.stored import StoredImages

DOUBTFUL_BITS = 2  # A copy's keypoints are nearly its original's.
LEAST_VOTES = 1.5
MOST_CANDIDATES = 24
# Images with too little detail for keypoints are found by their gists instead.
MOST_BY_GIST = 8
LEAST_GIST_COSINE = 0.97


Side = tuple[StoredImages, InvertedFile]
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
) -> Groups:
    """With two sides, a group has its keeper on the first, and copies of it from the second."""
    finder, least = _Finder(sides), max(copies.THRESHOLD if threshold is None else threshold, 1e-6)
    contents, facts = finder.contents, [images.catalogue.file_facts() for images, _ in sides]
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
                "identical" if contents[member].key == contents[keeper].key else "copy",
                "",
                None,
                *facts[contents[member].side][path][1:],
                None,
            )
            for member, nearness in members.items()
            for path in sorted(
                contents[member].paths, key=lambda p: (os.path.islink(p), len(p), p)
            )[: 1 if len(sides) > 1 and member == keeper else None]
            if len(sides) == 1 or member == keeper or contents[member].side
        ]
        if len(files) > 1:
            columns: list[Any] = [*map(list, zip(*files, strict=True)), "It has the most pixels."]
            columns[4][0] = "keep"
            groups.append(Group(*columns))
    return Groups(sorted(groups, key=lambda group: bytes(group.keep)))


class _Finder:
    def __init__(self, sides: Sequence[Side]) -> None:
        self.sides = sides
        found = _contents([images for images, _ in sides])
        # The best version has the most pixels, and then the most bytes.
        self.contents = sorted(found, key=lambda c: (c.side, -c.pixels, -c.size, c.key))
        self._keepers = {c.image: i for i, c in enumerate(self.contents) if c.side == 0}
        self._with_parts = [images.contents_with_parts() for images, _ in sides]
        self._view = lru_cache(maxsize=256)(lambda one: next(self._views([one])))

    def likeness(self, keeper: int, other: int) -> float:
        if self.contents[keeper].key == self.contents[other].key:
            return 1.0
        # Two videos or documents that share a frame or a page may differ in all the rest.
        pair = self.contents[keeper], self.contents[other]
        if any(content.image in self._with_parts[content.side] for content in pair):
            return 0.0
        return copies.likeness(self._view(keeper), self._view(other))

    def candidates(self, asking: list[int]) -> Iterator[tuple[int, set[int]]]:
        """For each of these contents, those of the first side that it may be a copy of."""
        first, keypoint_file = list(self._keepers.values()), self.sides[0][1]
        if not first:
            return
        by_key = {self.contents[i].key: i for i in first}
        gists = np.array([copies.gist(view.grey) for view in self._views(first)])
        places = {one: place for place, one in enumerate(first)}
        nearest: Callable[[Array, int], Array] = partial(neighbours.scan, gists)
        if len(first) > neighbours.SCAN_ROWS:
            (graph := Graph(gists, np.arange(len(gists)))).add()
            nearest = graph.nearest
        for one, view in zip(asking, self._views(asking), strict=True):
            others = {by_key.get(self.contents[one].key)}
            for keypoints in (view.keypoints, view.keypoints.mirrored()):
                images, _ = keypoint_file.vote(keypoints, DOUBTFUL_BITS, LEAST_VOTES)
                others |= set(map(self._keepers.get, images[:MOST_CANDIDATES].tolist()))
            gist = gists[places[one]] if one in places else copies.gist(view.grey)
            others |= {
                first[i]
                for i in nearest(gist[None], MOST_BY_GIST)[0]
                if gists[i] @ gist > LEAST_GIST_COSINE
            }
            yield one, {other for other in others if other is not None}

    def _views(self, contents: list[int]) -> Iterator[View]:
        """Contents of one side, a few at a time."""
        for start in range(0, len(contents), 256):
            some = [self.contents[i] for i in contents[start : start + 256]]
            yield from views.stored(
                self.sides[some[0].side][0].catalogue, np.array([c.image for c in some])
            )


def _contents(sides: list[StoredImages]) -> Iterator[_Content]:
    """Where two sides overlap, a file belongs to the one with fewer files: the inner folder."""
    claimed: set[bytes] = set()
    for side in sorted(range(len(sides)), key=lambda side: len(sides[side].paths)):
        found: dict[int, _Content] = {}
        for path, (image, sha256, size, width, height) in (
            sides[side].catalogue.file_facts().items()
        ):
            if path not in claimed:
                claimed.add(path)
                content = _Content(side, image, int(sha256, 16), width * height, size, [])
                found.setdefault(image, content).paths.append(path)
        yield from found.values()
