"""What thumbnails and files say of two contents. Each thing is worked out once, and remembered."""

import math
import os
from contextlib import suppress

from nearpix.retrieval.duplicates import judging, traits
from nearpix.retrieval.duplicates.contents import Content, Looks, is_on_disk
from nearpix.retrieval.duplicates.judging import Examined, Verdict
from nearpix.retrieval.duplicates.memory import Memory, Pair
from nearpix.retrieval.duplicates.traits import Traits
from nearpix.retrieval.matching import copies
from nearpix.retrieval.sources.formats import ImageError

UNREAD = Verdict("variant", "not compared: a file is offline, has changed or cannot be read")
_MOST_DECODED_BYTES, _MOST_DECODED = 400 << 20, 64


def pair_of(a: Content, b: Content) -> Pair:
    """Their keys, the lower first."""
    return (a.key, b.key) if a.key < b.key else (b.key, a.key)


class Evidence:
    """Answers from `memory` if it can, and otherwise from what is on the disk now."""

    def __init__(self, memory: Memory, looks: Looks) -> None:
        self.memory, self.looks = memory, looks
        self._decoded: dict[Content, Examined] = {}
        self._unreadable: set[Content] = set()

    def likeness(self, a: Content, b: Content) -> float:
        """That of their thumbnails."""
        if a.key == b.key:
            return 1.0
        if math.isnan(found := self.memory.likeness.get(pair := pair_of(a, b), math.nan)):
            larger, smaller = sorted((a, b), key=lambda one: (one.bulk, one.key), reverse=True)
            found = copies.likeness(self.looks[larger], self.looks[smaller])
            self.memory.likeness[pair], self.memory.changed = found, True
        return found

    def traits(self, content: Content) -> Traits | None:
        """None if no file of it can be read."""
        if content.key not in self.memory.traits:
            self._examined(content)
        return self.memory.traits.get(content.key)

    def are_other_shots(self, a: Content, b: Content) -> bool:
        """Whether their tags tell them apart, which spares decoding a burst over and over."""
        ours, theirs = self.traits(a), self.traits(b)
        return ours is not None and theirs is not None and traits.are_other_shots(ours, theirs)

    def better(self, a: Content, b: Content) -> tuple[int, str] | None:
        """As `judging.better`, or None if they cannot be compared."""
        pair, order = pair_of(a, b), 1 if a.key < b.key else -1
        if pair not in self.memory.merits:
            if (both := self._both(a, b)) is None:
                return None
            self.memory.merits[pair], self.memory.changed = judging.better(*both[::order]), True
        sign, reason = self.memory.merits[pair]
        return sign * order, reason

    def verdict(self, keeper: Content, other: Content) -> Verdict:
        """What `other` is to `keeper`. Where they cannot be compared, it is a variant."""
        if keeper.key == other.key:
            return Verdict("identical", "")
        if (pair := (keeper.key, other.key)) not in self.memory.verdicts:
            if (both := self._both(keeper, other)) is None:
                return judging.PARTS if keeper.first.parts or other.first.parts else UNREAD
            self.memory.verdicts[pair], self.memory.changed = judging.kind(*both), True
        return self.memory.verdicts[pair]

    def _both(self, a: Content, b: Content) -> list[Examined] | None:
        if a.first.parts or b.first.parts or (ours := self._examined(a)) is None:
            return None
        return None if (theirs := self._examined(b)) is None else [ours, theirs]

    def _examined(self, content: Content) -> Examined | None:
        if content.first.parts or content in self._unreadable:
            return None
        if (found := self._decoded.pop(content, None) or _read(content)) is None:
            self._unreadable.add(content)
            return None
        if content.key not in self.memory.traits:
            self.memory.traits[content.key], self.memory.changed = found.traits, True
        while (
            len(self._decoded) >= _MOST_DECODED
            or sum(one.rgb.nbytes + one.luma.nbytes for one in self._decoded.values())
            > _MOST_DECODED_BYTES
        ):
            del self._decoded[next(iter(self._decoded))]
        self._decoded[content] = found
        return found


def _read(content: Content) -> Examined | None:
    """From a file that is as the catalogue has it, both before and after it is read."""
    for file in filter(is_on_disk, content.files):
        with suppress(OSError, ImageError):
            found = judging.examine(os.fsdecode(file.path))
            if is_on_disk(file):
                return found
    return None
