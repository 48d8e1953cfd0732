"""Linear layers, in float32 or in int8.

In int8 the weights are rounded once, and the input on each run, to 256 levels between its least
and greatest value. A few large channels would use up those levels, so each channel is first
centred and scaled, and the weights undo that. This is the balancing of SmoothQuant (Xiao et al.
2023), but with moments where it takes maxima. A range fixed beforehand would save only a hundredth
of the time.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from nearpix.index.arrays import Array
from nearpix.retrieval.encoders.graph import Graph

Ranges = Mapping[str, Array]
"""For each balanced input, by name, two rows: its channels' centres, and their spreads."""

_GELU_LEAST = -0.17
_LEVELS_BELOW_ZERO = 20


class Balance(NamedTuple):
    """An input x is balanced as (x − centre) / scale."""

    centre: Array
    scale: Array


class Linear(NamedTuple):
    """x·weightᵀ + bias, with a row of `weight` for each output."""

    weight: Array
    bias: Array

    def times(self, gain: Array) -> "Linear":
        """This layer with each output multiplied by its gain."""
        return Linear(self.weight * gain[:, None], self.bias * gain)

    def balancing(self, balance: Balance) -> "Linear":
        """This layer with its output balanced."""
        weight, bias = self.times(1 / balance.scale)
        return Linear(weight, bias - balance.centre / balance.scale)

    def undoing(self, balance: Balance) -> "Linear":
        """The layer that gives this one's output from a balanced input."""
        return Linear(self.weight * balance.scale, self.bias + self.weight @ balance.centre)

    def split(self, pieces: int) -> list["Linear"]:
        """Layers that each give an equal share of the outputs."""
        return list(map(Linear, np.split(self.weight, pieces), np.split(self.bias, pieces)))


@dataclass(frozen=True)
class Float32:
    """Linear layers as published."""

    def balance(self, name: str, layer: Linear) -> Balance:
        """The balance that changes nothing."""
        return Balance(np.zeros(layer.weight.shape[1]), np.ones(layer.weight.shape[1]))

    def apply(self, g: Graph, x: str, *layers: Linear) -> list[str]:
        """Each layer's output for the rows of `x`.

        The weights come first, as only a second factor is repacked, and then sums in another order.
        """
        products = (g("Gemm", weight, x, transB=1) for weight, _ in layers)
        return [
            g("Add", g("Transpose", p), one.bias) for p, one in zip(products, layers, strict=True)
        ]

    def apply_to_hidden(self, g: Graph, x: str, layer: Linear) -> str:
        """The output of an MLP's second layer."""
        return self.apply(g, x, layer)[0]


@dataclass(frozen=True)
class Int8:
    """Linear layers as products of integers. `Encoder` explains `scale_each_token`."""

    ranges: Ranges
    scale_each_token: bool

    def balance(self, name: str, layer: Linear) -> Balance:
        """The balance that shares each channel's range evenly between input `name` and `layer`."""
        centre, spread = self.ranges[name]
        relative = layer.weight / np.abs(layer.weight).max(axis=1, keepdims=True)
        weight_spread = np.sqrt(np.mean(relative**2, axis=0))
        return Balance(centre, np.sqrt((spread + 1e-4) / (weight_spread + 1e-4)))

    def apply(self, g: Graph, x: str, *layers: Linear) -> list[str]:
        """Each layer's output for the rows of `x`, which is rounded once for them all."""
        levels, step, zero = g.several(3, "DynamicQuantizeLinear", x)
        return [_product(g, levels, step, zero, *layer) for layer in layers]

    def apply_to_hidden(self, g: Graph, x: str, layer: Linear) -> str:
        """The output of an MLP's second layer. Only its input has very large tokens."""
        if not self.scale_each_token:
            return self.apply(g, x, layer)[0]
        # One zero level serves all the tokens, so even the finest steps must reach GELU's least.
        steps = g("Mul", g("ReduceMax", x, [1]), 1 / (255 - _LEVELS_BELOW_ZERO))
        steps = g("Max", steps, -_GELU_LEAST / _LEVELS_BELOW_ZERO)
        zero, each = np.uint8(_LEVELS_BELOW_ZERO), g("Reshape", steps, [-1])
        levels = g("QuantizeLinear", x, each, g("Expand", zero, g("Shape", each)), axis=0)
        product = _product(g, levels, 1.0, zero, layer.weight, np.zeros_like(layer.bias))
        return g("Add", g("Mul", product, steps), layer.bias)


Precision = Float32 | Int8


def _product(g: Graph, levels: str, step: Any, zero: Any, weight: Array, bias: Array) -> str:
    # Only ±64: AVX2 adds pairs of products in 16 bits, which ±127 would saturate.
    steps = np.abs(weight).max(axis=1) / 64 + 1e-12
    rounded = np.rint(weight.T / steps).astype(np.int8)
    return g("MatMulIntegerToFloat", levels, rounded, step, steps, zero, "", bias)
