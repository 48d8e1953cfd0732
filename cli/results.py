"""Showing rankings: as lines in each format, and as contact sheets."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from typer import Exit

from nearpix.cli import examples, output, terminal
from nearpix.retrieval import Archive, Ranking, Result, UsageError
from nearpix.retrieval.sources.decoding import Box

if TYPE_CHECKING:
    from PIL.Image import Image

    from nearpix.retrieval.drawing.pictures import Tile

_FACTS = ("width", "height", "taken", "camera", "place", "page", "seconds")
_LISTED = ("taken", "camera", "place")  # In a table with no scores, if some file has them.
_MOST_DRAWN_ON_A_TERMINAL = 50

Tiles = Callable[[], list["Tile"]]
Asked = Path | str | None
"""An image's path, or words, or None for a listing by filters alone."""


class Printer:
    """Prints one ranking after another, and then draws them on the sheet and copies their files."""

    def __init__(
        self,
        style: str,
        null: bool,
        sheet: Path | None,
        queries: int,
        top: int,
        side: int | None = None,
        copy_to: Path | None = None,
    ) -> None:
        self._style, self._null = "paths" if null else style, null
        self._sheet, self._several, self._side = sheet, queries > 1, side
        self._copy_to, self._found = copy_to, list[Path]()
        self._rows: list[list[Tile]] = []
        self._printed = 0
        if sheet is not None:
            from nearpix.retrieval.drawing import pictures

            pictures.check_target(sheet)
            if queries * top > pictures.MOST_TILES:
                raise UsageError(f"a sheet holds {pictures.MOST_TILES} results; lower --top")

    def show_ranking(
        self,
        archive: Archive,
        query: examples.Given | str | None,
        ranking: Ranking,
        box: Box | None = None,
    ) -> None:
        """The answer to an image, to words alone, or to filters alone."""
        image = query if isinstance(query, examples.Given) else None
        name = query.path if isinstance(query, examples.Given) else query

        def tiles() -> list["Tile"]:
            own = image and archive.thumbnail(image.source, box)
            return captioned(name, own, ranking, archive.thumbnails(ranking))

        if ranking.fits is False and ranking:
            output.say("Nothing fits these words well. These are only the nearest.")
        more = {} if ranking.fits is None else {"fits": ranking.fits}
        nothing = "No image is near enough and passes the filters."
        self.show(
            name, ranking, tiles, nothing if query else "No image passes the filters.", **more
        )

    def show(
        self, query: Asked, results: Sequence[Result], tiles: Tiles, nothing: str, **more: object
    ) -> None:
        """`nothing` is said if there are no results, and `more` is added to the JSON."""
        results = list(results)
        if not results:
            output.say(f"{query}: {nothing}" if self._several else nothing)
        if self._style == "paths":
            output.print_paths((result.path for result in results), self._null)
        elif self._style == "json":
            output.print_json({"query": query, "results": list(map(fields, results)), **more})
        elif self._style == "csv":
            self._csv(query, results)
        elif results:
            self._table(query, results)
            if len(results) <= _MOST_DRAWN_ON_A_TERMINAL:
                terminal.show(lambda: self._drawn([tiles()]))
        if self._sheet is not None:
            self._rows.append(tiles())
        if self._copy_to is not None:
            self._found += [result.path for result in results]
        self._printed += 1

    def finish(self) -> None:
        if self._sheet is not None and self._rows:
            from nearpix.retrieval.drawing import pictures

            pictures.save(self._drawn(self._rows), self._sheet)
        if self._copy_to is not None and self._found:
            from nearpix.retrieval.handover import copy_to

            handed = copy_to(self._found, self._copy_to)
            for path, reason in handed.failed.items():
                output.say(f"nearpix: cannot copy {path}: {reason}")
            output.say(f"Copied {output.counted(len(handed.copies), 'file')} to {self._copy_to}.")
            if handed.failed:
                raise Exit(1)

    def _csv(self, query: Asked, results: Sequence[Result]) -> None:
        names = ["path", "nearness", "score", *["outlines"] * (self._side is not None), *_FACTS]
        rows = [
            [query, rank, *(json.dumps(v[n]) if n == "outlines" else v[n] for n in names)]
            for rank, v in enumerate(map(vars, results), 1)
        ]
        output.print_rows("csv", None if self._printed else ["query", "rank", *names], rows)

    def _table(self, query: Asked, results: Sequence[Result]) -> None:
        if self._several and isinstance(query, Path):
            print(("\n" if self._printed else "") + output.path_text(query))
        columns: dict[str, list[Any]] = {"rank": list(range(1, len(results) + 1))}
        known = [name for name in _LISTED if any(getattr(result, name) for result in results)]
        names = known if query is None else ["score"]
        names += ["nearness"] * any(result.score != result.nearness for result in results)
        columns |= {name: [getattr(result, name) for result in results] for name in names}
        if any(result.copies for result in results):
            columns["copies"] = [len(result.copies) for result in results]
        if any(result.spot for result in results):
            columns["at"] = [result.spot for result in results]
        columns["path"] = [result.path for result in results]
        output.print_rows("table", list(columns), list(zip(*columns.values(), strict=True)))

    def _drawn(self, rows: list[list["Tile"]]) -> "Image":
        from nearpix.retrieval.drawing import pictures

        if self._side is None:
            return pictures.contact_sheet(rows)
        return pictures.contact_sheet(rows, self._side, 3)


def captioned(
    query: Asked, own: Any, results: Sequence[Result], images: Sequence[Any]
) -> list["Tile"]:
    """A row of a sheet. `own` is the query's picture, if it has one."""
    from nearpix.retrieval.drawing import pictures
    from nearpix.retrieval.drawing.pictures import BLUE, Tile

    def title(result: Result) -> str:
        if query is None:
            return str(result.taken or "no date")
        return ", ".join(filter(None, (f"score {result.score:.3f}", result.spot)))

    pairs = enumerate(zip(results, images, strict=True), 1)
    found = [Tile(image, f"{i}. {title(r)}", r.path.name) for i, (r, image) in pairs]
    if isinstance(query, Path):
        return [Tile(own, "query", query.name, BLUE), *found]
    return [Tile(pictures.card(query or "by date"), "query", "", BLUE), *found]


def fields(result: Result) -> dict[str, Any]:
    """What is known of a result, for JSON."""
    return {k: v for k, v in vars(result).items() if k != "image" and v not in (None, ())}
