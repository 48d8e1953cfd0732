"""What a search answers."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, fields, replace
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any, overload

import numpy as np

from nearpix.index.arrays import Array
from nearpix.index.paths import as_text
from nearpix.retrieval.search.gallery import Example
from nearpix.retrieval.search.queries import Options
from nearpix.retrieval.search.snapshots import VectorSnapshot


@dataclass(frozen=True)
class Result:
    """`nearness` depends on the two images alone. `score` set the order. `image` is its id.

    `page`, from 1, or `seconds` says where in its file it lies. None is unknown.
    """

    path: Path
    nearness: float
    score: float
    image: int
    _: KW_ONLY
    width: int = 0
    height: int = 0
    kind: str = "photo"
    taken: datetime | None = None
    camera: str | None = None
    place: str | None = None
    page: int | None = None
    seconds: float | None = None
    copies: tuple[Path, ...] = ()
    """The other results that were folded into this one."""

    @property
    def spot(self) -> str | None:
        """Where in its file it lies, in words."""
        if self.seconds is not None:
            return str(timedelta(seconds=int(self.seconds)))
        return None if self.page is None else f"page {self.page}"


@dataclass(frozen=True, eq=False, repr=False)
class Ranking(Sequence[Result]):
    """Results, best first. The arrays give the same without making an object for each."""

    snapshot: VectorSnapshot
    files: Array
    nearness: Array
    scores: Array
    images: Array
    copies: Sequence[tuple[Path, ...]] = ()
    fits: bool | None = None
    """For a search with `text`, whether any image fits it well."""
    thumbnails: Callable[[Array], list[bytes]] | None = None
    """Gives the JPEG of each of some `images`, if an index stands behind them."""

    def __len__(self) -> int:
        return len(self.files)

    @overload
    def __getitem__(self, at: int) -> Result: ...
    @overload
    def __getitem__(self, at: slice) -> list[Result]: ...
    def __getitem__(self, at: int | slice) -> Result | list[Result]:
        if isinstance(at, slice):
            return [self[place] for place in range(len(self))[at]]
        (row,) = self.snapshot.rows_of(self.images[[at]])
        return Result(
            self.snapshot.paths.path(self.files[at]),
            float(self.nearness[at]),
            float(self.scores[at]),
            int(self.images[at]),
            copies=self.copies[at] if self.copies else (),
            **self.snapshot.facts.of(self.files[at], row),
        )

    def only(self, places: Array | slice) -> "Ranking":
        """Only the results at these places."""
        files, nearness, scores = self.files[places], self.nearness[places], self.scores[places]
        kept = Ranking(self.snapshot, files, nearness, scores, self.images[places])
        return replace(kept, fits=self.fits, thumbnails=self.thumbnails)

    def table(self) -> dict[str, list[Any]]:
        """A column for `rank` and for each field of `Result`, as pandas and Polars take them.

        Paths are text. Bytes in them that are not UTF-8 are escaped, as in an export.
        """
        found = list(self)
        columns = {one.name: [getattr(r, one.name) for r in found] for one in fields(Result)}
        columns["path"] = [as_text(bytes(path)) for path in columns["path"]]
        columns["copies"] = [[as_text(bytes(p)) for p in paths] for paths in columns["copies"]]
        return {"rank": list(range(1, len(found) + 1)), **columns}

    def __iter__(self) -> Iterator[Result]:
        return (self[place] for place in range(len(self)))

    def __repr__(self) -> str:
        return f"Ranking({self[:]})"

    def _repr_html_(self) -> str | None:
        from nearpix.retrieval.search import notebook

        if self.thumbnails is None:
            return None
        shown = self[: notebook.MOST_SHOWN]
        jpegs = self.thumbnails(self.images[: len(shown)])
        tiles = [
            (one.path, ", ".join(filter(None, (f"{rank}. score {one.score:.3f}", one.spot))), jpeg)
            for rank, (one, jpeg) in enumerate(zip(shown, jpegs, strict=True), 1)
        ]
        return notebook.thumbnails(tiles, len(self))


def best(
    snapshot: VectorSnapshot,
    rows: Array,
    nearness: Array,
    scores: Array,
    allowed_files: Array | None,
    options: Options,
    query: Example | None = None,
) -> Ranking:
    """The top files that hold these rows, by falling score. Each comes once, at its best item."""
    own_row, own_file = (query.row, query.file) if query else (None, None)
    files, places = snapshot.paths.files_of(rows)
    passing = nearness[places] >= (options.threshold or 0)
    if allowed_files is not None:
        passing &= allowed_files[files]
    if not options.include_self:
        passing &= files != own_file
    files, places = files[passing], places[passing]
    # Ties go by content hash, since the order of files and rows follows their names.
    ties = snapshot.keys[rows[places]], files != own_file, rows[places] != own_row
    order = np.lexsort((*ties, -scores[places]))
    order = order[np.sort(np.unique(files[order], return_index=True)[1])][: options.top]
    places = places[order]
    images = snapshot.ids[rows[places]]
    return Ranking(snapshot, files[order], nearness[places], scores[places], images)


def by_date(snapshot: VectorSnapshot, files: Array) -> Ranking:
    """These files at their first items, the oldest first, and then those with no date."""
    files = files[np.argsort(snapshot.facts["taken"].view("datetime64[s]")[files], kind="stable")]
    ones = np.ones(len(files))
    return Ranking(snapshot, files, ones, ones, snapshot.ids[snapshot.paths.rows[files]])
