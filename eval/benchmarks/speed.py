"""Ingest and a cold query, side by side with the baseline."""

import statistics
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from nearpix.eval.benchmarks import baseline
from nearpix.eval.benchmarks.timing import NEARPIX, markdown, timed
from nearpix.retrieval.sources import samples
from nearpix.retrieval.sources.walk import images_in


def main(
    folder: Path,
    repeat: Annotated[int, typer.Option(help="Time this many distinct copies of each file.")] = 1,
    detail: Annotated[list[str] | None, typer.Option(help="Also time these, or classic.")] = None,
) -> None:
    """Our times are those of whole commands. The baseline's rate leaves out its start-up."""
    if repeat > 1:
        with tempfile.TemporaryDirectory() as scratch:
            for number, path in enumerate(images_in(folder) * repeat):
                # Decoders ignore what follows an image, but it makes the content distinct.
                Path(scratch, f"{number}{path.suffix}").write_bytes(
                    path.read_bytes() + b"%d" % number
                )
            main(Path(scratch), 1, detail)
        return
    paths, stranger = images_in(folder.resolve()), samples.folder() / "rocket.jpg"
    choices = {
        d: ["--probes" if d == "classic" else "--detail", d] for d in ["normal", *(detail or ())]
    }
    for options in choices.values():  # Fetching, building and compiling happen once ever.
        timed([NEARPIX, "compare", stranger, stranger, *options])
    vectors = baseline.kept_vectors(paths)
    theirs = len(paths) / baseline.embed(paths, vectors)
    with tempfile.TemporaryDirectory() as scratch:

        def rates() -> Iterator[list[str]]:
            yield ["baseline", f"{theirs:.1f}", "1"]
            for name, options in choices.items():
                command = [NEARPIX, "ingest", folder, "--index", Path(scratch, name), *options]
                ours = len(paths) / timed(command)
                yield [name, f"{ours:.1f}", f"{ours / theirs:.2f}"]

        markdown(
            [f"Ingest of {len(paths):,} images", "images a second", "times the baseline"], rates()
        )
        query = [NEARPIX, "query", stranger, "--index", Path(scratch, "normal")]
        pairs = [(baseline.first_answer(vectors, stranger), timed(query)) for _ in range(7)]
    slow, quick = map(statistics.median, zip(*pairs, strict=True))
    rows = [["baseline", f"{slow:.2f}", "1"], ["normal", f"{quick:.2f}", f"{slow / quick:.1f}"]]
    markdown(["Cold query", "seconds, median of 7", "times faster"], rows)


if __name__ == "__main__":
    typer.run(main)
