"""The peer baseline's two towers, and running its script. Random weights take the same time."""

import sys
from pathlib import Path

import numpy as np
from onnx import TensorProto

from nearpix.eval.benchmarks import peer_script
from nearpix.eval.benchmarks.peer_script import SIDE, TEXT_LENGTH
from nearpix.eval.benchmarks.timing import timed
from nearpix.retrieval import folders
from nearpix.retrieval.encoders.graph import Graph

LAYERS, HEAD_WIDTH, PATCH, VOCABULARY = 12, 64, 32, 49_408
VISION_WIDTH, TEXT_WIDTH, VECTOR_WIDTH = 768, 512, 512


def index(folder: Path, database: Path) -> float:
    """The seconds that the whole script takes to index a folder of JPEGs."""
    return _run("index", _model("vision"), database, folder)


def first_answer(database: Path, asked: Path | str) -> float:
    """Seconds from a cold start to the answer for an image or words."""
    task, tower = ("image", "vision") if isinstance(asked, Path) else ("words", "text")
    return _run(task, _model(tower), database, asked)


def _run(*arguments: object) -> float:
    return timed([sys.executable, "-P", peer_script.__file__, *arguments])


def _model(tower: str) -> Path:
    if not (file := folders.cache() / f"peer-{tower}.onnx").exists():
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(_Tower().vision() if tower == "vision" else _Tower().text())
    return file


class _Tower:
    """In ONNX's standard operators, as an export has them. ONNX Runtime fuses what it can."""

    def __init__(self) -> None:
        self.g, self.random = Graph(), np.random.default_rng(0)

    def vision(self) -> bytes:
        g, width, patches = self.g, VISION_WIDTH, (SIDE // PATCH) ** 2
        x = g("Conv", "input", self.weights(width, 3, PATCH, PATCH), strides=[PATCH, PATCH])
        x = g("Transpose", g("Reshape", x, [0, width, patches]), perm=[0, 2, 1])
        x = g("Add", g("Pad", x, [0, 1, 0, 0, 0, 0]), self.weights(patches + 1, width))
        vector = self.layers(x, width)
        return g.finish("input", TensorProto.FLOAT, (None, 3, SIDE, SIDE), {"vector": vector})

    def text(self) -> bytes:
        x = self.g("Gather", self.weights(VOCABULARY, TEXT_WIDTH), "input")
        vector = self.layers(self.g("Add", x, self.weights(TEXT_LENGTH, TEXT_WIDTH)), TEXT_WIDTH)
        return self.g.finish("input", TensorProto.INT64, (None, TEXT_LENGTH), {"vector": vector})

    def layers(self, x: str, width: int) -> str:
        g = self.g
        for _ in range(LAYERS):
            normal, by_head = self.normalised(x, width), [0, 0, -1, HEAD_WIDTH]
            queries, keys, values = (
                g("Transpose", g("Reshape", self.linear(normal, width, width), by_head), perm=perm)
                for perm in ([0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3])
            )
            shares = g("Softmax", g("Mul", g("MatMul", queries, keys), HEAD_WIDTH**-0.5))
            mixed = g("Transpose", g("MatMul", shares, values), perm=[0, 2, 1, 3])
            x = g("Add", x, self.linear(g("Reshape", mixed, [0, 0, width]), width, width))
            hidden = g("Gelu", self.linear(self.normalised(x, width), width, 4 * width))
            x = g("Add", x, self.linear(hidden, 4 * width, width))
        first = self.normalised(g("Gather", x, 0, axis=1), width)
        return g("LpNormalization", self.linear(first, width, VECTOR_WIDTH))

    def linear(self, x: str, inputs: int, outputs: int) -> str:
        product = self.g("MatMul", x, self.weights(inputs, outputs))
        return self.g("Add", product, self.weights(outputs))

    def normalised(self, x: str, width: int) -> str:
        return self.g("LayerNormalization", x, 1 + self.weights(width), self.weights(width))

    def weights(self, *shape: int) -> np.typing.NDArray[np.float32]:
        return 0.02 * self.random.standard_normal(shape, np.float32)
