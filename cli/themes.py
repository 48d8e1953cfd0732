"""The command that groups an archive by subject."""

from functools import partial
from typing import TYPE_CHECKING, Annotated

import numpy as np
from typer import Option

from nearpix.cli import options, output, terminal
from nearpix.cli.filtering import filtered
from nearpix.cli.output import counted
from nearpix.retrieval import Archive
from nearpix.retrieval.search.queries import Filter, Indexed

if TYPE_CHECKING:
    from PIL.Image import Image

    from nearpix.retrieval.themes.grouping import Theme

_MOST_ON_A_SHEET, _MOST_ON_A_TERMINAL, _DRAWN_OF_A_THEME = 150, 12, 8


@filtered
def themes(
    wanted: Filter,
    text: Annotated[
        list[str] | None,
        Option("--text", "-t", metavar="WORDS", help="A name for the themes it fits. Repeatable."),
    ] = None,
    sheet: options.Sheet = None,
    index: options.Index = None,
    style: options.Format = "table",
) -> None:
    """Group the images by subject, the largest group first.

    Example: nearpix themes --text beach --text horses --sheet themes.png
    """
    from nearpix.retrieval.drawing import pictures

    if sheet is not None:
        pictures.check_target(sheet)
    archive = Archive(index)
    found = archive.themes(text=text or (), **vars(wanted))
    if sheet is not None and found:
        pictures.save(_drawn(archive, found[:_MOST_ON_A_SHEET]), sheet)
        if len(found) > _MOST_ON_A_SHEET:
            output.say(f"The sheet shows the first {_MOST_ON_A_SHEET} themes.")
    _print(found, style)
    if style == "table" and found:
        terminal.show(partial(_drawn, archive, found[:_MOST_ON_A_TERMINAL]))
    files = sum(len(one.paths) for one in found)
    output.say(f"Found {counted(len(found), 'theme')} in {counted(files, 'file')}.")
    used = {one.name for one in found}
    if unused := [words for words in dict.fromkeys(text or ()) if words not in used]:
        output.say(f"No theme is named {', '.join(map(repr, unused))}.")


def _print(found: list["Theme"], style: str) -> None:
    if style == "json":
        for one in found:
            keys = "theme", "name", "paths", "typicality"
            output.print_json({key: getattr(one, key) for key in keys})
    elif style == "csv":
        rows = [
            [one.theme, typicality, path]
            for one in found
            for typicality, path in zip(one.typicality, one.paths, strict=True)
        ]
        output.print_rows(style, ["theme", "typicality", "path"], rows)
    elif found:
        rows = [[one.theme, len(one.paths), one.paths[0]] for one in found]
        output.print_rows(style, ["theme", "files", "most typical"], rows)


def _drawn(archive: Archive, found: list["Theme"]) -> "Image":
    """A line for each theme, from its most typical picture to its least, at even steps."""
    from nearpix.retrieval.drawing.pictures import Tile, card, contact_sheet

    def line(one: "Theme") -> list[Tile]:
        distinct = np.sort(np.unique(one.images, return_index=True)[1])
        steps = np.linspace(0, len(distinct) - 1, min(len(distinct), _DRAWN_OF_A_THEME))
        tiles = [Tile(card(one.theme), counted(len(one.paths), "file"), "")]
        for place in distinct[steps.round().astype(int)]:
            image = archive.thumbnail(Indexed(one.images[place]))
            tiles.append(Tile(image, f"{one.typicality[place]:.3f}", one.paths[place].name))
        return tiles

    return contact_sheet([line(one) for one in found], columns=_DRAWN_OF_A_THEME)
