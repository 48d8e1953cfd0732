"""The commands that compare images."""

import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from nearpix import retrieval
from nearpix.cli import options, output
from nearpix.cli.indexing import run_ingest
from nearpix.retrieval import Archive, Ranking, UsageError, samples
from nearpix.retrieval.formats import ImageError
from nearpix.retrieval.method import Method
from nearpix.retrieval.ranking import Options
from nearpix.retrieval.settings import Settings
from nearpix.retrieval.text import printable

Sheet = Annotated[
    Path | None, Option(metavar="OUT.png", help="Draw the results as a contact sheet.")
]


def query(
    images: Annotated[
        list[Path], Argument(metavar="IMAGE...", help="Files or folders.", readable=False)
    ],
    top: options.Top = 10,
    no_self: Annotated[bool, Option("--no-self", help="Leave out the query's own file.")] = False,
    measure: Annotated[
        str | None,
        Option(metavar="NAME", help=f"{options.MEASURE_HELP} Default: the best ranking."),
    ] = None,
    probes: options.Probes = None,
    threshold: Annotated[float | None, Option(help="The least nearness to show, 0 to 1.")] = None,
    epsilon: options.Epsilon = None,
    exact: options.Exact = False,
    context: options.Context = None,
    within: Annotated[
        Path | None, Option("--in", metavar="FOLDER", help="Search this folder, and not the index.")
    ] = None,
    under: Annotated[
        Path | None,
        Option(metavar="FOLDER", help="Keep to this part of the index.", readable=False),
    ] = None,
    sheet: Sheet = None,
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
    )
    Method.choose(measure, probes, epsilon, exact, "learned")  # Wrong names fail before slow work.
    queries = list(each_image(images))
    if sheet is not None:
        from nearpix.retrieval import pictures

        pictures.check_target(sheet)
        if len(queries) * top > pictures.MOST_TILES:
            raise UsageError(f"a sheet holds {pictures.MOST_TILES} results; lower --top")
    archive = Archive(index) if within is None else folder_archive(within, probes)
    answers: list[tuple[Path, Ranking]] = []
    failed = False
    for image, named in queries:
        try:
            ranking = archive.query(image, **vars(asked))
        except ImageError as error:
            output.say(f"nearpix: {error}" if named else f"skipping: {error}")
            failed |= named
            continue
        print_ranking(
            image, ranking, "paths" if null else style, null, len(answers), len(queries) > 1
        )
        answers.append((image, ranking))
    if sheet is not None and answers:
        draw_sheet(archive, answers, sheet)
    if failed or not answers:
        raise Exit(1)


def each_image(given: list[Path]) -> Iterator[tuple[Path, bool]]:
    """Each file's absolute path, and whether it was named itself and not through its folder."""
    for path in given:
        if os.path.isdir(path):
            from nearpix.retrieval.walk import images_in

            yield from ((image, False) for image in images_in(path.resolve()))
        else:
            yield (
                (path.parent.resolve() / path.name if ".." in path.parts else path.absolute()),
                True,
            )


def folder_archive(folder: Path, probes: str | None) -> Archive:
    """The up-to-date index that nearpix keeps for one folder."""
    kind = "learned" if probes is None or probes.strip().lower() == "learned" else "classic"
    archive = Archive.cached(folder, Settings.choose(kind))
    report = run_ingest(archive, folder, probes=kind)
    if report.failed:
        raise Exit(1)
    return archive


def print_ranking(
    image: Path, ranking: Ranking, style: str, null: bool, earlier: int, several: bool
) -> None:
    if style == "paths":
        output.print_paths((result.path for result in ranking), null)
    elif style == "json":
        results = [{"path": r.path, "nearness": r.nearness, "score": r.score} for r in ranking]
        output.print_json({"query": image, "results": results})
    elif style == "csv":
        header = None if earlier else ("query", "rank", "path", "nearness", "score")
        rows = [(image, i, r.path, r.nearness, r.score) for i, r in enumerate(ranking, 1)]
        output.print_rows(style, header, rows)
    else:
        if several:
            print(("\n" if earlier else "") + printable(image))
        if not ranking:
            output.say("No image is near enough.")
            return
        # Without the score, an order that nearness does not explain would look wrong.
        scored = (ranking.scores != ranking.nearness).any()
        lines = [
            (i, *[r.score] * bool(scored), r.nearness, r.path) for i, r in enumerate(ranking, 1)
        ]
        output.print_rows(style, ("rank", *["score"] * bool(scored), "nearness", "path"), lines)


def draw_sheet(archive: Archive, answers: list[tuple[Path, Ranking]], path: Path) -> None:
    from nearpix.retrieval import pictures
    from nearpix.retrieval.pictures import Tile

    rows = []
    for image, ranking in answers:
        found = enumerate(zip(ranking, archive.thumbnails(ranking), strict=True), 1)
        tiles = [
            Tile(jpeg, f"{i}. nearness {r.nearness:.3f}", r.path.name) for i, (r, jpeg) in found
        ]
        rows.append([Tile(archive.thumbnail(image), "query", image.name, pictures.BLUE), *tiles])
    pictures.save(pictures.contact_sheet(rows), path)


def compare(
    a: Annotated[Path, Argument(metavar="A")],
    b: Annotated[Path, Argument(metavar="B")],
    measure: Annotated[
        list[str] | None, Option(metavar="NAME", help=f"{options.MEASURE_HELP} Default: all.")
    ] = None,
    probes: options.Probes = None,
    epsilon: options.Epsilon = None,
    patch: options.Patch = None,
    detail: options.Detail = None,
    style: options.Format = "table",
) -> None:
    """Show how near two images are, by each measure. Needs no index.

    Example: nearpix compare a.jpg b.jpg --probes edge,texture --patch 8
    """
    nearness = retrieval.compare(
        a, b, measures=split(measure), probes=probes, epsilon=epsilon, patch=patch, detail=detail
    )
    if style == "json":
        output.print_json({"a": a.absolute(), "b": b.absolute(), "nearness": nearness})
    else:
        output.print_rows(style, ("measure", "nearness"), list(nearness.items()))


def split(measures: list[str] | None) -> list[str]:
    """Measures may be repeated options, or one list with commas."""
    lists = (
        [text]
        if text.count(".py:") == 1 and os.path.isfile(text.rpartition(":")[0])
        else text.split(",")
        for text in measures or ()
    )
    return [name.strip() for names in lists for name in names]


def demo(
    probes: Annotated[
        str | None, Option(metavar="KIND", help="learned (the default), or classic: no download.")
    ] = None,
    sheet: Sheet = None,
    style: options.ListFormat = "table",
) -> None:
    """Index scikit-image's sample photos in a scratch index, and search it.

    Example: nearpix demo --sheet demo.png
    """
    example = samples.folder() / "motorcycle_left.png"
    with tempfile.TemporaryDirectory(prefix="nearpix-demo-") as scratch:
        archive = Archive(scratch)
        output.say(
            "Indexing the sample photos. The first run also fetches and compiles what it needs."
        )
        report = run_ingest(archive, samples.folder(), probes=probes, exclude=samples.NOT_PHOTOS)
        output.say(f"Indexed {report.added} photos. These are the nearest to {example.name}:")
        ranking = archive.query(example, top=5)
        print_ranking(example, ranking, style, False, 0, False)
        if sheet is not None:
            draw_sheet(archive, [(example, ranking)], sheet)
    output.say("Now your own: nearpix ingest FOLDER, then nearpix query IMAGE")
