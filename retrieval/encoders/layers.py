"""The layers that the vision and text towers share, written into an ONNX graph."""

from collections.abc import Mapping

import numpy as np

from nearpix.index.arrays import Array
from nearpix.retrieval.encoders.graph import Graph
from nearpix.retrieval.encoders.linear import Float32, Int8, Linear, Precision, Ranges
from nearpix.retrieval.encoders.merging import Merger
from nearpix.retrieval.encoders.models import Encoder, MlpNames
from nearpix.retrieval.encoders.session import INPUT
from nearpix.retrieval.encoders.weights import Weights


class Layers:
    """Each method adds a part of the network. `x` is always the tokens, one to a row.

    Args:
        encoder: The network's shape, and the names of its weights.
        weights: Its published tensors.
        ranges: What `calibration` measured, for int8, or None for float32.
        tokens: How many tokens there are at first, without a class token.
        class_tokens: 1 if there is a class token, and otherwise 0.
    """

    def __init__(
        self,
        encoder: Encoder,
        weights: Weights,
        ranges: Ranges | None,
        tokens: int,
        class_tokens: int = 0,
    ) -> None:
        self.shape, self.names, self.weights = encoder.architecture, encoder.names, weights
        self.precision = Float32() if ranges is None else Int8(ranges, encoder.scale_each_token)
        self.graph = Graph()
        self.merger = Merger(self.graph, tokens, class_tokens)
        # The graph's values that int8 balances, by the names under which `Ranges` has them.
        self.balanced_inputs: dict[str, str] = {}

    def finish(self, element: int, shape: tuple[int, ...], outputs: Mapping[str, str]) -> bytes:
        """The ONNX file. In float32 it also gives each input whose range int8 needs."""
        measured = self.balanced_inputs if isinstance(self.precision, Float32) else {}
        return self.graph.finish(INPUT, element, shape, {**outputs, **measured})

    def attend(self, x: str, prefix: str) -> tuple[str, str]:
        """The tokens after self-attention, and its shares, as (heads, tokens, tokens)."""
        g, names = self.graph, self.names.attention
        output = self.linear(prefix, names.output, names.scale)
        balance = self.precision.balance(prefix + names.output, output)
        query = self.linear(prefix, names.query).times(self.query_gain())
        # A row of attention sums to 1, so balancing the values balances what is mixed from them.
        value = self.linear(prefix, names.value).balancing(balance)
        three = zip(query, self.linear(prefix, names.key), value, strict=True)
        stacked = Linear(*map(np.concatenate, three))
        normal, stacked = self.normalise_for(x, prefix + names.norm, stacked, self.precision)
        mixed, shares = self.mix(*self.precision.apply(g, normal, *stacked.split(3)))
        self.balanced_inputs[prefix + names.output] = mixed
        return g("Add", x, *self.precision.apply(g, mixed, output.undoing(balance))), shares

    def mix(self, *queries_keys_values: str) -> tuple[str, str]:
        """Multi-head attention: a row for each query, and the shares that it was mixed in."""
        g = self.graph
        by_head = [-1, self.shape.heads, self.shape.width // self.shape.heads]
        queries, keys, values = (g("Reshape", rows, by_head) for rows in queries_keys_values)
        # ONNX Runtime's fused attention is no quicker on a CPU, and gives no shares.
        # These flags read each head in place, where a Transpose would copy.
        scores = g("FusedMatMul", queries, keys, transB=1, transBatchA=1, transBatchB=1)
        shares = self.merger.softmax(scores)
        mixed = g("Transpose", g("FusedMatMul", shares, values, transBatchB=1), perm=[1, 0, 2])
        return g("Reshape", mixed, [-1, self.shape.width]), shares

    def mlp(self, x: str, prefix: str, names: MlpNames, precision: Precision) -> str:
        """The tokens after an MLP. Its hidden channels are not balanced."""
        g = self.graph
        up, down = self.linear(prefix, names.up), self.linear(prefix, names.down, names.scale)
        normal, up = self.normalise_for(x, prefix + names.norm, up, precision)
        # FastGelu is the tanh form. It is quicker, and differs by less than int8's rounding.
        exact = self.shape.gelu == "exact" and isinstance(precision, Float32)
        hidden = g("Gelu" if exact else "FastGelu", *precision.apply(g, normal, up))
        return g("Add", x, precision.apply_to_hidden(g, hidden, down))

    def normalise_for(
        self, x: str, norm: str, layer: Linear, precision: Precision
    ) -> tuple[str, Linear]:
        """The tokens normalised and balanced in one step, and `layer` changed to take them so."""
        centre, scale = balance = precision.balance(norm, layer)
        gain, shift = self.weights.pair(norm)
        normal = self.normalise(x, gain / scale, (shift - centre) / scale)
        if precision is self.precision:  # The pooling head has its own, and needs no ranges.
            self.balanced_inputs[norm] = normal
        return normal, layer.undoing(balance)

    def normalise(self, x: str, gain: Array, shift: Array) -> str:
        """Layer normalisation."""
        return self.graph("LayerNormalization", x, gain, shift, epsilon=self.shape.epsilon)

    def linear(self, prefix: str, name: str, scale: str | None = None) -> Linear:
        """A published linear layer, with the gains in the tensor `scale` folded in."""
        layer = Linear(*self.weights.pair(prefix + name))
        return layer if scale is None else layer.times(self.weights[prefix + scale])

    def query_gain(self) -> Array:
        """Attention's 1 / √(a head's width), to fold into the queries."""
        return np.full(self.shape.width, (self.shape.width / self.shape.heads) ** -0.5)
