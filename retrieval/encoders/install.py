"""Building the int8 graph, once on each machine."""

import logging
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from nearpix.index import locks
from nearpix.index.arrays import Array
from nearpix.retrieval.encoders import runtime, transformer, weights
from nearpix.retrieval.encoders.models import DINOV2, Schedule
from nearpix.retrieval.sources import samples
from nearpix.retrieval.sources.decoding import decode

_CALIBRATION = (
    "astronaut.png",
    "coffee.png",
    "chelsea.png",
    "rocket.jpg",
    "camera.png",
    "coins.png",
)


def install(detail: Schedule, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with locks.holding(path.with_suffix(".lock")):
        if path.exists():
            return
        published = weights.fetch()
        logging.getLogger("nearpix").info(
            "Preparing %s for this machine; this is done once.", DINOV2.repository
        )
        draft = path.with_suffix(".draft")
        draft.write_bytes(transformer.build(published, detail, _ranges(published)))
        draft.replace(path)


def _ranges(published: Mapping[str, Array]) -> transformer.Ranges:
    """Each channel's centre and spread on a few photos. They tune the rounding, nothing else."""
    detail = Schedule(16, {})
    session = runtime.open_session(transformer.build(published, detail, None))
    taps = [output.name for output in session.get_outputs()][len(runtime.Tokens._fields) :]
    pictures = [decode((samples.folder() / name).read_bytes()) for name in _CALIBRATION]
    runs = [session.run(taps, {"pixels": runtime.token_pixels(p, detail.side)}) for p in pictures]
    ranges = {}
    for tap, outputs in zip(taps, zip(*runs, strict=True), strict=True):
        values = np.concatenate(outputs)
        centre = values.mean(axis=0)
        # The fourth moment follows the peaks, which set the range, more than the variance does.
        ranges[tap] = centre, np.mean(np.square((values - centre) ** 2), axis=0) ** 0.25
    return ranges
