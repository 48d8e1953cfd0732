"""Groups of duplicates: from candidates to families that look alike, and from those to keepers."""

import math
import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from nearpix.index.catalogue import Catalogue
from nearpix.retrieval.duplicates import candidates, keepers
from nearpix.retrieval.duplicates.contents import Content, Looks, are_one_shot, listed
from nearpix.retrieval.duplicates.evidence import Evidence, pair_of
from nearpix.retrieval.duplicates.families import CROWD, Brood, Sorter, by_bulk
from nearpix.retrieval.duplicates.group import Group, Groups
from nearpix.retrieval.duplicates.judging import Verdict
from nearpix.retrieval.duplicates.memory import Memory, Store
from nearpix.retrieval.matching import copies
from nearpix.retrieval.matching.inverted_file import InvertedFile

KINDS = ("identical", "copy", "edit", "variant")
IN_A_CROWD = Verdict("variant", "one of many near-identical pictures")
UNLIKE = Verdict("variant", "like another picture of this group")
_MOST_KEEPERS_TRIED = 3  # For one picture, of the other side's.
# Where each stage begins and ends, as a share of the progress.
_GISTS, _LINKS, _JUDGING = (0.0, 0.1), (0.1, 0.4), (0.4, 1.0)

Side = tuple[Catalogue, InvertedFile]
"""An index, and its inverted file of keypoints."""


def find(
    sides: Sequence[Side],
    threshold: float | None,
    progress: Callable[[int, int], None],
    variants: bool = False,
    prefer: Sequence[str | os.PathLike[str]] = (),
) -> Groups:
    """With two sides, a group has its keeper on the first, and what repeats it from the second."""
    stores = [Store(catalogue) for catalogue, _ in sides]
    least = max(copies.THRESHOLD if threshold is None else threshold, 1e-6)
    if len(sides) == 1:
        finder = _Finder(sides, memory := stores[0].load(), least, prefer, progress)
        try:
            found = finder.within(variants)
        finally:  # An interrupted run keeps what it has learned.
            stores[0].save(memory)
    else:
        # Nothing is saved, as a `forget` in one index could not erase it from the other.
        memory = Memory({key: both for one in stores for key, both in one.load().gists.items()})
        found = _Finder(sides, memory, least, prefer, progress).across()
    found.sort(key=lambda group: bytes(group.keep))
    return found


class _Finder:
    def __init__(
        self,
        sides: Sequence[Side],
        memory: Memory,
        least: float,
        prefer: Sequence[str | os.PathLike[str]],
        progress: Callable[[int, int], None],
    ) -> None:
        self.sides, self.memory, self.least, self.progress = sides, memory, least, progress
        catalogues = [catalogue for catalogue, _ in sides]
        # A running ingest may have added images that the inverted file does not hold yet.
        held = [set(file.arrays["ids"].tolist()) for _, file in sides]
        every = listed([catalogue.file_details() for catalogue in catalogues])
        self.contents = [one for one in every if one.first.image in held[one.side]]
        self.contents.sort(key=lambda one: (one.side, one.first.image))
        self.asking = [content for content in self.contents if content.side == len(sides) - 1]
        self.first = {content.key: content for content in self.contents if content.side == 0}
        self.evidence = Evidence(memory, Looks(catalogues))
        preferred = keepers.preferred(prefer, list(self.first.values()))
        self.keepers = keepers.Keepers(self.evidence, preferred)

    def within(self, variants: bool) -> Groups:
        """The groups of one index."""
        self.memory.keep_only(self.first)
        new = {content for content in self.contents if content.key not in self.memory.gists}
        self._candidates(new)
        families = self._families()
        # Those with a newcomer go together, so that few visits to the catalogue serve them all.
        families.sort(key=lambda family: new.isdisjoint(family))
        self.evidence.looks.expect(content for family in families for content in family)
        sorter, found = Sorter(self.evidence, self.keepers, self.least), Groups()
        alone, done, total = set(self.contents), 0, sum(map(len, families))
        for family in families:
            broods = sorter.broods(family)
            found += self._of_family(broods) if variants else self._of_broods(broods)
            found.variants_left_out += 0 if variants else _variants(broods)
            alone.difference_update(family)
            self._tell(_JUDGING, (done := done + len(family)) / total)
        found += self._of_broods([[content] for content in alone if len(content.files) > 1])
        self._tell(_JUDGING, 1)
        return found

    def across(self) -> Groups:
        """Each content of the second side goes to the keeper that it most nearly repeats."""
        related: dict[Content, list[Content]] = {content: [] for content in self.asking}
        for a, b in self._candidates(set(self.asking)):
            related[b].append(a)
        self.evidence.looks.expect(
            one for b, them in related.items() for one in them and [b, *them]
        )
        members: dict[Content, dict[Content, Verdict]] = defaultdict(dict)
        for done, (content, others) in enumerate(related.items(), 1):
            if keeper := self._keeper_across(content, others):
                members[keeper][content] = self.evidence.verdict(keeper, content)
            self._tell((_LINKS[0], 1), done / len(related))
        return Groups(self._group(keeper, them) for keeper, them in members.items())

    def _keeper_across(self, content: Content, others: list[Content]) -> Content | None:
        def standing(one: Content) -> tuple[int, bool]:
            return self.keepers.standing(self.keepers.files(one)[0])

        twin = self.first.get(content.key)
        if twin and all(standing(twin) >= standing(one) for one in others):
            return twin
        likeness = {
            one: self.evidence.likeness(one, content)
            for one in filter(None, [twin, *others])
            if one is twin or not are_one_shot(one, content)
        }
        alike = [one for one in likeness if likeness[one] >= self.least]
        alike.sort(key=lambda one: (standing(one), one is twin, likeness[one]), reverse=True)
        merits = {}
        for one in filter(None, [*alike[:_MOST_KEEPERS_TRIED], twin]):
            kind = self.evidence.verdict(one, content).kind
            merits[one] = kind != "variant", standing(one), -KINDS.index(kind)
        best = [one for one in merits if merits[one] == max(merits.values())]
        return self.keepers.best(best) if best else None

    def _candidates(self, asking: set[Content]) -> list[tuple[Content, Content]]:
        """Seek those of these contents, and remember them."""
        if not asking:
            return []
        gists = dict(self.memory.gists)
        for side, (catalogue, _) in enumerate(self.sides):
            lacking = [one for one in self.contents if one.side == side and one.key not in gists]
            gists |= candidates.read_gists(catalogue, lacking, lambda x: self._tell(_GISTS, x))
        mask = np.array([content in asking for content in self.contents])
        found = candidates.pairs(self.contents, gists, [file for _, file in self.sides], mask)
        for a, b in found:
            self.memory.likeness.setdefault(pair_of(a, b), math.nan)
        # Only now, as a gist in the memory says that its candidates are there too.
        self.memory.gists, self.memory.changed = gists, True
        return found

    def _families(self) -> list[list[Content]]:
        """The sets that links join. A candidate is tested only if it would join two of them."""
        sets, untested = DisjointSet(), []

        def join(a: Content, b: Content) -> None:
            is_joined = a in sets and b in sets and sets.connected(a, b)
            if not is_joined and self.evidence.likeness(a, b) >= self.least:
                sets.add(a)
                sets.add(b)
                sets.merge(a, b)

        for (ours, theirs), likeness in list(self.memory.likeness.items()):
            if not likeness < self.least and not are_one_shot(
                *(pair := (self.first[ours], self.first[theirs]))
            ):
                untested.append(pair) if math.isnan(likeness) else join(*pair)
        untested = _near_together(untested)
        self.evidence.looks.expect(content for pair in untested for content in pair)
        for done, pair in enumerate(untested, 1):
            join(*pair)
            self._tell(_LINKS, done / len(untested))
        return sorted(map(by_bulk, sets.subsets()), key=lambda family: family[0].key)

    def _of_broods(self, broods: list[Brood]) -> Iterator[Group]:
        for keeper, *others in broods:
            if others or len(keeper.files) > 1:
                yield self._group(
                    keeper, {one: self.evidence.verdict(keeper, one) for one in others}
                )

    def _of_family(self, broods: list[Brood]) -> Iterator[Group]:
        """The whole family under its best, and then each variant that has copies of its own."""
        is_crowd = sum(map(len, broods)) > CROWD
        heads = [brood[0] for brood in broods]
        head = self.keepers.sharpest(heads) if is_crowd else heads[0]
        members = {}
        for brood in broods:
            for content in brood:
                if content is head or are_one_shot(head, content):
                    continue
                if brood[0] is not head and is_crowd:
                    members[content] = IN_A_CROWD
                elif self.evidence.likeness(head, content) < self.least:
                    members[content] = UNLIKE
                else:
                    verdict = self.evidence.verdict(head, content)
                    is_elsewhere = brood[0] is not head and verdict.kind != "variant"
                    members[content] = UNLIKE if is_elsewhere else verdict
        if members or len(head.files) > 1:
            yield self._group(head, members, is_crowd)
        yield from self._of_broods([brood for brood in broods if brood[0] is not head])

    def _group(
        self, keeper: Content, members: dict[Content, Verdict], is_crowd: bool = False
    ) -> Group:
        best, *twins = self.keepers.files(keeper)
        lines = [(keeper, best, Verdict("keep", ""))]
        ordered = sorted(by_bulk(members), key=lambda one: KINDS.index(members[one].kind))
        if len(self.sides) > 1:
            why = "It is on the side that the others are compared against."
        else:
            lines += [(keeper, twin, Verdict("identical", "")) for twin in twins]
            why = self._why(keeper, ordered[0] if ordered else keeper, is_crowd)
        lines += [(one, file, members[one]) for one in ordered for file in self.keepers.files(one)]
        rows = [
            (
                Path(os.fsdecode(file.path)),
                self.evidence.likeness(keeper, content),
                content.key == keeper.key,
                *(file.image, verdict.kind, verdict.how, verdict.box),
                *(file.sha256, file.size, file.width, file.height, file.taken),
            )
            for content, file, verdict in lines
        ]
        columns: list[Any] = [*map(list, zip(*rows, strict=True)), why]
        return Group(*columns)

    def _why(self, keeper: Content, runner_up: Content, is_crowd: bool) -> str:
        if is_crowd:
            return "It is the best placed and the sharpest of many near-identical pictures."
        return self.keepers.why(keeper, runner_up)

    def _tell(self, stage: tuple[float, float], share: float) -> None:
        done = stage[0] + share * (stage[1] - stage[0])
        self.progress(round(done * len(self.asking)), len(self.asking))


def _variants(broods: list[Brood]) -> int:
    """How many files of a family lie outside its first brood, less that one's RAW or JPEG."""
    head = broods[0][0]
    others = (content for brood in broods[1:] for content in brood)
    return sum(len(content.files) for content in others if not are_one_shot(head, content))


def _near_together(pairs: list[tuple[Content, Content]]) -> list[tuple[Content, Content]]:
    """In a breadth-first order, so that a thumbnail is seldom read and decoded twice."""
    around: dict[Content, list[tuple[Content, Content]]] = defaultdict(list)
    for pair in pairs:
        for content in pair:
            around[content].append(pair)
    found: dict[tuple[Content, Content], None] = {}
    for start in list(around):
        waiting = [start]
        for content in waiting:
            for pair in around.pop(content, ()):
                found[pair] = None
                waiting += pair
    return list(found)
