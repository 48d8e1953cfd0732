"""tNM on true tolerance classes, the maximal cliques of the relation (Ramanna, eqs. 9 and 10)."""

import numpy as np

from nearpix.index.arrays import Array
from nearpix.index.errors import NearpixError
from nearpix.retrieval.measures.sets import Sets

MOST_CLIQUES = 250_000
MOST_PARTS = 4096


def tnm_cliques(x: Sets, ys: Sets, epsilon: float) -> Array:
    """Σ (a + b)·min(a, b)/max(a, b) / Σ (a + b), for X's and Y's weights a and b in each class."""
    from nearpix.retrieval.measures.bron_kerbosch import clique_weights

    values = np.empty(len(ys.weights))
    for image, theirs in enumerate(ys.weights):
        weights = np.zeros((len(x.weights[0]) + len(theirs), 2))
        weights[: -len(theirs), 0], weights[-len(theirs) :, 1] = x.weights[0], theirs
        real, sums = weights.any(axis=1), None
        if real.sum() <= MOST_PARTS:
            related = x.related(ys, image, epsilon)
            related = related if real.all() else related[real][:, real]
            sums = clique_weights(related, weights[real], MOST_CLIQUES)
        if sums is None:
            raise NearpixError(
                f"tnm-cliques stops at {MOST_CLIQUES:,} classes or {MOST_PARTS:,} parts "
                "for a pair; lower --epsilon, raise --patch, or use tnm"
            )
        sizes = sums.sum(axis=1)
        values[image] = sizes @ (sums.min(axis=1) / sums.max(axis=1)) / sizes.sum()
    return values
