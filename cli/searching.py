"""The commands that rank an index's images by example."""

import tempfile
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from nearpix.cli import examples, options, output, results
from nearpix.cli.indexing import folder_archive, run_ingest
from nearpix.retrieval import Archive, Ranking, UsageError
from nearpix.retrieval.comparison import Method
from nearpix.retrieval.search.ranking import Options
from nearpix.retrieval.sources import samples
from nearpix.retrieval.sources.decoding import Box

if TYPE_CHECKING:
    from nearpix.retrieval.drawing.pictures import Tile

_NOTHING = "No image is near enough."


def query(
    images: options.Images,
    top: options.Top = 10,
    no_self: options.NoSelf = False,
    measure: Annotated[
        str | None,
        Option(metavar="NAME", help=f"{options.MEASURE_HELP} Default: the best ranking."),
    ] = None,
    probes: options.Probes = None,
    threshold: Annotated[float | None, Option(help="The least nearness to show, 0 to 1.")] = None,
    epsilon: options.Epsilon = None,
    exact: options.Exact = False,
    context: options.Context = None,
    box: options.BoxText = None,
    also: Annotated[
        list[Path] | None, Option(metavar="IMAGE", help="Another good example. Repeatable.")
    ] = None,
    unlike: Annotated[
        list[Path] | None, Option(metavar="IMAGE", help="A bad example. Repeatable.")
    ] = None,
    fold: Annotated[bool, Option("--fold", help="Show copies of a picture as one result.")] = False,
    within: options.Within = None,
    under: options.Under = None,
    label: Annotated[
        str | None,
        Option(metavar="CLASS", help="Keep to the images that classify gave this label."),
    ] = None,
    sheet: options.Sheet = None,
    index: options.Index = None,
    style: options.ListFormat = "table",
    null: options.Null = False,
) -> None:
    """Find the indexed images that are nearest to each of these.

    Example: nearpix query holiday.jpg --top 20 --sheet found.png
    """
    asked = Options(
        top=top,
        measure=measure,
        probes=probes,
        threshold=threshold,
        epsilon=epsilon,
        exact=exact,
        context=context,
        include_self=not no_self,
        under=under,
        label=label,
        fold=fold,
    )
    # Wrong names fail before any slow work.
    learned = Method.choose(measure, probes, epsilon, exact, "learned").probes.kind == "learned"
    part, asking = options.box(box), examples.Asking(images)
    if part and len(asking.given) > 1:
        raise UsageError("--box is a part of one image; name just one")
    printer = results.Printer(style, null, sheet, len(asking.given), top)
    archive = Archive(index) if within is None else folder_archive(within, learned)
    good, bad = ([given.source for given in examples.each(some or [])] for some in (also, unlike))
    for image, ranking in asking.answers(
        partial(archive.query, box=part, also=good, unlike=bad, **vars(asked))
    ):
        printer.show(image.path, ranking, partial(_tiles, archive, image, part, ranking), _NOTHING)
    printer.finish()
    asking.finish()


def _tiles(
    archive: Archive, image: examples.Given, box: Box | None, ranking: Ranking
) -> list["Tile"]:
    return results.captioned(
        image.path, archive.thumbnail(image.source, box), ranking, archive.thumbnails(ranking)
    )


def demo(
    probes: Annotated[
        str | None, Option(metavar="KIND", help="learned (the default), or classic: no download.")
    ] = None,
    sheet: options.Sheet = None,
    style: options.ListFormat = "table",
) -> None:
    """Search scikit-image's sample photos, in a scratch index.

    Example: nearpix demo --sheet demo.png
    """
    image, printer = (
        examples.one(samples.folder() / "motorcycle_left.png"),
        results.Printer(style, False, sheet, 1, 5),
    )
    with tempfile.TemporaryDirectory(prefix="nearpix-demo-") as scratch:
        archive = Archive(scratch)
        output.say(
            "Indexing the sample photos. A first run also fetches and compiles what it needs."
        )
        report = run_ingest(archive, samples.folder(), probes=probes, exclude=samples.NOT_PHOTOS)
        output.say(f"Indexed {report.added} photos. These are the nearest to {image.path.name}:")
        ranking = archive.query(image.source, top=5)
        printer.show(image.path, ranking, partial(_tiles, archive, image, None, ranking), _NOTHING)
    printer.finish()
    output.say("Now your own: nearpix ingest FOLDER, then nearpix query IMAGE or nearpix serve")
