"""Running a user's ONNX file: RGB in [0, 1] and channels first in, a vector or its parts out."""

from functools import lru_cache
from pathlib import Path

import numpy as np

from nearpix.index.arrays import Array
from nearpix.index.errors import NearpixError
from nearpix.retrieval.encoders import session
from nearpix.retrieval.encoders.own import OwnModel, OwnModelError
from nearpix.retrieval.sources import hashing
from nearpix.retrieval.sources.decoding import Picture

OPEN_SIDE = 224  # For a graph that takes any height or width.
MOST_INPUT_VALUES = 1 << 26
MOST_BYTES = (1 << 31) - 1  # Of one ONNX file, which is a protocol buffer.
_FLOATS = {"tensor(float)": np.float32, "tensor(float16)": np.float16, "tensor(double)": np.float64}
received: dict[str, bytes] = {}
"""On a cluster's worker, which cannot see the index, its graphs by their SHA-256."""


class OwnGraph:
    """A loaded graph, whose input has been checked. `name` is for messages."""

    def __init__(self, graph: bytes, name: str) -> None:
        self._name = name
        try:
            self._loaded = session.load(graph, optimise=True)
        except Exception as error:  # ONNX Runtime's errors share no base class.
            raise NearpixError(f"ONNX Runtime cannot load {name}: {_cause(error)}") from error
        inputs = self._loaded.get_inputs()
        if len(inputs) != 1:
            names = ", ".join(one.name for one in inputs) or "none"
            raise NearpixError(f"{name} must have one input, the image, but has: {names}")
        self._input, declared = inputs[0], list(inputs[0].shape)
        self.outputs: list[str] = [output.name for output in self._loaded.get_outputs()]
        sizes = [size if isinstance(size, int) and size > 0 else None for size in declared]
        channels_last = len(sizes) > 2 and sizes[-1] == 3 and sizes[-3] != 3
        if len(sizes) not in (3, 4) or sizes[-3] not in (3, None) or channels_last:
            raise NearpixError(
                f"{name} must take RGB with channels first, as (batch, 3, height, width), "
                f"not {declared}"
            )
        if self._input.type not in _FLOATS:
            raise NearpixError(f"{name} must take floats from 0 to 1, not {self._input.type}")
        self.has_open_size = None in sizes[-2:]
        self.height, self.width = (size or OPEN_SIDE for size in sizes[-2:])
        self.batch = (sizes[0] or 1) if len(sizes) == 4 else 1
        self._shape = (self.batch, 3, self.height, self.width)[-len(sizes) :]
        if self.batch * 3 * self.height * self.width > MOST_INPUT_VALUES:
            raise NearpixError(
                f"{name} takes {declared}, which is over the limit of {MOST_INPUT_VALUES:,} values"
            )

    def run(self, picture: Picture) -> Array:
        """(values) or (parts, values), for the whole `picture` squeezed to the input's size."""
        planes = picture.resized((self.width, self.height)).transpose(2, 0, 1) / np.float32(255)
        # A fixed batch is filled with the one picture, so that no other affects the result.
        pixels = np.ascontiguousarray(
            np.broadcast_to(planes, self._shape), _FLOATS[self._input.type]
        )
        try:
            (output,) = self._loaded.run(self.outputs[:1], {self._input.name: pixels})
        except Exception as error:
            raise OwnModelError(f"{self._name} failed: {_cause(error)}") from error
        if not isinstance(output, np.ndarray) or output.dtype.kind not in "biuf":
            raise OwnModelError(f"the first output of {self._name} must be an array of numbers")
        batched = len(self._shape) == 4 and output.ndim > 1 and len(output) == self.batch
        one = output[0] if batched else output
        if one.ndim == 3:  # A map of features, channels first: each place is a part.
            one = one.reshape(len(one), one.shape[1] * one.shape[2]).T
        if one.ndim not in (1, 2) or not one.size or (self.batch > 1 and not batched):
            raise OwnModelError(
                f"{self._name} must give (batch, values), (batch, parts, values) or "
                f"(batch, values, height, width), not {output.shape}"
            )
        if not np.isfinite(one).all():
            raise OwnModelError(f"{self._name} gave NaN or infinity")
        return np.asarray(one[0] if one.ndim == 2 and len(one) == 1 else one)


def whole(file: Path) -> bytes:
    """A user's ONNX file, with any weights that lie in files beside it taken in."""
    import onnx

    try:
        _check_size(file, file.stat().st_size)
        model = onnx.load(file, format="protobuf")
    except OSError as error:
        raise NearpixError(f"cannot read {error.filename or file}: {error.strerror}") from error
    except NearpixError:
        raise
    except Exception as error:
        raise NearpixError(
            f"cannot read {file} as an ONNX model with its weights: {_cause(error)}"
        ) from error
    _check_size(file, model.ByteSize())
    return bytes(model.SerializeToString(deterministic=True))


def describe(model: OwnModel, picture: Picture) -> Array:
    """What an index's model makes of a picture, in the shape that it gave when it joined."""
    if model.kind == "vectors":
        raise NearpixError(
            f"{model.name} came from a file of vectors, which has none for this image; "
            "search for a whole image that it lists, or add the model with ingest --encoder"
        )
    output = opened(model).run(picture)
    expected = (model.parts, model.values) if model.parts else (model.values,)
    if output.shape != expected:
        raise OwnModelError(f"{model.name} gave the shape {output.shape}, and not {expected}")
    return output


@lru_cache(maxsize=8)
def opened(model: OwnModel) -> OwnGraph:
    """The index's copy, which then stays loaded."""
    return OwnGraph(received.get(model.sha256) or kept(model), model.name)


def kept(model: OwnModel) -> bytes:
    """The bytes of the index's copy, unless it is lost or damaged."""
    graph = model.graph.read_bytes() if model.graph and model.graph.is_file() else b""
    if hashing.sha256(graph) != model.sha256:
        raise NearpixError(
            f"the index's copy of {model.name} is lost or damaged; give the file to "
            "nearpix ingest --encoder again, or remove it with --drop"
        )
    return graph


def _check_size(file: Path, size: int) -> None:
    if size > MOST_BYTES:
        raise NearpixError(f"{file} is over the limit of 2 GiB; run it yourself, and use --vectors")


def _cause(error: Exception) -> str:
    return " ".join(str(error).split()) or type(error).__name__
