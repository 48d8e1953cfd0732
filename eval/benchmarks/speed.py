"""Ingest and a cold query, side by side with the baselines and the peer."""

import tempfile
from functools import partial
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from nearpix.eval.benchmarks import baseline, peer
from nearpix.eval.benchmarks.baseline import ONE_MODEL, TWO_MODELS
from nearpix.eval.benchmarks.timing import NEARPIX, markdown, timed
from nearpix.retrieval.sources import samples
from nearpix.retrieval.sources.walk import images_in

_BASELINES = {"baseline": ONE_MODEL, "two-model baseline": TWO_MODELS}


def main(
    folder: Path,
    repeat: Annotated[int, typer.Option(help="Time this many distinct copies of each file.")] = 1,
    detail: Annotated[list[str] | None, typer.Option(help="Also time these, or classic.")] = None,
    torch: Annotated[bool, typer.Option(help="Time the PyTorch baselines too.")] = True,
) -> None:
    """Our times and the peer's are of whole commands. The baselines' leave out their start-up."""
    if repeat > 1:
        with tempfile.TemporaryDirectory() as scratch:
            for number, path in enumerate(images_in(folder) * repeat):
                # Decoders ignore what follows an image, but it makes the content distinct.
                Path(scratch, f"{number}{path.suffix}").write_bytes(
                    path.read_bytes() + b"%d" % number
                )
            main(Path(scratch), 1, detail, torch)
        return
    paths, stranger = images_in(folder.resolve()), samples.folder() / "rocket.jpg"
    choices = {"default": [], "`--no-words`": ["--no-words"]}
    for name in detail or ():
        choices[name] = ["--probes" if name == "classic" else "--detail", name]
    with tempfile.TemporaryDirectory() as scratch:
        vectors = {models: Path(scratch, f"{models}.npz") for models in (ONE_MODEL, TWO_MODELS)}
        for name, options in choices.items():  # Fetching, building and compiling happen once ever.
            timed([NEARPIX, "ingest", stranger.parent, "--index", f"{scratch}/{name}1", *options])
        peer.index(stranger.parent, Path(scratch, "first.db"))
        rates = {"peer": len(paths) / peer.index(folder, database := Path(scratch, "peer.db"))}
        for name, models in _BASELINES.items() if torch else ():
            rates[name] = len(paths) / baseline.embed(paths, vectors[models], models)
        rivals = dict(rates)
        for name, options in choices.items():
            command = [NEARPIX, "ingest", folder, "--index", Path(scratch, name), *options]
            rates[name] = len(paths) / timed(command)
        markdown(
            [f"Ingest of {len(paths):,}", "a second", *(f"times the {name}" for name in rivals)],
            (
                [name, f"{rate:.1f}", *(f"{rate / theirs:.2f}" for theirs in rivals.values())]
                for name, rate in rates.items()
            ),
        )

        def cold(label: str, index: str, asked: Path | str, models: str) -> list[str]:
            words = ["--text"] * isinstance(asked, str)
            query = [NEARPIX, "query", *words, asked, "--index", Path(scratch, index)]
            runs = [partial(timed, query), partial(peer.first_answer, database, asked)]
            runs += [partial(baseline.first_answer, vectors[models], asked, models)] * torch
            ours, *others = np.median([[run() for run in runs] for _ in range(7)], axis=0)
            pairs = ((f"{theirs:.2f}", f"{theirs / ours:.1f}") for theirs in others)
            return [label, f"{ours:.2f}", *(cell for pair in pairs for cell in pair)]

        rows = [
            cold("an image", "default", stranger, TWO_MODELS),
            cold("words", "default", "a red bus", TWO_MODELS),
            cold("an image, with one model", "`--no-words`", stranger, ONE_MODEL),
        ]
        header = ["Cold query, median of 7", "nearpix, s", "peer, s", "times faster"]
        markdown(header + ["baseline, s", "times faster"] * torch, rows)


if __name__ == "__main__":
    typer.run(main)
