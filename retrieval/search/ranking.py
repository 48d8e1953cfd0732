"""What a search is asked, and what it answers."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import overload

from nearpix.index.arrays import Array
from nearpix.index.errors import UsageError
from nearpix.index.paths import PathTable


@dataclass(frozen=True, kw_only=True)
class Options:
    """The keywords of `Archive.query`; `docs/library.md` explains each."""

    top: int = 10
    measure: str | None = None
    probes: str | None = None
    threshold: float | None = None
    epsilon: float | None = None
    exact: bool = False
    context: bool | None = None
    include_self: bool = True
    under: str | os.PathLike[str] | None = None
    label: str | None = None
    fold: bool = False
    candidates: int | None = None
    use_graph: bool | None = None

    def __post_init__(self) -> None:
        for name, count in (("top", self.top), ("candidates", self.candidates)):
            if count is not None and count < 1:
                raise UsageError(f"{name} must be 1 or more, not {count}")
        if self.threshold is not None and not 0 <= self.threshold <= 1:
            raise UsageError(f"a threshold is a nearness from 0 to 1, not {self.threshold}")


@dataclass(frozen=True)
class Result:
    """`nearness` depends on the two images alone. `score` set the order. `image` is its id."""

    path: Path
    nearness: float
    score: float
    image: int
    copies: tuple[Path, ...] = field(default=(), kw_only=True)
    """The other results that were folded into this one."""


@dataclass(frozen=True, eq=False, repr=False)
class Ranking(Sequence[Result]):
    """Results, best first. The arrays give the same without making an object for each."""

    paths: PathTable
    files: Array
    nearness: Array
    scores: Array
    images: Array
    copies: Sequence[tuple[Path, ...]] = ()

    def __len__(self) -> int:
        return len(self.files)

    @overload
    def __getitem__(self, at: int) -> Result: ...
    @overload
    def __getitem__(self, at: slice) -> list[Result]: ...
    def __getitem__(self, at: int | slice) -> Result | list[Result]:
        if isinstance(at, slice):
            return [self[place] for place in range(len(self))[at]]
        return Result(
            self.paths.path(self.files[at]),
            float(self.nearness[at]),
            float(self.scores[at]),
            int(self.images[at]),
            copies=self.copies[at] if self.copies else (),
        )

    def __iter__(self) -> Iterator[Result]:
        return (self[place] for place in range(len(self)))

    def __repr__(self) -> str:
        return f"Ranking({self[:]})"
