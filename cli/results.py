"""Showing rankings: as lines in each format, and as contact sheets."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nearpix.cli import examples, output, terminal
from nearpix.retrieval import Archive, Ranking, Result, UsageError
from nearpix.retrieval.sources.decoding import Box

if TYPE_CHECKING:
    from nearpix.retrieval.drawing.pictures import Tile

NOTHING_NEAR = "No image is near enough."

Tiles = Callable[[], list["Tile"]]


class Printer:
    """Prints one ranking after another, and then draws them all on the sheet."""

    def __init__(
        self,
        style: str,
        null: bool,
        sheet: Path | None,
        queries: int,
        top: int,
        side: int | None = None,
    ) -> None:
        self._style, self._null = "paths" if null else style, null
        self._sheet, self._several, self._side = sheet, queries > 1, side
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
        query: examples.Given | str,
        ranking: Ranking,
        box: Box | None = None,
    ) -> None:
        """The answer to an image, or to words alone."""
        name = query if isinstance(query, str) else query.path

        def tiles() -> list["Tile"]:
            own = None if isinstance(query, str) else archive.thumbnail(query.source, box)
            return captioned(name, own, ranking, archive.thumbnails(ranking))

        if ranking.fits is False and ranking:
            output.say("Nothing fits these words well. These are only the nearest.")
        more = {} if ranking.fits is None else {"fits": ranking.fits}
        self.show(name, ranking, tiles, NOTHING_NEAR, **more)

    def show(
        self,
        query: Path | str,
        results: Sequence[Result],
        tiles: Tiles,
        nothing: str,
        **more: object,
    ) -> None:
        if not results:
            output.say(f"{query}: {nothing}" if self._several else nothing)
        fields = [_fields(result) for result in results]
        if self._style == "paths":
            output.print_paths((result.path for result in results), self._null)
        elif self._style == "json":
            output.print_json({"query": query, "results": fields, **more})
        elif self._style == "csv":
            extra = ["outlines"] * (self._side is not None)
            rows = [
                [query, i, r["path"], r["nearness"], r["score"], *(json.dumps(r[k]) for k in extra)]
                for i, r in enumerate(fields, 1)
            ]
            output.print_rows(
                "csv",
                None if self._printed else ["query", "rank", "path", "nearness", "score", *extra],
                rows,
            )
        elif results:
            self._table(query, results)
            if len(results) <= 50:
                terminal.show(lambda: self._drawn([tiles()]))
        if self._sheet is not None:
            self._rows.append(tiles())
        self._printed += 1

    def finish(self) -> None:
        if self._sheet is not None and self._rows:
            from nearpix.retrieval.drawing import pictures

            pictures.save(self._drawn(self._rows), self._sheet)

    def _table(self, query: Path | str, results: Sequence[Result]) -> None:
        if self._several:
            print(("\n" if self._printed else "") + output.path_text(Path(query)))
        columns: dict[str, list[Any]] = {"rank": list(range(1, len(results) + 1))}
        columns["score"] = [result.score for result in results]
        if any(result.score != result.nearness for result in results):
            columns["nearness"] = [result.nearness for result in results]
        if any(result.copies for result in results):
            columns["copies"] = [len(result.copies) for result in results]
        columns["path"] = [result.path for result in results]
        output.print_rows("table", list(columns), list(zip(*columns.values(), strict=True)))

    def _drawn(self, rows: list[list["Tile"]]) -> Any:
        from nearpix.retrieval.drawing import pictures

        return (
            pictures.contact_sheet(rows)
            if self._side is None
            else pictures.contact_sheet(rows, self._side, 3)
        )


def captioned(
    query: Path | str, own: Any, results: Sequence[Result], images: Sequence[Any]
) -> list["Tile"]:
    """A row of a sheet. `own` is the query's picture, or None for words."""
    from nearpix.retrieval.drawing import pictures
    from nearpix.retrieval.drawing.pictures import BLUE, Tile

    pairs = enumerate(zip(results, images, strict=True), 1)
    found = [Tile(image, f"{i}. score {r.score:.3f}", r.path.name) for i, (r, image) in pairs]
    if isinstance(query, str):
        return [Tile(pictures.card(query), "words", "", BLUE), *found]
    return [Tile(own, "query", query.name, BLUE), *found]


def _fields(result: Result) -> dict[str, Any]:
    return {name: value for name, value in vars(result).items() if name != "image" and value != ()}
