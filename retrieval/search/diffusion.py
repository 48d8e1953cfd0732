"""Diffusion from a few rows, along only the links that both ends return.

Stored contexts draw like subjects together, which also joins different buildings and the things
that were photographed on one table. Starting from the verified views of one object does not. With
W the links' weights and D their sums, the result r solves r = y + α·D^−½·W·D^−½·r for the seeds y.
"""

import numpy as np

from nearpix.index.arrays import Array
from nearpix.retrieval.search import context
from nearpix.retrieval.search.context import Links

# It spreads a whole step at a time, until it has reached this many rows.
ENOUGH_ROWS = 1000
_ROUNDS = 50


def spread(links: Links, seeds: Array, amounts: Array) -> tuple[Array, Array]:
    """The rows that are reached from `seeds`, rising, and what each gets. The most is 1."""
    rows = frontier = np.unique(seeds)
    while len(frontier) and len(rows) < ENOUGH_ROWS:
        frontier = np.setdiff1d(links.rows[frontier][_weights(links, frontier) > 0], rows)
        rows = np.union1d(rows, frontier)
    weights, targets = _weights(links, rows), links.rows[rows]
    places = np.searchsorted(rows, targets).clip(max=len(rows) - 1)
    roots = np.sqrt(weights.sum(axis=1) + 1e-9)
    step = context.ALPHA * weights * (rows[places] == targets) / roots[:, None] / roots[places]
    state = source = np.bincount(np.searchsorted(rows, seeds), amounts, len(rows))
    for _ in range(_ROUNDS):
        state = source + np.einsum("ij,ij->i", step, state.take(places))
    return rows, state / state.max()


def _weights(links: Links, rows: Array) -> Array:
    return context.weights(Links(links.rows[rows], links.cosines[rows]), links, one_way=0)
