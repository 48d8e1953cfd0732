"""A window operator: each output pixel is one Boolean function of the pixels around it.

The function is a decision tree. Each path to ink asks for ink at some points and for paper at
others, so the tree is a union of hit-or-miss transforms: the chapter's sum of products.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nearpix.index.arrays import Array
from nearpix.retrieval.cleaning.bitmaps import REACH, Bitmap

PAPER, INK = -1, -2
MOST_DEPTH = 100
_BAND_BYTES = 1 << 17  # So that a band's partial results stay in the processor's cache.


@dataclass(frozen=True, eq=False)
class Operator:
    """A window, and a tree over its points.

    Attributes:
        window: A row for each point: which input it reads, and how far down and to the right.
        tree: The nodes in postorder. A leaf is `PAPER` or `INK`. Any other node is the number of a
            point, and follows its subtrees: first that for paper at the point, then that for ink.
    """

    window: Array
    tree: Array

    def __call__(self, inputs: Sequence[Bitmap]) -> Bitmap:
        """The output at every pixel of `inputs`, which are of one size."""
        nodes, window = self.tree.tolist(), self.window.tolist()
        points = {n: inputs[window[n][0]].at(*window[n][1:]) for n in set(nodes) if n >= 0}
        bits = np.empty(inputs[0].rows.size, np.uint8)
        for start in range(0, len(bits), _BAND_BYTES):
            band = slice(start, start + _BAND_BYTES)
            stack: list[Array | int] = []
            for node in nodes:
                stack.append(node if node < 0 else _chosen(points[node][band], stack))
            root = stack.pop()
            bits[band] = 255 * (root == INK) if isinstance(root, int) else root
        return inputs[0].like(bits)

    def check(self, inputs: int) -> None:
        """Raises ValueError unless this is one whole tree, over points within so many `inputs`."""
        window, tree = self.window, self.tree
        if not window.dtype == tree.dtype == np.int16 or window.shape[1:] != (3,) or tree.ndim != 1:
            raise ValueError("the arrays are of another type or shape")
        if ((window < (0, -REACH, -REACH)) | (window > (inputs - 1, REACH, REACH))).any():
            raise ValueError("a point is out of reach")
        if not len(tree) or tree.min() < INK or tree.max() >= len(window):
            raise ValueError("a node is neither a leaf nor a point")
        subtrees = np.where(tree < 0, 1, -1).cumsum()
        if subtrees.min() < 1 or subtrees.max() > MOST_DEPTH + 1 or subtrees[-1] != 1:
            raise ValueError("the nodes are not one tree")


def cascade(levels: Sequence[Sequence[Operator]], scan: Bitmap) -> list[Bitmap]:
    """The scan, and then each operator's output. A level's inputs are all that precede it."""
    images = [scan]
    for level in levels:
        images += [operator(images) for operator in level]
    return images


def _chosen(point: Array, stack: list[Array | int]) -> Array:
    """Take two subtrees off the stack, and give at each pixel the one that `point` chooses."""
    if_ink, if_paper = stack.pop(), stack.pop()
    # A subtree's bits are its own, so they are changed in place. A leaf needs no array at all.
    if isinstance(if_ink, int):
        if isinstance(if_paper, int):
            if if_ink == if_paper:
                return np.full_like(point, 255 * (if_ink == INK))
            return point.copy() if if_ink == INK else ~point
        if if_ink == INK:
            if_paper |= point
        else:
            if_paper &= ~point
        return if_paper
    if isinstance(if_paper, int):
        if if_paper == INK:
            if_ink |= ~point
        else:
            if_ink &= point
        return if_ink
    if_ink ^= if_paper
    if_ink &= point
    if_ink ^= if_paper
    return if_ink
