"""Growing a decision tree over binary patterns, so as to get the fewest pixels wrong.

A split of a binary point needs only counts, and the larger child's counts are its parent's less its
sibling's. A general learner, which sorts every point's values at every node, is far slower.
"""

import heapq
import itertools
import math
from dataclasses import dataclass, field

import numpy as np

from nearpix.index.arrays import Array
from nearpix.retrieval.cleaning.operators import INK, MOST_DEPTH, PAPER
from nearpix.retrieval.jit import kernel

OVERGROWTH = 3  # So many times the splits that may be kept are grown, for pruning to choose from.
LEAST_SAVING = 1.5  # A split that puts right no more weight than this has only learned the noise.
_DEARER = 1.2
_BITS = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1).astype(float)


@dataclass(eq=False)
class _Node:
    """It holds so much weight that should be `paper`, and so much that should be `ink`."""

    paper: float
    ink: float
    point: int = 0
    children: list["_Node"] = field(default_factory=list)


def grow(columns: Array, wanted: Array, weights: Array, most_splits: int) -> Array:
    """A tree as `Operator` holds it: grown best split first, by entropy, and then pruned.

    Args:
        columns: (bytes, samples): each sample's points, as `packbits` gives them, with 1 for ink.
        wanted: For each sample, whether its output should be ink.
        weights: What it costs to get each sample wrong.
        most_splits: The time that a tree takes to apply is in proportion to its splits.
    """
    # A split reads one point of many samples, and a count reads every point of fewer.
    patterns = np.ascontiguousarray(columns.T)
    wanted, weights = wanted.view(np.uint8), weights.astype(np.float32)
    waiting: list[tuple[float, int, _Node, Array, Array, int]] = []
    serial = itertools.count()  # Of equal gains, the earlier comes first.

    def offer(node: _Node, samples: Array, counts: Array, depth: int) -> None:
        if min(node.paper, node.ink) > LEAST_SAVING and depth < MOST_DEPTH:
            node.point, gain = _best_split(node.paper, node.ink, counts)
            if gain > 1e-6:
                heapq.heappush(waiting, (-gain, next(serial), node, samples, counts, depth))

    root = _Node(*np.bincount(wanted, weights, 2).tolist())
    every = np.arange(len(patterns), dtype=np.int32)
    offer(root, every, _counted(patterns, wanted, weights, every), 0)
    for _ in range(OVERGROWTH * most_splits):
        if not waiting:
            break
        *_, node, samples, counts, depth = heapq.heappop(waiting)
        sides = _parted(samples, columns[node.point // 8], 128 >> node.point % 8)
        fewer = min(sides, key=len)
        known = _counted(patterns, wanted, weights, fewer)
        paper, ink = counts[:, node.point].tolist()
        node.children = [_Node(node.paper - paper, node.ink - ink), _Node(paper, ink)]
        for child, side in zip(node.children, sides, strict=True):
            offer(child, side, known if side is fewer else counts - known, depth + 1)

    price = LEAST_SAVING
    while len(nodes := _pruned(root, price)[1]) > 2 * most_splits + 1:
        price *= _DEARER
    return np.array(nodes, np.int16)


def _counted(patterns: Array, wanted: Array, weights: Array, samples: Array) -> Array:
    """(2, points): of the `samples` with ink at each point, the weight of paper and of ink."""
    histograms = _histograms(patterns, wanted, weights, samples)
    return np.asarray(histograms.reshape(-1, 256) @ _BITS).reshape(2, -1)


@kernel
def _histograms(patterns: Array, wanted: Array, weights: Array, samples: Array) -> Array:
    """(2, bytes, 256): the weight on each value of each byte, which counts eight points at once."""
    histograms = np.zeros((2, patterns.shape[1], 256))
    for sample in samples:
        side, weight = wanted[sample], weights[sample]
        for byte in range(patterns.shape[1]):
            histograms[side, byte, patterns[sample, byte]] += weight
    return histograms


@kernel
def _parted(samples: Array, column: Array, bit: int) -> tuple[Array, Array]:
    """Reorder the `samples`, and give those on paper and those on ink, each in its old order."""
    on_ink = np.empty(len(samples), np.int32)
    papers = inks = 0
    for sample in samples:
        # Both are written, as a branch on a pixel would often be mispredicted.
        samples[papers] = on_ink[inks] = sample
        inked = column[sample] & bit != 0
        inks += inked
        papers += 1 - inked
    for place in range(inks):
        samples[papers + place] = on_ink[place]
    return samples[:papers], samples[papers:]


@kernel
def _best_split(paper: float, ink: float, counts: Array) -> tuple[int, float]:
    """The first of the points that leave the least entropy, and how much less that is."""
    best, least = 0, _entropy(paper, ink)
    for point in range(counts.shape[1]):
        papers, inks = counts[0, point], counts[1, point]
        left = _entropy(papers, inks) + _entropy(paper - papers, ink - inks)
        if left < least:
            best, least = point, left
    return best, _entropy(paper, ink) - least


@kernel
def _entropy(paper: float, ink: float) -> float:
    """Of two weights, times their sum."""
    paper, ink = max(paper, 1e-9), max(ink, 1e-9)
    return -paper * math.log(paper / (paper + ink)) - ink * math.log(ink / (paper + ink))


def _pruned(node: _Node, price: float) -> tuple[float, list[int]]:
    """The cost and nodes of the subtree that has the least wrong weight plus `price` a split."""
    leaf = min(node.paper, node.ink), [INK if node.ink > node.paper else PAPER]
    if not node.children or leaf[0] <= price:
        return leaf
    (first_cost, first), (second_cost, second) = (_pruned(one, price) for one in node.children)
    cost = first_cost + second_cost + price
    return (cost, [*first, *second, node.point]) if cost < leaf[0] else leaf
