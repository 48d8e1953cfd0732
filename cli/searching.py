"""The commands that rank an index's images by example."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from nearpix.cli import examples, options, results
from nearpix.cli.indexing import folder_archive
from nearpix.retrieval import Archive, UsageError
from nearpix.retrieval.search.queries import Options

if TYPE_CHECKING:
    pass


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
    learned = asked.comparison().probes.needs_model
    part, asking = options.box(box), examples.Asking(images)
    if part and len(asking.given) > 1:
        raise UsageError("--box is a part of one image; name just one")
    printer = results.Printer(style, null, sheet, len(asking.given), top)
    archive = Archive(index) if within is None else folder_archive(within, learned)
    good, bad = ([given.source for given in examples.each(some or [])] for some in (also, unlike))
    for image, ranking in asking.answers(
        partial(archive.query, box=part, also=good, unlike=bad, **vars(asked))
    ):
        printer.show(
            image.path,
            ranking,
            partial(results.ranking_tiles, archive, image, part, ranking),
            results.NOTHING_NEAR,
        )
    printer.finish()
    asking.finish()
