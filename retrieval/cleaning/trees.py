"""Growing a decision tree over binary patterns, so as to get the fewest pixels wrong.

A split of a binary point needs only counts, and the larger child's counts are its parent's less its
sibling's. A general learner, which sorts every point's values at every node, is far slower.
"""

import heapq
from dataclasses import dataclass, field

import numpy as np

from nearpix.index.arrays import Array, chunks
from nearpix.retrieval.cleaning.operators import INK, MOST_DEPTH, PAPER

OVERGROWTH = 3  # So many times the splits that may be kept are grown, for pruning to choose from.
LEAST_SAVING = 1.5  # A split that puts right no more weight than this has only learned the noise.
_DEARER = 1.2


@dataclass(eq=False)
class _Node:
    """`totals` is the weight that should be paper, and that which should be ink."""

    totals: Array
    point: int = 0
    children: list["_Node"] = field(default_factory=list)


def grow(patterns: Array, wanted: Array, weights: Array, most_splits: int) -> Array:
    """A tree as `Operator` holds it: grown best split first, by entropy, and then pruned.

    Args:
        patterns: (samples, points), 1 for ink.
        wanted: For each sample, whether its output should be ink.
        weights: What it costs to get each sample wrong.
        most_splits: The time that a tree takes to apply is in proportion to its splits.
    """
    votes = np.stack([weights * ~wanted, weights * wanted], axis=1).astype(np.float32)
    waiting: list[tuple[float, int, _Node, Array, Array, int]] = []
    offered = 0

    def counted(samples: Array) -> Array:
        """(2, points): the totals of those `samples` that have ink at each point."""
        counts = np.zeros((2, patterns.shape[1]))
        for some in chunks(samples):
            counts += votes[some].T @ patterns[some].astype(np.float32)
        return counts

    def offer(node: _Node, samples: Array, counts: Array, depth: int) -> None:
        nonlocal offered
        if node.totals.min() > LEAST_SAVING and depth < MOST_DEPTH:
            left = _entropy(counts) + _entropy(node.totals[:, None] - counts)
            node.point = int(left.argmin())
            if (gain := float(_entropy(node.totals) - left[node.point])) > 1e-6:
                offered += 1
                heapq.heappush(waiting, (-gain, offered, node, samples, counts, depth))

    root, every = _Node(votes.sum(axis=0, dtype=float)), np.arange(len(patterns))
    offer(root, every, counted(every), 0)
    for _ in range(OVERGROWTH * most_splits):
        if not waiting:
            break
        *_, node, samples, counts, depth = heapq.heappop(waiting)
        inked = patterns[samples, node.point].astype(bool)
        sides = samples[~inked], samples[inked]
        fewer = min(sides, key=len)
        known = counted(fewer)
        node.children = [_Node(node.totals - counts[:, node.point]), _Node(counts[:, node.point])]
        for child, side in zip(node.children, sides, strict=True):
            offer(child, side, known if side is fewer else counts - known, depth + 1)

    price = LEAST_SAVING
    while len(nodes := _pruned(root, price)[1]) > 2 * most_splits + 1:
        price *= _DEARER
    return np.array(nodes, np.int16)


def _entropy(totals: Array) -> Array:
    """Of the two weights along the first axis, times their sum."""
    totals = np.maximum(totals, 1e-9)
    return np.asarray(-(totals * np.log(totals / totals.sum(axis=0))).sum(axis=0))


def _pruned(node: _Node, price: float) -> tuple[float, list[int]]:
    """The cost and nodes of the subtree that has the least wrong weight plus `price` a split."""
    paper, ink = node.totals.tolist()
    leaf = min(paper, ink), [INK if ink > paper else PAPER]
    if not node.children:
        return leaf
    (first_cost, first), (second_cost, second) = (_pruned(one, price) for one in node.children)
    cost = first_cost + second_cost + price
    return (cost, [*first, *second, node.point]) if cost < leaf[0] else leaf
