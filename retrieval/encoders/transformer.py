"""Any `Encoder`'s vision transformer, written as an ONNX graph."""

import numpy as np
from onnx import TensorProto

from nearpix.index.arrays import Array
from nearpix.retrieval.encoders import positions
from nearpix.retrieval.encoders.graph import Graph
from nearpix.retrieval.encoders.linear import Float32, Int8, Linear, Precision, Ranges
from nearpix.retrieval.encoders.merging import Merger
from nearpix.retrieval.encoders.models import Encoder, MlpNames, PoolingNames, Schedule
from nearpix.retrieval.encoders.session import INPUT, Tokens
from nearpix.retrieval.encoders.weights import Weights


def write(encoder: Encoder, weights: Weights, schedule: Schedule, ranges: Ranges | None) -> bytes:
    """The ONNX file that maps a picture's patches to the fields of `Tokens`.

    Args:
        encoder: The network's shape, and the names of its weights.
        weights: Its published tensors.
        schedule: How many tokens it starts with, and where they merge.
        ranges: What `calibration` measured, for a graph in int8. With None the graph is in
            float32, and has a further output for each input whose range int8 needs.
    """
    precision = Float32() if ranges is None else Int8(ranges, encoder.scale_each_token)
    return _Writer(encoder, weights, schedule, precision).write()


class _Writer:
    """Each method adds a part of the network. `x` is always the tokens, one to a row."""

    def __init__(
        self, encoder: Encoder, weights: Weights, schedule: Schedule, precision: Precision
    ) -> None:
        self.encoder, self.shape, self.names = encoder, encoder.architecture, encoder.names
        self.weights, self.schedule, self.precision = weights, schedule, precision
        self.graph = Graph()
        self.class_tokens = 0 if isinstance(self.names.summary, PoolingNames) else 1
        self.merger = Merger(self.graph, schedule.side**2, self.class_tokens)
        # The graph's values that int8 balances, by the names under which `Ranges` has them.
        self.balanced_inputs: dict[str, str] = {}

    def write(self) -> bytes:
        g, keep = self.graph, self.schedule.keep
        x = self.embed()
        for layer in range(self.shape.layers):
            prefix = self.names.layer.format(layer)
            x, shares = self.attend(x, prefix)
            # In the last layer, a token matters only by what the class token takes from it.
            if self.class_tokens and layer == self.shape.layers - 1:
                attention = g("ReduceMean", g("Gather", shares, 0, axis=1), [0], keepdims=0)
            elif layer in keep:
                attention = self.mean_attention(shares)
            if layer in keep:
                x, attention = self.merger.merge(x, attention, keep[layer])
            x = self.mlp(x, prefix, self.names.mlp, self.precision)
        x = self.normalise(x, *self.weights.pair(self.names.final_norm))
        sizes = g("Reshape", self.merger.sizes, [-1])
        assignment = g("Cast", self.merger.assignment, to=TensorProto.FLOAT)
        if isinstance(self.names.summary, PoolingNames):
            # The pooled vector goes where a class token would be, so all outputs have one form.
            pooled, attention = self.pool(x, self.names.summary)
            x, attention = g("Concat", pooled, x, axis=0), g("Concat", [0.0], attention, axis=0)
            sizes, assignment = g("Concat", [1.0], sizes, axis=0), g("Add", assignment, 1.0)
        else:
            assignment = g("Gather", assignment, np.arange(self.schedule.side**2) + 1)
        outputs = dict(zip(Tokens._fields, (x, attention, sizes, assignment), strict=True))
        if isinstance(self.precision, Float32):
            outputs |= self.balanced_inputs
        return g.finish(INPUT, (self.schedule.side**2, 3 * self.shape.patch**2), outputs)

    def embed(self) -> str:
        """The first tokens. The pixels' normalisation is folded into the weights."""
        g, width = self.graph, self.shape.width
        table = self.weights[self.names.positions].reshape(-1, width)
        places = positions.resize(
            table[self.class_tokens :], self.schedule.side, self.shape.align_corners
        )
        weight, bias = self.weights.pair(self.names.patches)
        weight = weight.transpose(0, 2, 3, 1) / self.encoder.pixel_deviation
        offset = places + bias - (weight * self.encoder.pixel_mean).sum(axis=(1, 2, 3))
        pixels = g("Cast", INPUT, to=TensorProto.FLOAT)
        x = g("Gemm", pixels, weight.reshape(width, -1).T / 255, offset)
        if isinstance(self.names.summary, PoolingNames):
            return x
        class_token = self.weights[self.names.summary].reshape(1, width) + table[:1]
        return g("Concat", class_token, x, axis=0)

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

    def pool(self, x: str, names: PoolingNames) -> tuple[str, str]:
        """The pooling head's one row, and the attention that it gave each token.

        It stays in float32: it is a small part of the work, and its errors reach the vector whole.
        """
        g, exact = self.graph, Float32()
        stacked = Linear(self.weights[names.stacked_weight], self.weights[names.stacked_bias])
        query, key, value = stacked.split(3)
        weight, bias = query.times(self.query_gain())
        queries = g("Identity", self.weights[names.query].reshape(1, -1) @ weight.T + bias)
        mixed, shares = self.mix(queries, *exact.apply(g, x, key, value))
        (pooled,) = exact.apply(g, mixed, self.linear("", names.output))
        return self.mlp(pooled, "", names.mlp, exact), g("ReduceMean", shares, [0, 1], keepdims=0)

    def mix(self, *queries_keys_values: str) -> tuple[str, str]:
        """Multi-head attention: a row for each query, and the shares that it was mixed in."""
        g = self.graph
        by_head = [-1, self.shape.heads, self.shape.width // self.shape.heads]
        queries, keys, values = (g("Reshape", rows, by_head) for rows in queries_keys_values)
        # These flags read each head in place, where a Transpose would copy.
        scores = g("FusedMatMul", queries, keys, transB=1, transBatchA=1, transBatchB=1)
        shares = self.merger.softmax(scores)
        mixed = g("Transpose", g("FusedMatMul", shares, values, transBatchB=1), perm=[1, 0, 2])
        return g("Reshape", mixed, [-1, self.shape.width]), shares

    def mean_attention(self, shares: str) -> str:
        """What each token receives, averaged over all heads and queries."""
        g, rows = self.graph, self.shape.heads * self.merger.count
        mean = g("MatMul", np.full((1, rows), 1 / rows), g("Flatten", shares, axis=2))
        return g("Reshape", mean, [-1])

    def mlp(self, x: str, prefix: str, names: MlpNames, precision: Precision) -> str:
        """The tokens after an MLP. Its hidden channels are not balanced."""
        g = self.graph
        up, down = self.linear(prefix, names.up), self.linear(prefix, names.down, names.scale)
        normal, up = self.normalise_for(x, prefix + names.norm, up, precision)
        # FastGelu is the tanh form. It is quicker, and differs by less than int8's rounding.
        exact = self.shape.gelu == "exact" and isinstance(precision, Float32)
        hidden = g("Gelu" if exact else "FastGelu", *precision.apply(g, normal, up))
        return g("Add", x, *precision.apply(g, hidden, down))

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
        return self.graph("LayerNormalization", x, gain, shift, epsilon=self.shape.epsilon)

    def linear(self, prefix: str, name: str, scale: str | None = None) -> Linear:
        """A published linear layer, with the gains in the tensor `scale` folded in."""
        layer = Linear(*self.weights.pair(prefix + name))
        return layer if scale is None else layer.times(self.weights[prefix + scale])

    def query_gain(self) -> Array:
        """Attention's 1 / √(a head's width), to fold into the queries."""
        return np.full(self.shape.width, (self.shape.width / self.shape.heads) ** -0.5)
