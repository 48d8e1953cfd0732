"""The ranges of a model's channels, which `linear.Int8` needs in order to round them well.

They tune the rounding and nothing else. They are measured once and ship in the package, so that
every machine builds the same graph. To measure them for an encoder in `models.ENCODERS`:

    python -m nearpix.retrieval.encoders.calibration NAME [IMAGE ...]

New ranges change an encoder's output slightly, and need a new `graph_cache.GRAPH_VERSION`.
"""

import argparse
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from nearpix.index.arrays import Array
from nearpix.index.errors import NearpixError
from nearpix.index.files import replacing
from nearpix.retrieval.encoders import calibration_photos, calibration_texts, transformer, weights
from nearpix.retrieval.encoders.linear import Ranges
from nearpix.retrieval.encoders.models import ENCODERS, Encoder, Schedule
from nearpix.retrieval.encoders.session import INPUT, TEXT_OUTPUT, Session, Tokens, load
from nearpix.retrieval.encoders.tokenizer import Tokenizer
from nearpix.retrieval.sources.decoding import Picture, decode

_SCHEDULE = Schedule(16)


def measure(encoder: Encoder, pictures: Sequence[Picture]) -> Ranges:
    """The centre and spread of each channel that int8 balances.

    Args:
        encoder: The model, which is run in float32.
        pictures: A few varied photos.
    """
    session = Session(transformer.write(encoder, weights.fetch(encoder), _SCHEDULE, None))
    names = [name for name in session.outputs if name not in Tokens._fields]
    runs = [session.run(picture, names) for picture in pictures]
    return _ranges(names, runs)


def measure_text(encoder: Encoder, texts: Sequence[str]) -> Ranges:
    """The same as `measure` for the encoder's text tower, on a few varied `texts`."""
    tower, published = encoder.text_tower(), weights.fetch(encoder)
    tokenizer = Tokenizer(weights.fetch_tokenizer(encoder), tower.length)
    graph, table = load(transformer.write_text(encoder, published, None)), published[tower.table]
    names = [output.name for output in graph.get_outputs() if output.name != TEXT_OUTPUT]
    return _ranges(names, [graph.run(names, {INPUT: table[tokenizer.ids(t)]}) for t in texts])


def _ranges(names: Sequence[str], runs: Sequence[Sequence[Array]]) -> Ranges:
    ranges = {}
    for name, outputs in zip(names, zip(*runs, strict=True), strict=True):
        values = np.concatenate(outputs)
        centre = values.mean(axis=0)
        # The fourth moment follows the peaks, which set the range, more than the variance does.
        spread = np.mean(np.square((values - centre) ** 2), axis=0) ** 0.25
        ranges[name] = np.stack([centre, spread])
    return ranges


def shipped(encoder: Encoder) -> Ranges:
    """The ranges that the package holds for `encoder`."""
    if not _file(encoder).exists():
        raise NearpixError(
            f"{_file(encoder)} is missing; make it with: python -m {__name__} {encoder.name}"
        )
    with np.load(_file(encoder)) as ranges:
        return dict(ranges)


def main(arguments: Sequence[str] | None = None) -> None:
    """Measure an encoder's ranges and save them. `arguments` default to the command line's."""
    parser = argparse.ArgumentParser(description="Measure an encoder's ranges for int8.")
    parser.add_argument("encoder", choices=ENCODERS)
    parser.add_argument("images", nargs="*", type=Path, help="default: six of scikit-image's")
    parser.add_argument("--out", type=Path, help="default: the package's own file")
    options = parser.parse_args(arguments)
    encoder = ENCODERS[options.encoder]
    pictures = [decode(path.read_bytes(), path.name) for path in options.images]
    ranges = measure(encoder, pictures or calibration_photos.load())
    if encoder.text:
        ranges = {**ranges, **measure_text(encoder, calibration_texts.TEXTS)}
    with replacing(options.out or _file(encoder)) as draft, draft.open("wb") as file:
        np.savez(file, allow_pickle=False, **ranges)


def _file(encoder: Encoder) -> Path:
    return Path(__file__).with_name(f"{encoder.name}.ranges.npz")


if __name__ == "__main__":
    main()
