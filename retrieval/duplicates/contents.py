"""The distinct images that `duplicates` compares, and the files that hold each."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nearpix.index.catalogue import Catalogue
from nearpix.index.records import FileDetails
from nearpix.retrieval.matching import copies
from nearpix.retrieval.matching.copies import Look
from nearpix.retrieval.sources.companions import comparable
from nearpix.retrieval.sources.formats import RAW_SUFFIXES

_READ_AHEAD, _MOST_LOOKS = 256, 1024


@dataclass(eq=False)
class Content:
    """One run of bytes in one index, its `side`. Its `key` is the start of its hash."""

    side: int
    key: int
    files: list[FileDetails]

    @property
    def first(self) -> FileDetails:
        """Any of its files, for the facts that they share."""
        return self.files[0]

    @property
    def bulk(self) -> tuple[int, int]:
        """Its pixels and its bytes."""
        return self.first.width * self.first.height, self.first.size

    @cached_property
    def shots(self) -> set[tuple[bytes, str, bool]]:
        """The folder and the stem of each file, and whether it is a RAW."""
        found = set()
        for folder, name in (os.path.split(file.path) for file in self.files):
            stem, suffix = os.path.splitext(comparable(os.fsdecode(name)))
            found.add((folder, stem, suffix in RAW_SUFFIXES))
        return found


def are_one_shot(a: Content, b: Content) -> bool:
    """Whether they are a RAW and its camera's JPEG, which lie side by side under one stem."""
    return any((folder, stem, not is_raw) in b.shots for folder, stem, is_raw in a.shots)


def is_on_disk(file: FileDetails) -> bool:
    """Whether it is there, with the size and the time that the catalogue has."""
    try:
        status = os.stat(file.path)
    except OSError:
        return False
    return (status.st_size, status.st_mtime_ns) == (file.size, file.mtime_ns)


def listed(sides: Sequence[Sequence[FileDetails]]) -> list[Content]:
    """Where two sides overlap, a file belongs to the one with fewer files: the inner folder."""
    claimed = set[bytes]()
    found: dict[tuple[int, int], Content] = {}
    for side in sorted(range(len(sides)), key=lambda side: len(sides[side])):
        for file in sides[side]:
            if file.path not in claimed:
                claimed.add(file.path)
                content = Content(side, int(file.sha256[:16], 16), [])
                found.setdefault((side, file.image), content).files.append(file)
    return list(found.values())


class Looks:
    """Thumbnails and keypoints. A visit to a catalogue is slow, so each one reads ahead."""

    def __init__(self, catalogues: Sequence[Catalogue]) -> None:
        self._catalogues = catalogues
        self._held: dict[Content, Look] = {}
        self.expect([])

    def expect(self, contents: Iterable[Content]) -> None:
        """Say which may be asked for next, in order."""
        self._coming = list(dict.fromkeys(contents))
        self._places = {content: place for place, content in enumerate(self._coming)}

    def expect_also(self, contents: Sequence[Content]) -> None:
        """The same, for more than can be held, which will be asked for in an order of their own."""
        if len(contents) > _READ_AHEAD:
            self._places |= {one: len(self._coming) + at for at, one in enumerate(contents)}
            self._coming += contents

    def __getitem__(self, content: Content) -> Look:
        if content not in self._held:
            start = self._places.get(content, len(self._coming))
            ahead = (c for c in self._coming[start : start + _READ_AHEAD] if c not in self._held)
            wanted = {content, *ahead}
            for side, catalogue in enumerate(self._catalogues):
                if some := [one for one in wanted if one.side == side]:
                    ids = np.array([one.first.image for one in some])
                    self._held.update(zip(some, copies.stored(catalogue, ids), strict=True))
        look = self._held[content] = self._held.pop(content)
        while len(self._held) > _MOST_LOOKS:
            del self._held[next(iter(self._held))]
        return look
