"""DINOv2-small as an ONNX graph, made cheap in two ways.

Its linear layers run in int8. Each input channel is first centred and scaled, with the inverse
folded into the weights, so that no loud channel uses up the range.

From the middle layers on, tokens that are alike and little attended merge into one. A merged
token keeps its size and length, and attention counts it that many times.
"""

from collections.abc import Mapping

import cv2
import numpy as np

from nearpix.index.arrays import Array
from nearpix.retrieval.encoders.builder import Builder
from nearpix.retrieval.encoders.models import Schedule

LAYERS, HEADS, WIDTH, TOKEN_SIDE = 12, 6, 384, 14
_PIXEL_MEAN, _PIXEL_DEVIATION = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])
_NEVER = -9.0  # Added to a cosine, to rule that pair out.

Ranges = Mapping[str, tuple[Array, Array]]


def build(weights: Mapping[str, Array], detail: Schedule, ranges: Ranges | None) -> bytes:
    """The graph from `pixels` to `tokens`, `attention`, `sizes` and `assignment`, class token first.

    `ranges` has the centre and spread of each channel that enters a linear layer. With None, the
    graph is float32, and gives those channels as further outputs to measure them from.
    """
    return _Transformer(weights, detail, ranges).build()


class _Transformer:
    def __init__(self, weights: Mapping[str, Array], detail: Schedule, ranges: Ranges | None):
        self.weights, self.detail, self.ranges = weights, detail, ranges
        self.graph = Builder()
        self.count = detail.side**2 + 1
        self.sizes = self.graph("Identity", np.ones((self.count, 1)))
        self.assignment = self.graph("Identity", np.arange(self.count))
        self.taps: dict[str, str] = {}

    def build(self) -> bytes:
        g = self.graph
        x = self.embed()
        for layer in range(LAYERS):
            name = f"encoder.layer.{layer}"
            change, shares = self.attend(x, name)
            x = g("Add", x, change)
            # The summary needs the class token's attention, and later layers every token's.
            if layer == LAYERS - 1:
                attention = g("ReduceMean", g("Gather", shares, 0, axis=1), [0], keepdims=0)
            elif layer in self.detail.keep:
                even = np.full((1, HEADS * self.count), 1 / (HEADS * self.count))
                attention = g("Reshape", g("MatMul", even, g("Flatten", shares, axis=2)), [-1])
            if layer in self.detail.keep:
                x, attention = self.merge(x, attention, self.detail.keep[layer] + 1)
            (hidden,) = self.normed_linear(x, f"{name}.norm2", *self.pair(f"{name}.mlp.fc1"))
            down = self.pair(f"{name}.mlp.fc2", self.weights[f"{name}.layer_scale2.lambda1"])
            x = g("Add", x, *self.linear(g("FastGelu" if self.ranges else "Gelu", hidden), *down))
        tokens = g("LayerNormalization", x, *self.pair("layernorm"), epsilon=1e-6)
        outputs = {"tokens": tokens, "attention": attention, "sizes": self.sizes}
        outputs["assignment"] = g("Cast", self.assignment, to=1)
        outputs |= self.taps if self.ranges is None else {}
        return g.finish("pixels", (self.detail.side**2, 3 * TOKEN_SIDE**2), outputs)

    def embed(self) -> str:
        g, side = self.graph, self.detail.side
        places = self.weights["embeddings.position_embeddings"][0]
        planes = np.ascontiguousarray(places[1:].T).reshape(WIDTH, 37, 37)
        grid = [cv2.resize(plane, (side, side), interpolation=cv2.INTER_CUBIC) for plane in planes]
        weight, bias = self.pair("embeddings.patch_embeddings.projection")
        weight = weight.transpose(0, 2, 3, 1) / _PIXEL_DEVIATION
        offset = np.reshape(grid, (WIDTH, -1)).T + bias - (weight * _PIXEL_MEAN).sum(axis=(1, 2, 3))
        x = g("Gemm", g("Cast", "pixels", to=1), weight.reshape(WIDTH, -1).T / 255, offset)
        return g("Concat", self.weights["embeddings.cls_token"][0] + places[:1], x, axis=0)

    def attend(self, x: str, name: str) -> tuple[str, str]:
        """What attention adds to each token, and its shares, as (heads, tokens, tokens)."""
        g, inner = self.graph, f"{name}.attention.attention"
        out = self.pair(
            f"{name}.attention.output.dense", self.weights[f"{name}.layer_scale1.lambda1"]
        )
        centre, scale = self.balance(inner, out[0])
        query = self.pair(f"{inner}.query", np.full(WIDTH, (WIDTH / HEADS) ** -0.5))
        # A row of attention sums to 1, so balancing the values balances what is mixed from them.
        value, value_bias = self.pair(f"{inner}.value", 1 / scale)
        three = query, self.pair(f"{inner}.key"), (value, value_bias - centre / scale)
        weight, bias = map(np.concatenate, zip(*three, strict=True))
        heads = self.normed_linear(x, f"{name}.norm1", weight, bias, pieces=3)
        queries, keys, values = (g("Reshape", one, [self.count, HEADS, -1]) for one in heads)
        # These flags read each head in place, where a Transpose would copy.
        scores = g("FusedMatMul", queries, keys, transB=1, transBatchA=1, transBatchB=1)
        if self.count <= self.detail.side**2:
            scores = g("Add", scores, g("Reshape", g("Log", self.sizes), [-1]))
        shares = g("Softmax", scores, axis=-1)
        joined = g("Transpose", g("FusedMatMul", shares, values, transBatchB=1), perm=[1, 0, 2])
        self.taps[inner] = g("Reshape", joined, [self.count, WIDTH])
        (change,) = self.linear(self.taps[inner], out[0] * scale, out[1] + out[0] @ centre)
        return change, shares

    def merge(self, x: str, attention: str, count: int) -> tuple[str, str]:
        """Keep the `count` tokens that would cost most to lose; join each other to its nearest."""
        g = self.graph
        unit = g("LpNormalization", x, axis=1)
        cosines = g("FusedMatMul", unit, unit, transB=1)
        # A token's cost is its distance from a better attended one, so of two twins one stays.
        # Equal tokens, as in a flat image, go by their order.
        rank = g("Add", attention, np.arange(self.count) * 1e-9)
        barred = g("Where", g("Less", g("Unsqueeze", rank, [1]), rank), 0.0, _NEVER)
        first = np.arange(self.count) == 0
        rivals = g("Add", g("Add", cosines, barred), first * _NEVER)
        distance = g("Sub", 1.001, g("ReduceMax", rivals, [1], keepdims=0))
        cost = g("Add", g("Mul", distance, g("Sqrt", attention)), first * 1e6)
        _, kept = g.several(2, "TopK", cost, [count])
        class_token_alone = np.outer(np.arange(count) == 0, np.where(first, -_NEVER, _NEVER))
        choices = g("Add", g("Gather", cosines, kept), class_token_alone)
        assignment = g("ArgMax", choices, axis=0, keepdims=1)
        self.assignment = g("Gather", g("Reshape", assignment, [-1]), self.assignment)
        members = g("Cast", g("Equal", assignment, np.c_[:count]), to=1)
        # Not ScatterND, which is cheaper, but whose sums depend on the order of its threads.
        weighted = g("Mul", x, self.sizes)
        directions = g("LpNormalization", g("MatMul", members, weighted), axis=1)
        # A mean is shorter than its members, and so would be changed too much by later layers.
        lengths = g("MatMul", members, g("ReduceL2", weighted, [1]))
        self.sizes, self.count = g("Max", g("MatMul", members, self.sizes), 1e-6), count
        return g("Mul", directions, g("Div", lengths, self.sizes)), g("MatMul", members, attention)

    def normed_linear(
        self, x: str, norm: str, weight: Array, bias: Array, pieces: int = 1
    ) -> list[str]:
        centre, scale = self.balance(norm, weight)
        gain, shift = self.pair(norm)
        self.taps[norm] = self.graph(
            "LayerNormalization", x, gain / scale, (shift - centre) / scale, epsilon=1e-6
        )
        return self.linear(self.taps[norm], weight * scale, bias + weight @ centre, pieces)

    def linear(self, x: str, weight: Array, bias: Array, pieces: int = 1) -> list[str]:
        """x·weightᵀ + bias, with its columns cut into equal pieces."""
        g, layers = self.graph, zip(np.split(weight, pieces), np.split(bias, pieces), strict=True)
        if self.ranges is None:
            return [g("Gemm", x, w.T, b) for w, b in layers]
        whole, step, zero = g.several(3, "DynamicQuantizeLinear", x)
        quantised = [(*_seven_bits(w), b) for w, b in layers]
        return [
            g("MatMulIntegerToFloat", whole, w, step, steps, zero, "", b)
            for w, steps, b in quantised
        ]

    def balance(self, tap: str, weight: Array) -> tuple[Array, Array]:
        """The centre and scale that share each channel's range between input and weights."""
        if self.ranges is None:
            return np.zeros(WIDTH), np.ones(WIDTH)
        centre, spread = self.ranges[tap]
        use = np.sqrt(np.mean((weight / np.abs(weight).max(axis=1, keepdims=True)) ** 2, axis=0))
        return centre, np.sqrt((spread + 1e-4) / (use + 1e-4))

    def pair(self, name: str, gain: Array | None = None) -> tuple[Array, Array]:
        """A layer's weight and bias, with each output multiplied by its `gain`."""
        weight, bias = self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]
        return (weight, bias) if gain is None else (weight * gain[:, None], bias * gain)


def _seven_bits(weight: Array) -> tuple[Array, Array]:
    """Whole weights, and each output's step. With eight bits, AVX2's sums would saturate."""
    steps = np.abs(weight).max(axis=1) / 64 + 1e-12
    return np.rint(weight.T / steps).astype(np.int8), steps
