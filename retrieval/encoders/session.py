"""Running a graph in ONNX Runtime, one picture at a time, so that no other affects the result."""

import itertools
import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from nearpix.index.arrays import Array
from nearpix.retrieval.encoders import graph_file
from nearpix.retrieval.sources.decoding import Picture

INPUT = "pixels"
TEXT_OUTPUT = "vector"
_RUNS_BEFORE_REPACKING = 2  # Enough for a query, or a comparison.


class Tokens(NamedTuple):
    """What an encoder makes of a picture.

    Attributes:
        values: A row for each token. The first stands for the whole picture: it is the class
            token, or the pooling head's output. The others are patch tokens, after merging.
        attention: How much the first row took from each token. It sums to 1.
        sizes: How many patches each token stands for, and 1 for the first.
        assignment: A square with a cell for each patch, which gives the row that it ended in.
    """

    values: Array
    attention: Array
    sizes: Array
    assignment: Array


def library() -> Any:
    """ONNX Runtime, imported so that it sends no telemetry."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # It is read during the import.
    import onnxruntime

    return onnxruntime


def load(graph: Path | bytes, repack: bool = True, optimise: bool = False, threads: int = 1) -> Any:
    """ONNX Runtime's session for a graph.

    Args:
        graph: An ONNX model, or a file that `graph_file.pack` made of one.
        repack: Whether to copy the weights into the order that suits this processor. That takes
            as long as two runs, and saves a tenth of each.
        optimise: Whether to fuse its nodes. Ours are written fused, so it would only slow a start.
        threads: How many share a run. Ingest runs one image on each core, and so wants one.
    """
    onnxruntime = library()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.force_spinning_stop", "1")  # Idle between runs.
    options.log_severity_level = 4
    if not optimise:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.add_session_config_entry("session.disable_prepacking", "0" if repack else "1")
    if isinstance(graph, Path):
        folder = "session.model_external_initializers_file_folder_path"
        options.add_session_config_entry(folder, os.fsencode(graph.parent))
        graph = graph_file.model(graph)
    return onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])


class Session:
    """A loaded vision tower. Threads may share it.

    Args:
        graph: What `transformer.write` gave, or the file in which it is kept.
        repack_late: As in `Encoder`.
    """

    def __init__(self, graph: Path | bytes, repack_late: bool = False) -> None:
        self._graph, self._repack_late, self._runs = graph, repack_late, itertools.count()
        self._loaded = load(graph, repack=not repack_late)
        patches, patch_bytes = self._loaded.get_inputs()[0].shape
        self._side, self._patch = math.isqrt(patches), math.isqrt(patch_bytes // 3)
        self.outputs: list[str] = [output.name for output in self._loaded.get_outputs()]

    def tokens(self, picture: Picture) -> Tokens:
        """The tokens of the whole `picture`, squeezed to a square."""
        values, attention, sizes, assignment = self.run(picture, Tokens._fields)
        return Tokens(values, attention, sizes, assignment.astype(int).reshape(self._side, -1))

    def run(self, picture: Picture, outputs: Sequence[str]) -> list[Array]:
        """The named `outputs` for the whole `picture`, squeezed to a square."""
        if self._repack_late and next(self._runs) == _RUNS_BEFORE_REPACKING:
            self._loaded = load(self._graph)
        side, patch = self._side, self._patch
        square = picture.resized((side * patch, side * patch))
        patches = square.reshape(side, patch, side, patch * 3).swapaxes(1, 2).reshape(side**2, -1)
        return list(self._loaded.run(list(outputs), {INPUT: patches}))
