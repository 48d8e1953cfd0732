"""Tiny ONNX encoders whose output NumPy can work out by itself."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from PIL import Image

SIDE, CELLS, VALUES = 16, 4, 12


def weights(seed=0, values=VALUES):
    cell = SIDE // CELLS
    return np.random.default_rng(seed).normal(size=(values, 3, cell, cell)).astype(np.float32)


def save(path, nodes, shape, arrays=None, kind=TensorProto.FLOAT, more_inputs=(), **saving):
    """A graph from the input `x` to the output `y`."""
    graph = helper.make_graph(
        nodes,
        "tiny",
        [helper.make_tensor_value_info(name, kind, shape) for name in ("x", *more_inputs)],
        [helper.make_empty_tensor_value_info("y")],
        [numpy_helper.from_array(np.asarray(v), name) for name, v in (arrays or {}).items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    path.parent.mkdir(parents=True, exist_ok=True)
    onnx.save(model, path, **saving)
    return path


def encoder(path, gives="vector", seed=0, shape=("n", 3, SIDE, SIDE), values=VALUES, **saving):
    """A convolution over 4 x 4 cells of x - 0.5. It gives a `vector`, `parts` or a `map`."""
    node, cell = helper.make_node, SIDE // CELLS
    last = {
        "map": [node("Identity", ["map"], ["y"])],
        "vector": [node("ReduceMean", ["map"], ["y"], axes=[2, 3], keepdims=0)],
        "parts": [
            node("Reshape", ["map", "flat"], ["rows"]),
            node("Transpose", ["rows"], ["y"], perm=[0, 2, 1]),
        ],
    }[gives]
    first = [
        node("Sub", ["x", "half"], ["centred"]),
        node("Conv", ["centred", "w"], ["map"], strides=[cell, cell]),
    ]
    arrays = {"w": weights(seed, values), "half": np.float32(0.5), "flat": [0, 0, -1]}
    return save(path, first + last, shape, arrays, **saving)


def parts_of(photo, seed=0, side=SIDE):
    """What `encoder` gives for a file, as (parts, values)."""
    with Image.open(photo) as image:
        pixels = np.asarray(image.convert("RGB").resize((side, side), Image.Resampling.BICUBIC))
    cell = SIDE // CELLS
    cells = (pixels / 255 - 0.5).reshape(side // cell, cell, side // cell, cell, 3)
    return np.einsum("aybxc,vcyx->abv", cells, weights(seed)).reshape(-1, VALUES)


def vector_of(photo, seed=0, side=SIDE):
    mean = parts_of(photo, seed, side).mean(axis=0)
    return mean / np.linalg.norm(mean)
