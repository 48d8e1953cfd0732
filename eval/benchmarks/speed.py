"""Ingest and a cold query, side by side with the baseline."""

import statistics
import tempfile
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from nearpix.eval.benchmarks import baseline
from nearpix.eval.benchmarks.baseline import ONE_MODEL, TWO_MODELS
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
    choices = {"default": [], "`--no-words`": ["--no-words"]}
    for name in detail or ():
        choices[name] = ["--probes" if name == "classic" else "--detail", name]
    with tempfile.TemporaryDirectory() as scratch:
        vectors = {models: Path(scratch, f"{models}.npz") for models in (ONE_MODEL, TWO_MODELS)}
        for name, options in choices.items():  # Fetching, building and compiling happen once ever.
            timed([NEARPIX, "ingest", stranger.parent, "--index", f"{scratch}/{name}1", *options])
        one, two = (len(paths) / baseline.embed(paths, vectors[m], m) for m in vectors)
        rates = {"baseline": one, "two-model baseline": two}
        for name, options in choices.items():
            command = [NEARPIX, "ingest", folder, "--index", Path(scratch, name), *options]
            rates[name] = len(paths) / timed(command)
        markdown(
            [f"Ingest of {len(paths):,}", "a second", "times the baseline", "times the two-model"],
            ([name, f"{r:.1f}", f"{r / one:.2f}", f"{r / two:.2f}"] for name, r in rates.items()),
        )

        def cold(label: str, index: str, asked: Path | str, models: str) -> list[str]:
            words = ["--text"] * isinstance(asked, str)
            query = [NEARPIX, "query", *words, asked, "--index", Path(scratch, index)]
            theirs = partial(baseline.first_answer, vectors[models], asked, models)
            pairs = [(theirs(), timed(query)) for _ in range(7)]
            slow, quick = map(statistics.median, zip(*pairs, strict=True))
            return [label, f"{slow:.2f}", f"{quick:.2f}", f"{slow / quick:.1f}"]

        rows = [
            cold("an image", "default", stranger, TWO_MODELS),
            cold("words", "default", "a red bus", TWO_MODELS),
            cold("an image, with one model", "`--no-words`", stranger, ONE_MODEL),
        ]
        markdown(["Cold query, median of 7", "baseline, s", "nearpix, s", "times faster"], rows)


if __name__ == "__main__":
    typer.run(main)
