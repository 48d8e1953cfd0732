"""The commands that find copies, move them away, and put them back."""

from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

from nearpix.cli import options, output, terminal
from nearpix.cli.indexing import folder_archive
from nearpix.cli.output import counted
from nearpix.retrieval import Archive, NearpixError, UsageError, folders
from nearpix.retrieval.duplicates import extras as spares
from nearpix.retrieval.duplicates import moving, plans
from nearpix.retrieval.search.queries import Indexed, check_threshold
from nearpix.retrieval.sources.companions import Companions
from nearpix.retrieval.text import printable

if TYPE_CHECKING:
    from PIL.Image import Image

    from nearpix.retrieval.duplicates.group import Group

_MOST_GROUPS_ON_A_TERMINAL, _MOST_DRAWN_OF_A_GROUP = 30, 11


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
    variants: Annotated[
        bool,
        Option("--variants", help="Also list what differs somewhere, such as a burst's shots."),
    ] = False,
    prefer: Annotated[
        list[Path] | None,
        Option(metavar="FOLDER", help="Keep the file in this folder. Repeatable."),
    ] = None,
    threshold: Annotated[
        float | None, Option(help="The share of its detail that a copy must have. Default: 0.75.")
    ] = None,
    extras: Annotated[
        bool, Option("--extras", help="Print only files whose bytes equal another's that stays.")
    ] = False,
    move_to: Annotated[
        Path | None,
        Option(metavar="FOLDER", help="Move identical files and copies here. restore undoes it."),
    ] = None,
    edits: Annotated[
        bool, Option("--edits", help="With --move-to, also move cropped and toned versions.")
    ] = False,
    plan: Annotated[
        Path | None,
        Option(metavar="FILE", help="With --move-to, move just what a review in the page chose."),
    ] = None,
    sheet: options.Sheet = None,
    index: options.Index = None,
    style: options.ListFormat = "table",
    null: options.Null = False,
) -> None:
    """Group the copies of each picture. Nothing is deleted.

    Example: nearpix duplicates --prefer ~/Pictures/Albums --move-to ~/spare
    """
    from nearpix.retrieval.drawing import pictures

    check_threshold(threshold)
    if ((edits or plan) and not move_to) or (extras and move_to):
        raise UsageError("--edits and --plan need --move-to, and --extras does not go with it")
    if plan is not None and move_to is not None:
        _move(plans.read(plan), Archive(index).paths(), move_to, Archive(index))
        return
    if sheet is not None:
        pictures.check_target(sheet)
    if move_to is not None:
        moving.check_folder(move_to)
    archives = [] if folder else [Archive(index)]
    for archive in archives:
        archive.catalogue.require()
    archives += [folder_archive(place, learned=False) for place in (against, folder) if place]
    with output.progress("Comparing") as progress:
        groups = archives[-1].duplicates(
            against=archives[0] if against else None,
            threshold=threshold,
            progress=progress,
            variants=variants,
            prefer=prefer or (),
        )
    style, indexed = "paths" if null else style, (path for one in archives for path in one.paths())
    if sheet is not None and groups:
        most = pictures.MOST_TILES // _MOST_DRAWN_OF_A_GROUP
        pictures.save(_drawn(archives, groups[:most]), sheet)
        if len(groups) > most:
            output.say(f"The sheet shows the first {most} groups.")
    if extras:
        _print_extras(spares.extras(groups, indexed), style, null)
        return
    _print_groups(groups, style, null)
    if style == "table" and groups:
        terminal.show(partial(_drawn, archives, groups[:_MOST_GROUPS_ON_A_TERMINAL]))
    spare = spares.spare(groups, ["identical", "copy", *["edit"] * edits])
    _sum_up(groups, spare if move_to is None else [], groups.variants_left_out)
    if move_to is not None:
        _move(spare, indexed, move_to, archives[-1])


def _move(spare: list[spares.Extra], indexed: Iterable[Path], to: Path, archive: Archive) -> None:
    outcome = moving.move(spare, indexed, to)
    undo = f" To put them back: {folders.command(archive.folder, 'restore', str(to))}"
    _conclude(outcome, archive, "Moved", undo * bool(outcome.moved))


def restore(
    folder: Annotated[Path, Argument(metavar="FOLDER", help="The one given to --move-to.")],
    index: options.Index = None,
) -> None:
    """Put back the duplicates that were moved away.

    Example: nearpix restore ~/spare
    """
    _conclude(moving.restore(folder), Archive(index), "Restored")


def _conclude(outcome: moving.Outcome, archive: Archive, verb: str, more: str = "") -> None:
    for path, reason in outcome.stayed.items():
        output.say(f"leaving {path}: {reason}")
    for path, reason in outcome.failed.items():
        output.say(f"nearpix: cannot move {path}: {reason}")
    output.say(f"{verb} {counted(len(outcome.moved), 'file')} ({_size(outcome.bytes)}).{more}")
    if outcome.moved and archive.catalogue.exists():
        try:
            archive.ingest(only=())  # It reads no file, and only notes which have come or gone.
        except NearpixError as error:
            output.say(f"The index does not know this yet ({error}).")
    if outcome.failed:
        raise Exit(1)


def _sum_up(groups: list["Group"], spare: list[spares.Extra], variants: int) -> None:
    sizes = {path: size for g in groups for path, size in zip(g.paths, g.sizes, strict=True)}
    found = len(sizes.keys() - {group.keep for group in groups})
    text = f"Found {counted(found, 'duplicate')} in {counted(len(groups), 'group')}."
    companions = Companions()
    if movable := [one for one in spare if spares.objection_by_name(one, companions) is None]:
        saved = _size(sum(sizes[one.path] for one in movable))
        text += f" --move-to FOLDER would take {len(movable):,} of them, and save {saved}."
    if variants:
        text += f" Left out: {counted(variants, 'variant')}, which --variants lists."
    output.say(text)


def _print_extras(paths: Iterable[Path], style: str, null: bool) -> None:
    if style == "json":
        for path in paths:
            output.print_json({"path": path})
    elif style == "csv":
        output.print_rows(style, ["path"], [[path] for path in paths])
    else:
        output.print_paths(paths, null)


def _print_groups(groups: list["Group"], style: str, null: bool) -> None:
    if style == "json":
        for group in groups:
            output.print_json({"keep": group.keep, **vars(group)})
    elif style == "paths":
        output.print_paths((path for group in groups for path in group.paths), null)
    elif style == "csv":
        header = ["group", "role", "nearness", "path", "bytes", "width", "height", "taken", "why"]
        output.print_rows(style, header, [[row[name] for name in header] for row in _rows(groups)])
    else:
        for number, group in enumerate(groups, 1):
            print(("\n" if number > 1 else "") + printable(f"{number}. {group.why}"))
            lines = [
                [
                    f"  {row['role']}",
                    _size(row["bytes"]),
                    f"{row['width']} x {row['height']}",
                    row["taken"] and row["taken"].date(),
                    row["how"] or None,
                    row["path"],
                ]
                for row in _rows([group])
            ]
            output.print_rows(style, None, lines)


def _rows(groups: list["Group"]) -> Iterator[dict[str, Any]]:
    for number, group in enumerate(groups, 1):
        for place, path in enumerate(group.paths):
            yield {
                "group": number,
                "role": group.kinds[place],
                "nearness": group.nearness[place],
                "path": path,
                "bytes": group.sizes[place],
                "width": group.widths[place],
                "height": group.heights[place],
                "taken": group.taken[place],
                "how": group.hows[place],
                "why": group.hows[place] if place else group.why,
            }


def _size(count: int) -> str:
    from rich.filesize import decimal

    return decimal(count)


def _drawn(archives: list[Archive], groups: list["Group"]) -> "Image":
    from nearpix.retrieval.drawing.pictures import GREEN, RED, Tile, contact_sheet

    def tile(group: "Group", place: int) -> Tile:
        image = archives[-1 if place else 0].thumbnail(Indexed(group.images[place]))
        kind, pixels = group.kinds[place], f"{group.widths[place]} x {group.heights[place]}"
        frame = {"keep": GREEN, "variant": RED}.get(kind)
        return Tile(image, f"{kind}, {pixels}", group.paths[place].name, frame)

    counts = (min(len(group.paths), _MOST_DRAWN_OF_A_GROUP) for group in groups)
    return contact_sheet(
        [[tile(g, i) for i in range(n)] for g, n in zip(groups, counts, strict=True)]
    )
