"""Token merging: tokens that are alike become one, so that later layers have fewer to work on.

The idea, and attention that counts a token once for each of its patches, are from Bolya et al.,
"Token Merging: Your ViT but Faster" (2023). They pair tokens by bipartite matching. Here the
tokens that are most distinct and most attended stay, and every other joins the nearest of them.
"""

import numpy as np
from onnx import TensorProto

from nearpix.retrieval.encoders.graph import Graph

_NEVER = -9.0  # Added to a cosine, to rule that pair out.


class Merger:
    """Writes the merges into a graph, and follows what they do to the tokens.

    Attributes:
        count: How many tokens there are now, with the class token, which never merges.
        sizes: The graph's column of how many of the first tokens each one stands for.
        assignment: The graph's list of which token each of the first ones is now part of.
    """

    def __init__(self, graph: Graph, patches: int, class_tokens: int) -> None:
        self._graph, self._class_tokens = graph, class_tokens
        self.count = self._first_count = class_tokens + patches
        self.sizes = graph("Identity", np.ones((self.count, 1)))
        self.assignment = graph("Identity", np.arange(self.count))

    def softmax(self, scores: str) -> str:
        """Attention over the last axis of `scores`, in which a token counts by its size."""
        g = self._graph
        if self.count < self._first_count:
            scores = g("Add", scores, g("Reshape", g("Log", self.sizes), [-1]))
        return g("Softmax", scores, axis=-1)

    def merge(self, x: str, attention: str, patch_tokens: int) -> tuple[str, str]:
        """Merge the rows of `x` until `patch_tokens` are left beside the class token.

        `attention` is how much each token receives. Returns the new tokens and their attention.
        """
        g, count = self._graph, self._class_tokens + patch_tokens
        target = self._targets(x, attention, count)
        self.assignment = g("Gather", g("Reshape", target, [-1]), self.assignment)
        # Sums by a matrix of members: ScatterND is cheaper, but its order of adding can vary.
        members = g("Cast", g("Equal", target, np.c_[:count]), to=TensorProto.FLOAT)
        weighted = g("Mul", x, self.sizes)
        directions = g("LpNormalization", g("MatMul", members, weighted), axis=1)
        # A plain mean is shorter than its members, so later layers would change it too much.
        lengths = g("MatMul", members, g("ReduceL2", weighted, [1]))
        self.sizes, self.count = g("Max", g("MatMul", members, self.sizes), 1e-6), count
        return g("Mul", directions, g("Div", lengths, self.sizes)), g("MatMul", members, attention)

    def _targets(self, x: str, attention: str, count: int) -> str:
        """A row that says which of `count` new tokens each present one joins."""
        g = self._graph
        is_class = np.arange(self.count) < self._class_tokens
        unit = g("LpNormalization", x, axis=1)
        cosines = g("FusedMatMul", unit, unit, transB=1)
        # Distance is measured only to better attended tokens, so that of two twins one stays.
        # Ties, as in a flat image, go by the tokens' order.
        rank = g("Add", attention, np.arange(self.count) * 1e-9)
        barred = g("Where", g("Less", g("Unsqueeze", rank, [1]), rank), 0.0, _NEVER)
        to_better = g("Add", g("Add", cosines, barred), is_class * _NEVER)
        distance = g("Sub", 1.001, g("ReduceMax", to_better, [1], keepdims=0))
        worth = g("Add", g("Mul", distance, g("Sqrt", attention)), is_class * 1e6)
        _, kept = g.several(2, "TopK", worth, [count])
        class_token_alone = np.outer(is_class[:count], np.where(is_class, -_NEVER, _NEVER))
        choices = g("Add", g("Gather", cosines, kept), class_token_alone)
        return g("ArgMax", choices, axis=0, keepdims=1)
