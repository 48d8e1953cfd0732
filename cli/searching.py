"""The commands that rank an index's images by example and by words."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from nearpix.cli import examples, options, output, results
from nearpix.cli.filtering import filtered
from nearpix.retrieval import Archive
from nearpix.retrieval.search.queries import Filter, Options, Query


@filtered
def query(
    wanted: Filter,
    images: Annotated[
        list[Path] | None,
        Argument(
            metavar="[IMAGE]...",
            help="Files, folders, or - for stdin.",
            readable=False,
            allow_dash=True,
            show_default=False,
        ),
    ] = None,
    text: Annotated[
        str | None,
        Option("--text", "-t", metavar="WORDS", help="What to find, alone or with the image."),
    ] = None,
    without: Annotated[
        list[str] | None, Option("--not", metavar="WORDS", help="What is not wanted. Repeatable.")
    ] = None,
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
    geometry: options.Geometry = None,
    box: options.BoxText = None,
    also: Annotated[
        list[Path] | None, Option(metavar="IMAGE", help="Another good example. Repeatable.")
    ] = None,
    unlike: Annotated[
        list[Path] | None, Option(metavar="IMAGE", help="A bad example. Repeatable.")
    ] = None,
    fold: Annotated[bool, Option("--fold", help="Show copies of a picture as one result.")] = False,
    within: options.Within = None,
    copy_to: options.CopyTo = None,
    sheet: options.Sheet = None,
    index: options.Index = None,
    style: options.ListFormat = "table",
    null: options.Null = False,
) -> None:
    """Find indexed images by example, or by words.

    With filters alone, it lists what passes them, the oldest first.

    Example: nearpix query --text "a red bus" --top 20 --sheet found.png
    """
    asked = Options(
        top=top,
        measure=measure,
        probes=probes,
        threshold=threshold,
        epsilon=epsilon,
        exact=exact,
        context=context,
        geometry=geometry,
        include_self=not no_self,
        fold=fold,
        **vars(wanted),
    )
    part, asking = options.box(box), examples.Asking(images or [])
    good, bad = ([given.source for given in examples.each(some or [])] for some in (also, unlike))
    first = images[0] if images else None
    question = Query(
        first, text=text, without=without or (), box=part, also=good, unlike=bad, **vars(asked)
    )
    # Wrong names fail before any slow work.
    archive = Archive(index)
    own = archive.settings.own if probes and not within and archive.catalogue.exists() else ()
    learned = asked.comparison(own=own).probes.needs_model
    asking.check_box(part)
    printer = results.Printer(style, null, sheet, max(1, len(asking.given)), top, copy_to=copy_to)
    if within is not None:
        from nearpix.cli.indexing import folder_archive

        archive = folder_archive(within, learned)
    if not images:
        printer.show_ranking(archive, text, found := archive.search(question))
        is_full_listing = text is None and len(found) == top
        if is_full_listing and len(archive.search(replace(question, top=top + 1))) > top:
            output.say(f"More files pass the filters than these {top:,}; raise --top to see them.")
    for image, ranking in asking.answers(
        lambda one: archive.search(replace(question, image=one)),
        lambda some: archive.search_many(replace(question, image=one) for one in some),
    ):
        printer.show_ranking(archive, image, ranking, part)
    printer.finish()
    if images:
        asking.finish()
