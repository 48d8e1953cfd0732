"""The commands that find one object, and what is like nothing else."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

from nearpix.cli import examples, options, output, results
from nearpix.cli.filtering import filtered
from nearpix.cli.indexing import folder_archive
from nearpix.retrieval import Archive
from nearpix.retrieval.search.queries import Filter, Indexed
from nearpix.retrieval.sources.decoding import Box

if TYPE_CHECKING:
    from nearpix.retrieval.drawing.pictures import Tile
    from nearpix.retrieval.search.locate import Located

_SIDE = 300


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
    asking.check_box(part)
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
