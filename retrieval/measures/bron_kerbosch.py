"""Maximal cliques, by Bron and Kerbosch's search with a pivot, on sets held as bits."""

import numpy as np

from nearpix.index.arrays import Array
from nearpix.retrieval.jit import kernel

# The search can wander for long between cliques, so its work has a limit too: about a second.
_MOST_WORK = 1_000_000_000
_ONE = np.uint64(1)


def clique_weights(related: Array, weights: Array, most: int) -> Array | None:
    """For each maximal clique, the sum of its members' rows of `weights`. None past `most`."""
    count = len(related)
    bits = np.zeros((count + 1, -(-count // 64) * 64), bool)
    bits[:count, :count], bits[count, :count] = related, True
    np.fill_diagonal(bits[:count], False)
    words = np.packbits(bits, axis=1, bitorder="little").view("<u8")
    sums = np.empty((most, weights.shape[1]))
    found = _search(words[:count], words[count], np.ascontiguousarray(weights, float), sums)
    return None if found < 0 else sums[:found]


@kernel
def _count(word: np.uint64) -> int:
    """The bits that are set. The compiler knows this loop, and makes it one instruction."""
    count = 0
    while word:
        word &= word - _ONE
        count += 1
    return count


@kernel
def _search(near: Array, everything: Array, weights: Array, sums: Array) -> int:
    nodes, words = near.shape
    # For each depth: who may still join, who has been tried, and whom to try next.
    open_, closed = np.zeros((nodes + 2, words), np.uint64), np.zeros((nodes + 2, words), np.uint64)
    todo, totals = np.zeros((nodes + 2, words), np.uint64), np.zeros((nodes + 2, weights.shape[1]))
    for w in range(words):
        open_[0, w] = everything[w]
    depth, found, work, fresh = 0, 0, 0, True
    while depth >= 0:
        if fresh:
            pivot, best = -1, -1
            for w in range(words):
                either = open_[depth, w] | closed[depth, w]
                while either:
                    node = 64 * w + _count(~either & (either - _ONE))
                    either &= either - _ONE
                    shared = 0
                    for v in range(words):
                        shared += _count(open_[depth, v] & near[node, v])
                    if shared > best:
                        pivot, best = node, shared
                    work += words
            if work > _MOST_WORK or (pivot < 0 and found == len(sums)):
                return -1
            if pivot < 0:
                for column in range(weights.shape[1]):
                    sums[found, column] = totals[depth, column]
                found += 1
            for w in range(words):
                todo[depth, w] = open_[depth, w] & ~near[pivot, w]
        w = 0
        while w < words and not todo[depth, w]:
            w += 1
        fresh = w < words
        if fresh:
            bit = todo[depth, w] & ~(todo[depth, w] - _ONE)
            node = 64 * w + _count(bit - _ONE)
            for v in range(words):
                open_[depth + 1, v] = open_[depth, v] & near[node, v]
                closed[depth + 1, v] = closed[depth, v] & near[node, v]
            for column in range(weights.shape[1]):
                totals[depth + 1, column] = totals[depth, column] + weights[node, column]
            todo[depth, w] ^= bit
            open_[depth, w] ^= bit
            closed[depth, w] |= bit
        depth += 1 if fresh else -1
    return found
