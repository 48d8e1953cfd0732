"""Any `Encoder`'s vision and text towers, written as ONNX graphs."""

import numpy as np
from onnx import TensorProto

from nearpix.retrieval.encoders import positions
from nearpix.retrieval.encoders.layers import Layers
from nearpix.retrieval.encoders.linear import Float32, Linear, Ranges
from nearpix.retrieval.encoders.models import Encoder, PoolingNames, Schedule
from nearpix.retrieval.encoders.session import INPUT, TEXT_OUTPUT, Tokens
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
    return _VisionTower(encoder, weights, schedule, ranges).write()


def write_text(encoder: Encoder, weights: Weights, ranges: Ranges | None) -> bytes:
    """The ONNX file that maps a text's rows of the token table to its vector.

    The arguments are those of `write`.
    """
    tower = encoder.text_tower()
    layers = Layers(encoder, weights, ranges, tower.length)
    g = layers.graph
    x = g("Add", INPUT, weights[tower.positions])
    for layer in range(encoder.architecture.layers):
        prefix = tower.layer.format(layer)
        x, _ = layers.attend(x, prefix)
        if layer == encoder.architecture.layers - 1:
            x = g("Gather", x, [tower.length - 1])  # Only the last position is read.
        x = layers.mlp(x, prefix, encoder.names.mlp, layers.precision)
    x = layers.normalise(x, *weights.pair(tower.final_norm))
    (vector,) = Float32().apply(g, x, layers.linear("", tower.head))
    shape = tower.length, encoder.architecture.width
    return layers.finish(TensorProto.FLOAT, shape, {TEXT_OUTPUT: vector})


class _VisionTower(Layers):
    """The layers, with patches before them, merging among them, and pooling after them."""

    def __init__(
        self, encoder: Encoder, weights: Weights, schedule: Schedule, ranges: Ranges | None
    ) -> None:
        self.encoder, self.schedule = encoder, schedule
        self.class_tokens = 0 if isinstance(encoder.names.summary, PoolingNames) else 1
        super().__init__(encoder, weights, ranges, schedule.side**2, self.class_tokens)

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
        return self.finish(
            TensorProto.UINT8, (self.schedule.side**2, 3 * self.shape.patch**2), outputs
        )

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
        layer = Linear(weight.reshape(width, -1) / 255, offset)
        if self.encoder.repack_late:
            (x,) = Float32().apply(g, pixels, layer)
        else:
            x = g("Gemm", pixels, layer.weight.T, layer.bias)
        if isinstance(self.names.summary, PoolingNames):
            return x
        class_token = self.weights[self.names.summary].reshape(1, width) + table[:1]
        return g("Concat", class_token, x, axis=0)

    def pool(self, x: str, names: PoolingNames) -> tuple[str, str]:
        """The pooling head's one row, and the attention that it gave each token.

        It stays in float32: it is a small part of the work, and its errors reach the vector whole.
        Its one query is fixed, so that is folded into the keys' layer, and the tokens are mixed
        before the values' layer. Neither layer then runs on every token.
        """
        g, exact, width = self.graph, Float32(), self.shape.width
        stacked = Linear(self.weights[names.stacked_weight], self.weights[names.stacked_bias])
        query, key, value = stacked.split(3)
        weight, bias = query.times(self.query_gain())
        queries = self.weights[names.query].reshape(-1) @ weight.T + bias
        by_head = self.shape.heads, -1, width
        # The keys' bias adds the same to all of a head's scores, and so changes no share.
        sought = (queries[:, None] * key.weight).reshape(by_head).sum(axis=1)
        shares = self.merger.softmax(g("FusedMatMul", sought, x, transB=1))
        means = g("Unsqueeze", g("MatMul", shares, x), [1])
        values = g("MatMul", means, value.weight.reshape(by_head).swapaxes(1, 2))
        mixed = g("Add", g("Reshape", values, [1, width]), value.bias)
        (pooled,) = exact.apply(g, mixed, self.linear("", names.output))
        return self.mlp(pooled, "", names.mlp, exact), g("ReduceMean", shares, [0], keepdims=0)

    def mean_attention(self, shares: str) -> str:
        """What each token receives, averaged over all heads and queries."""
        g, rows = self.graph, self.shape.heads * self.merger.count
        mean = g("MatMul", np.full((1, rows), 1 / rows), g("Flatten", shares, axis=2))
        return g("Reshape", mean, [-1])
