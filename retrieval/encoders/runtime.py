"""Running the model on one picture at a time, so that its output depends on nothing else."""

import os
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from nearpix.index.arrays import Array
from nearpix.retrieval import folders
from nearpix.retrieval.encoders.models import Encoder
from nearpix.retrieval.sources.decoding import Picture

# Part of the built file's name. Raise it when the graph or a detail changes.
RECIPE = 2


class Tokens(NamedTuple):
    """The class token, then the merged patch tokens, with their attention and patch counts.

    `assignment` is a square with a cell for each patch, which gives the token that it ended in.
    """

    values: Array
    attention: Array
    sizes: Array
    assignment: Array


def tokens(encoder: Encoder, picture: Picture, detail: str) -> Tokens:
    pixels = token_pixels(picture, encoder.schedules[detail].side)
    values, attention, sizes, assignment = _session(encoder, detail).run(None, {"pixels": pixels})
    return Tokens(
        values,
        attention,
        sizes[:, 0],
        assignment[1:].astype(int).reshape(encoder.schedules[detail].side, -1),
    )


def token_pixels(picture: Picture, side: int) -> Array:
    """The whole picture, squeezed to a square, as one row of 14 × 14 pixels for each token."""
    square = picture.resized((side * 14, side * 14))
    return square.reshape(side, 14, side, 14 * 3).swapaxes(1, 2).reshape(side * side, -1)


def prepare(encoder: Encoder, detail: str) -> Path:
    """The built graph's file. The first call downloads the weights and builds it."""
    path = folders.cache() / "models" / f"{encoder.sha256[:12]}-{detail}-{RECIPE}.onnx"
    if not path.exists():
        from nearpix.retrieval.encoders.install import install

        install(encoder.schedules[detail], path)
    return path


def open_session(model: Path | bytes) -> Any:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # Ingest runs one image on each core.
    options.log_severity_level = 4
    # The graph is written fused, so optimising it would only slow a cold start.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


@cache
def _session(encoder: Encoder, detail: str) -> Any:
    path = prepare(encoder, detail)
    try:
        return open_session(path)
    except Exception:  # A damaged file; ONNX Runtime's errors share no narrower base.
        path.unlink(missing_ok=True)
        return open_session(prepare(encoder, detail))
