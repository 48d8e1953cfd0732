"""The `demo` command."""

import tempfile
from functools import partial
from typing import Annotated

from typer import Option

from nearpix.cli import examples, options, output, results
from nearpix.cli.indexing import run_ingest
from nearpix.retrieval import Archive
from nearpix.retrieval.sources import samples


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
        printer.show(
            image.path,
            ranking,
            partial(results.ranking_tiles, archive, image, None, ranking),
            results.NOTHING_NEAR,
        )
    printer.finish()
    output.say("Now your own: nearpix ingest FOLDER, then nearpix query IMAGE or nearpix serve")
