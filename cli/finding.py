"""The commands that find one object, copies, and what is like nothing else."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from PIL import Image
from typer import Argument, Option

from nearpix.cli import examples, options, output, results, terminal
from nearpix.cli.filtering import filtered
from nearpix.cli.indexing import folder_archive
from nearpix.cli.output import counted
from nearpix.retrieval import Archive, UsageError
from nearpix.retrieval.search.queries import Filter, Indexed, check_threshold
from nearpix.retrieval.sources.decoding import Box

if TYPE_CHECKING:
    from nearpix.retrieval.drawing.pictures import Tile
    from nearpix.retrieval.duplicates.groups import Group
    from nearpix.retrieval.search.locate import Located

_SIDE = 300
_MOST_GROUPS_DRAWN = 30


@filtered
def locate(
    wanted: Filter,
    images: options.Images,
    box: options.BoxText = None,
    top: options.Top = 10,
    no_self: options.NoSelf = False,
    within: options.Within = None,
    sheet: options.Sheet = None,
    copy_to: options.CopyTo = None,
    index: options.Index = None,
    style: options.ListFormat = "table",
    null: options.Null = False,
) -> None:
    """Find and outline this very object, crop or copy.

    Example: nearpix locate street.jpg --box 120,80,300,400 --sheet poster.png
    """
    part, asking = options.box(box), examples.Asking(images)
    if part and len(asking.given) > 1:
        raise UsageError("--box is a part of one image; name just one")
    printer = results.Printer(style, null, sheet, len(asking.given), top, _SIDE, copy_to)
    archive = Archive(index) if within is None else folder_archive(within, learned=False)
    for image, found in asking.answers(
        partial(archive.locate, box=part, top=top, include_self=not no_self, **vars(wanted))
    ):
        printer.show(
            image.path,
            found,
            partial(_tiles, archive, image, part, found),
            "Not found in the archive.",
        )
    printer.finish()
    asking.finish()


def _tiles(
    archive: Archive, image: examples.Given, box: Box | None, found: Sequence["Located"]
) -> list["Tile"]:
    from nearpix.retrieval.drawing.overlays import with_outlines

    drawn = [
        with_outlines(archive.picture(Indexed(one.image)), one.outlines, _SIDE) for one in found
    ]
    return results.captioned(image.path, archive.picture(image.source, box).image, found, drawn)


def duplicates(
    folder: Annotated[Path | None, Argument(metavar="[FOLDER]", help="Default: the index.")] = None,
    against: Annotated[
        Path | None,
        Option(
            metavar="FOLDER",
            help="Find only the copies across two places. The keepers are in this one, "
            "or with no other FOLDER, in the index.",
        ),
    ] = None,
    threshold: Annotated[
        float | None, Option(help="The share of its detail that a copy must have. Default: 0.75.")
    ] = None,
    extras: Annotated[
        bool, Option("--extras", help="Print only files whose bytes equal a keeper's right now.")
    ] = False,
    index: options.Index = None,
    style: options.ListFormat = "table",
    null: options.Null = False,
) -> None:
    """Group the copies of each picture. Nothing is deleted.

    Example: nearpix duplicates /media/card --against ~/Pictures
    """
    check_threshold(threshold)
    if folder is None:
        Archive(index).catalogue.require()
    places = [
        Archive(index) if folder is None else None,
        *(folder_archive(p, learned=False) for p in (against, folder) if p),
    ]
    keepers, *others = (place for place in places if place is not None)
    with output.progress("Comparing") as progress:
        asker = others[0] if others else keepers
        groups = asker.duplicates(
            against=keepers if others else None, threshold=threshold, progress=progress
        )
    if extras:
        from nearpix.retrieval.duplicates.extras import extras as deletable

        paths = deletable(groups, (path for place in (keepers, *others) for path in place.paths()))
        if style == "json" and not null:
            for path in paths:
                output.print_json({"path": path})
        elif style == "csv" and not null:
            output.print_rows(style, ["path"], [[path] for path in paths])
        else:
            output.print_paths(paths, null)
        return
    _print_groups(groups, "paths" if null else style, null)
    if style == "table" and groups and not null:
        terminal.show(partial(_group_sheet, [keepers, *others], groups[:_MOST_GROUPS_DRAWN]))
    copies = sum(len(group.paths) - 1 for group in groups)
    output.say(f"Found {counted(copies, 'duplicate')} in {counted(len(groups), 'group')}.")


def _print_groups(groups: list["Group"], style: str, null: bool) -> None:
    if style == "json":
        for group in groups:
            output.print_json({"keep": group.keep, **vars(group)})
    elif style == "paths":
        output.print_paths((path for group in groups for path in group.paths), null)
    else:
        rows = [
            [number, group.role(place), group.nearness[place], path]
            for number, group in enumerate(groups, 1)
            for place, path in enumerate(group.paths)
        ]
        if rows or style == "csv":
            output.print_rows(style, ["group", "role", "nearness", "path"], rows)


def _group_sheet(archives: list[Archive], groups: list["Group"]) -> Image.Image:
    from nearpix.retrieval.drawing import pictures

    rows = [
        [
            pictures.Tile(
                archives[-1 if place else 0].thumbnail(Indexed(image)), group.role(place), path.name
            )
            for place, (path, image) in enumerate(zip(group.paths[:6], group.images, strict=False))
        ]
        for group in groups
    ]
    return pictures.contact_sheet(rows)


@filtered
def outliers(
    wanted: Filter,
    top: options.Top = 10,
    index: options.Index = None,
    style: options.ListFormat = "table",
    null: options.Null = False,
) -> None:
    """List the images that are least like any other.

    Each comes with the nearness of its nearest.

    Example: nearpix outliers --top 20
    """
    found = Archive(index).outliers(top=top, **vars(wanted))
    if null or style == "paths":
        output.print_paths((result.path for result in found), null)
    elif style == "json":
        for result in found:
            output.print_json(results.fields(result))
    else:
        output.print_rows(style, ["nearness", "path"], [[r.nearness, r.path] for r in found])
