"""Families of pictures that look alike, and within each, who is a copy or an edit of whom."""

import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

import cv2
import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from nearpix.index.arrays import Array
from nearpix.retrieval.duplicates import candidates
from nearpix.retrieval.duplicates.contents import Content, Looks, are_one_shot
from nearpix.retrieval.duplicates.evidence import Evidence
from nearpix.retrieval.duplicates.keepers import Keepers
from nearpix.retrieval.matching import gists
from nearpix.retrieval.vectors import unit

CROWD = 64  # A larger family, such as a time-lapse, is judged only where thumbnails suggest it.
ROUNDS = 2  # In a smaller one, this many of the best are judged against all the others.
_MOST_ROUNDS, _SAMPLE = 8, 6
PATIENCE = 48  # Suspects are given up after this many in a row have proved to be variants.
_FEW = 6  # Among so many, every pair is a suspect.
# Otherwise each suspects its nearest, and more of them where the files differ in shape or bytes.
_NEAREST, _NEAREST_IF_UNLIKE = 3, 8
_CLAIMANTS = 3  # The keepers of so many of the largest broods may take files from the others.
_USUAL_MISFIT, _LIKE_MISFIT = 0.6, 0.2  # A misfit under the first says nothing against a keeper.
_LIKE_BYTES = 0.08
_SKETCH_SIDE, _TURN_MARGIN = 32, 0.1

Brood = list[Content]
"""A keeper, and then its copies and edits, if it has any."""
Suspects = list[tuple[Content, Content]]


def by_bulk(contents: Iterable[Content]) -> list[Content]:
    """The largest first."""
    return sorted(contents, key=lambda content: (content.bulk, content.key), reverse=True)


class Sorter:
    """Splits families, with a number of judgings that grows as they do.

    Two contents are judged only if their thumbnails have the `least` likeness.
    """

    def __init__(self, evidence: Evidence, keepers: Keepers, least: float) -> None:
        self._evidence, self._keepers, self._least = evidence, keepers, least

    def broods(self, family: Sequence[Content]) -> list[Brood]:
        """Every content is in one. Except in a crowd, the best still picture comes first."""
        # A video or a document may differ in all but the one picture that was compared.
        alone = [[content] for content in family if content.first.parts]
        stills = [content for content in family if not content.first.parts]
        found, rest = self._rounds(stills, ROUNDS if len(family) <= CROWD else 0)
        while len(rest) > CROWD and self._are_mostly_copies(rest):
            some, left = self._rounds(rest, 1)
            found, rest, is_slow = found + some, left, 4 * len(left) > 3 * len(rest)
            if is_slow:
                break
        sets = DisjointSet(rest)
        for suspects in _suspects(rest, self._evidence.looks):
            self._join(sets, suspects)
        # A chain of copies proves nothing, so each set is judged again, against its own best.
        for one in sorted(map(by_bulk, sets.subsets()), key=lambda one: one[0].key):
            some, left = self._rounds(one, ROUNDS if len(one) > CROWD else _MOST_ROUNDS)
            found += [*some, *([content] for content in left)]
        return (self._refiled(found) if len(family) <= CROWD else found) + alone

    def _refiled(self, broods: list[Brood]) -> list[Brood]:
        """A crop or a thumbnail may fit several keepers, as it lacks the spot where they differ.

        Of those that it fits best, it goes to the one that most files repeat.
        """
        if len(broods) == 1 or all(len(brood) == 1 for brood in broods):
            return broods
        fits = {one: [keeper] for keeper, *others in broods for one in others}
        keepers = [brood[0] for brood in broods]
        claimants = [brood[0] for brood in sorted(broods, key=len, reverse=True)[:_CLAIMANTS]]
        for claimant, one in itertools.product(claimants, list(fits)):
            if claimant not in fits[one] and self._takes(claimant, one):
                fits[one].append(claimant)
        claims = Counter(itertools.chain(*fits.values()))
        found = {keeper: [keeper] for keeper in keepers}
        for one, fitting in fits.items():
            misfits = {keeper: self._evidence.verdict(keeper, one).misfit for keeper in fitting}
            most = max(_USUAL_MISFIT, _LIKE_MISFIT + min(misfits.values()))
            near = (keeper for keeper in keepers if misfits.get(keeper, math.inf) <= most)
            found[max(near, key=claims.__getitem__)].append(one)
        for one in keepers:  # A keeper with nothing to keep may be a copy itself.
            takers = (k for k in claimants if k is not one and k in found and self._takes(k, one))
            if len(found[one]) == 1 and (taker := next(takers, None)):
                found[taker] += found.pop(one)
        return list(found.values())

    def _takes(self, keeper: Content, other: Content) -> bool:
        return (
            self._may_repeat(keeper, other)
            and self._repeats(keeper, other)
            and self._keepers.contest(keeper, other)[0] > 0
        )

    def _are_mostly_copies(self, crowd: list[Content]) -> bool:
        """Whether half of a sample repeat the first. Then one round spares pairing them all."""
        sample = crowd[1 :: len(crowd) // _SAMPLE][:_SAMPLE]
        first = crowd[0]
        repeats = (
            self._may_repeat(first, one) and self._either_repeats(first, one) for one in sample
        )
        return 2 * sum(repeats) >= _SAMPLE

    def _join(self, sets: DisjointSet, suspects: Suspects) -> None:
        """Merge the sets of those that prove to be copies or edits, until patience runs out."""
        failures = 0
        for a, b in suspects:
            if sets.connected(a, b) or not self._may_repeat(a, b):
                continue
            if self._either_repeats(a, b):
                sets.merge(a, b)
                failures = 0
            elif (failures := failures + 1) == PATIENCE:
                return

    def _rounds(self, contents: list[Content], most: int) -> tuple[list[Brood], list[Content]]:
        """The broods of the best, then of the best of the rest, and so on, and who is left."""
        found: list[Brood] = []
        while contents and len(found) < most:
            self._evidence.looks.expect_also(contents)
            keeper = contents[0]
            for other in contents[1:]:
                is_rival = len(contents) <= CROWD or self._keepers.may_beat(other, keeper)
                if is_rival and self._keepers.contest(keeper, other)[0] < 0:
                    keeper = other
                elif self._may_repeat(keeper, other):
                    self._repeats(keeper, other)  # For below, while both are decoded and aligned.
            brood = self._brood(keeper, contents)
            # Merits run in circles among variants, so the keeper meets its own brood again.
            for choose in (self._keepers.best, self._keepers.most_repeated):
                if len(contents) <= CROWD and (best := choose(brood)) is not brood[0]:
                    brood = self._brood(best, contents)
            found.append(brood)
            taken = set(brood)
            contents = [one for one in contents if one not in taken]
        return found, contents

    def _brood(self, keeper: Content, contents: list[Content]) -> Brood:
        others = (one for one in contents if one is not keeper and self._may_repeat(keeper, one))
        return [keeper, *(one for one in others if self._repeats(keeper, one))]

    def _may_repeat(self, a: Content, b: Content) -> bool:
        return not are_one_shot(a, b) and self._evidence.likeness(a, b) >= self._least

    def _either_repeats(self, a: Content, b: Content) -> bool:
        if self._evidence.are_other_shots(a, b):
            return False
        return self._repeats(*(a, b)[:: self._keepers.contest(a, b)[0]])

    def _repeats(self, keeper: Content, other: Content) -> bool:
        return (
            not self._evidence.are_other_shots(keeper, other)
            and self._evidence.verdict(keeper, other).kind != "variant"
        )


def _suspects(contents: list[Content], looks: Looks) -> list[Suspects]:
    """Pairs that may be copies: those whose files are unlike, and then those whose files are alike.

    A resized, turned or recompressed frame stands out by that. Any other copy does by being much
    nearer to its original than to the rest, so such pairs come first.
    """
    if len(contents) <= _FEW:
        return [list(itertools.combinations(contents, 2))]
    looks.expect_also(contents)
    sketches, turns = _sketches(contents, looks)
    near: dict[int, dict[int, float]] = defaultdict(dict)
    for asked, found in candidates.nearest(sketches, sketches, _NEAREST_IF_UNLIKE + 1):
        for a, others in zip(asked.tolist(), found, strict=True):
            distances = np.linalg.norm(sketches[others] - sketches[a], axis=1)
            near[a].update(zip(others.tolist(), distances.tolist(), strict=True))
    unlike, alike = [], []
    for a, distance in near.items():
        nearest = sorted(distance.keys() - {a}, key=distance.__getitem__)[:_NEAREST_IF_UNLIKE]
        for rank, b in enumerate(nearest):
            ratio = distance[b] / (distance[nearest[-1]] + 1e-6)
            if turns[a] != turns[b] or _are_unlike_files(contents[a], contents[b]):
                unlike.append((rank + ratio, min(a, b), max(a, b)))
            elif rank < _NEAREST:
                alike.append((ratio, min(a, b), max(a, b)))
    return [
        list(dict.fromkeys((contents[a], contents[b]) for _, a, b in sorted(ranked)))
        for ranked in (unlike, alike)
    ]


def _are_unlike_files(a: Content, b: Content) -> bool:
    ours, theirs = a.first, b.first
    is_reshaped = (ours.width, ours.height) != (theirs.width, theirs.height)
    return is_reshaped or abs(ours.size - theirs.size) > _LIKE_BYTES * max(ours.size, theirs.size)


def _sketches(contents: list[Content], looks: Looks) -> tuple[Array, list[int]]:
    """Unit vectors of how each small picture departs from their mean, and the turn it took."""
    model, found = gists.gist(looks[contents[0]].grey), []
    turns = []
    for content in contents:
        grey = looks[content].grey.astype(np.float32)
        small = cv2.resize(grey, (_SKETCH_SIDE, _SKETCH_SIDE), interpolation=cv2.INTER_AREA)
        cosines = gists.cosines(gists.gist(small), model)
        # Of a symmetric picture, several orientations fit, and then the first must win.
        turns.append(int(np.argmax(cosines > cosines.max() - _TURN_MARGIN)))
        found.append(gists.oriented(small - small.mean(), turns[-1]).ravel())
    sketches = unit(np.array(found))
    return unit(sketches - sketches.mean(axis=0)), turns
