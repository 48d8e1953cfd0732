"""A brief way to write an ONNX graph: `graph("Add", x, bias)` names the sum."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, helper, numpy_helper

# ONNX Runtime's own fused operators, which are not in the ONNX standard.
_RUNTIME_OPERATORS = ("FastGelu", "FusedMatMul", "MatMulIntegerToFloat")


class Graph:
    """A graph being written. Its values are known by their names, which are strings."""

    def __init__(self) -> None:
        self._nodes: list[NodeProto] = []
        self._constants: list[TensorProto] = []

    def __call__(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        """Add a node with one output, and return that output's name."""
        return self.several(1, operator, *inputs, **attributes)[0]

    def several(self, count: int, operator: str, *inputs: Any, **attributes: Any) -> list[str]:
        """Add a node with `count` outputs. An input is a name, or else a constant."""
        outputs = [f"n{len(self._nodes)}_{i}" for i in range(count)]
        domain = "com.microsoft" if operator in _RUNTIME_OPERATORS else ""
        names = [self._name(value) for value in inputs]
        self._nodes.append(helper.make_node(operator, names, outputs, domain=domain, **attributes))
        return outputs

    def finish(
        self, source: str, element: int, shape: tuple[int | None, ...], outputs: Mapping[str, str]
    ) -> bytes:
        """The bytes of an ONNX file.

        Args:
            source: The name of the one input, an array.
            element: The type of that array's elements, such as `TensorProto.UINT8`.
            shape: That array's shape.
            outputs: The public name of each float32 output, and the value that it gives.
        """
        ends = [helper.make_node("Identity", [value], [name]) for name, value in outputs.items()]
        graph = helper.make_graph(
            self._nodes + ends,
            "nearpix",
            [helper.make_tensor_value_info(source, element, shape)],
            [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs],
            self._constants,
        )
        opsets = [helper.make_opsetid("", 20), helper.make_opsetid("com.microsoft", 1)]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=9)
        return bytes(model.SerializeToString())

    def _name(self, value: Any) -> str:
        if isinstance(value, str):
            return value
        array = np.asarray(value)
        array = array.astype(np.float32) if array.dtype.kind == "f" else array
        self._constants.append(numpy_helper.from_array(array, f"c{len(self._constants)}"))
        return str(self._constants[-1].name)
