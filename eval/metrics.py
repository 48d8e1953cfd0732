"""Scores of one ranking, as trec_eval defines them, and their uncertainty."""

import numpy as np

from nearpix.index.arrays import Array

CUTS = (1, 5, 10, 20, 50, 100)
RECALL_LEVELS = np.linspace(0, 1, 21)


def average_precision(relevant: Array) -> float:
    """The mean of the precision at each relevant image of a full ranking."""
    return float(_precision_at_hits(relevant).mean())


def hits_at_cuts(relevant: Array) -> Array:
    """How many relevant images lie within each of `CUTS`."""
    return np.asarray(relevant.cumsum()[np.minimum(CUTS, len(relevant)) - 1])


def interpolated_precision(relevant: Array) -> Array:
    """The best precision at or beyond each of `RECALL_LEVELS`."""
    best = np.maximum.accumulate(_precision_at_hits(relevant)[::-1])[::-1]
    return np.asarray(best[np.ceil(RECALL_LEVELS * len(best) - 1e-9).astype(int).clip(1) - 1])


def interval(values: Array, seed: int) -> tuple[float, float]:
    """The mean's 95% interval, from 1,000 bootstrap samples of the queries."""
    random = np.random.default_rng(seed)
    means = [random.choice(values, len(values)).mean() for _ in range(1000)]
    low, high = np.percentile(means, [2.5, 97.5])
    return float(low), float(high)


def _precision_at_hits(relevant: Array) -> Array:
    ranks = np.flatnonzero(relevant) + 1
    return np.arange(1, len(ranks) + 1) / ranks
