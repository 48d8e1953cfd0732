"""The steps of fuzzy c-means, on colours of shape (n, 3) with their weights.

They need only NumPy: importing scikit-learn and SciPy takes ten times as long as a segmentation.
"""

import math

import numpy as np

from nearpix.index.arrays import Array

FUZZINESS = 1.5


def seeds(colours: Array, weights: Array, count: int) -> Array:
    """`count` of the colours to start from, by greedy k-means++ (Arthur and Vassilvitskii).

    Each is the best of a few that are drawn by their squared distance from those before it.
    """
    random, draws = np.random.RandomState(0), 2 + int(math.log(count))
    chosen = [random.choice(len(colours), p=weights / weights.sum())]
    nearest = _squared_distances(colours[chosen], colours)[0]
    for _ in range(count - 1):
        ladder = (weights * nearest).cumsum()
        drawn = np.searchsorted(ladder, random.uniform(size=draws) * ladder[-1])
        trials = np.minimum(nearest, _squared_distances(colours[drawn], colours))
        best = (trials @ weights).argmin()
        chosen.append(drawn[best])
        nearest = trials[best]
    return colours[chosen]


def memberships(colours: Array, centres: Array) -> Array:
    """How far each colour belongs to each centre: shape (centres, colours), summing to 1 down."""
    closeness = (1 / (_squared_distances(centres, colours) + 1e-6)) ** (1 / (FUZZINESS - 1))
    return np.asarray(closeness / closeness.sum(axis=0))


def fuzzy_step(colours: Array, weights: Array, centres: Array) -> Array:
    """The `centres` after one round of fuzzy c-means."""
    return weighted_means(memberships(colours, centres) ** FUZZINESS * weights, colours, centres)


def weighted_means(memberships: Array, colours: Array, otherwise: Array) -> Array:
    """Each cluster's mean colour, or its row of `otherwise` if it has no members."""
    totals = memberships.sum(axis=1, keepdims=True)
    return np.where(totals > 0, memberships @ colours / np.maximum(totals, 1e-300), otherwise)


def _squared_distances(a: Array, b: Array) -> Array:
    squares = -2 * a @ b.T
    squares += np.einsum("ij,ij->i", b, b)
    squares += np.einsum("ij,ij->i", a, a)[:, None]
    return np.asarray(np.maximum(squares, 0, out=squares))
