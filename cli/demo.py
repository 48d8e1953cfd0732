"""The `demo` command."""

import tempfile
from pathlib import Path
from typing import Annotated

from PIL import Image
from typer import Option

from nearpix.cli import examples, options, output, results
from nearpix.cli.indexing import run_ingest
from nearpix.index.files import replacing
from nearpix.retrieval import Archive, folders
from nearpix.retrieval.sources import samples

QUERY, WORDS = "coffee.jpg", "a cat"
# Each crop's left, top, right and bottom as shares of the photo, and the degrees it is turned by.
_CROPS = {
    "left": ((0, 0.05, 0.7, 0.95), 0),
    "right": ((0.35, 0.15, 1, 1), 0),
    "close": ((0.2, 0.05, 0.75, 0.65), 0),
    "tilted": ((0.17, 0.17, 0.83, 0.83), 15),
}


def demo(
    probes: Annotated[
        str | None, Option(metavar="KIND", help="learned (the default), or classic: no download.")
    ] = None,
    words: Annotated[
        bool, Option("--words", help="Also search by words, with a download of 1.5 GB.")
    ] = False,
    sheet: options.Sheet = None,
    style: options.ListFormat = "table",
) -> None:
    """Search crops of a few sample photos, in a scratch index.

    Example: nearpix demo --sheet demo.png
    """
    image = examples.one(samples.folder() / QUERY)
    printer = results.Printer(style, False, sheet, 1, 5)
    # The crops outlive the index, so that the paths in the results can still be opened.
    crops = folders.cache() / "demo"
    _write_crops(crops)
    with tempfile.TemporaryDirectory(prefix="nearpix-demo-") as scratch:
        archive = Archive(scratch)
        output.say(
            "Indexing crops of the sample photos. "
            "A first run also fetches and compiles what it needs."
        )
        report = run_ingest(archive, crops, probes=probes, words=words)
        output.say(f"Indexed {report.added} crops. These are the nearest to {image.path.name}:")
        printer.show_ranking(archive, image, archive.query(image.source, top=5))
        if words:
            output.say(f"And these best fit the words: {WORDS}")
            printer.show_ranking(archive, WORDS, archive.query(text=WORDS, top=5))
    printer.finish()
    output.say("Now your own: nearpix ingest FOLDER, then nearpix query IMAGE or nearpix serve")


def _write_crops(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for path in samples.folder().glob("*.jpg"):
        with Image.open(path) as photo:
            for name, ((left, top, right, bottom), degrees) in _CROPS.items():
                width, height = photo.size
                box = left * width, top * height, right * width, bottom * height
                with replacing(folder / f"{path.stem}-{name}.jpg") as draft:
                    photo.rotate(degrees, Image.Resampling.BICUBIC).crop(box).save(
                        draft, quality=90
                    )
