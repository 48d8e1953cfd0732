"""What `duplicates` answers with."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path


@dataclass(frozen=True)
class Group:
    """A file to keep, and the files that repeat it. Each list has one value for each path.

    Attributes:
        paths: The keeper comes first.
        nearness: The share of its thumbnail's detail that agrees with the keeper's.
        identical: Whether it has the keeper's very bytes.
        images: Its id in its index.
        kinds: keep, identical, copy, edit or variant, as judged directly against the keeper.
        hows: A few words on how it differs from the keeper.
        boxes: Where a variant differs most, as in `Verdict`.
        sha256s: The hash of its bytes, which twins share.
        sizes: In bytes.
        widths: In pixels, upright.
        heights: Likewise.
        taken: When it was taken, if that is known.
        why: One sentence on why the keeper won.
    """

    paths: list[Path]
    nearness: list[float]
    identical: list[bool]
    images: list[int]
    kinds: list[str] = field(default_factory=list)
    hows: list[str] = field(default_factory=list)
    boxes: list[tuple[float, float, float, float] | None] = field(default_factory=list)
    sha256s: list[str] = field(default_factory=list)
    sizes: list[int] = field(default_factory=list)
    widths: list[int] = field(default_factory=list)
    heights: list[int] = field(default_factory=list)
    taken: list[datetime | None] = field(default_factory=list)
    why: str = ""

    @property
    def keep(self) -> Path:
        return self.paths[0]


class Groups(list[Group]):
    """Groups, in the order of their keepers' paths.

    Attributes:
        variants_left_out: How many files are variants of a better picture, and were not listed
            with it. It is 0 if variants were asked for.
    """

    def __init__(self, groups: Iterable[Group] = (), variants_left_out: int = 0) -> None:
        super().__init__(groups)
        self.variants_left_out = variants_left_out
