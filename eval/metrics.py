"""Scores of one ranking, as trec_eval defines them, and their uncertainty.

`relevant` says of each image in a full ranking, from the best down, whether it is a right answer.
"""

import numpy as np

from nearpix.index.arrays import Array

CUTS = (1, 5, 10, 20, 50, 100)
RECALL_LEVELS = np.linspace(0, 1, 21)
CONFIDENCE, RESAMPLES = 0.95, 1000
_MOST_DRAWN_AT_ONCE = 1 << 20  # Values, of 16 bytes each with their indices.


def average_precision(relevant: Array) -> float:
    """The mean of the precision at each relevant image of a full ranking."""
    return float(_precision_at_hits(relevant).mean())


def trapezoid_precision(relevant: Array) -> float:
    """Average precision as Oxford and Holidays define it: the mean of that before and at a hit."""
    ranks = np.flatnonzero(relevant)
    before = np.where(ranks > 0, np.arange(len(ranks)) / np.maximum(ranks, 1), 1)
    return float((before + _precision_at_hits(relevant)).mean() / 2)


def hits_at_cuts(relevant: Array) -> Array:
    """How many relevant images lie within each of `CUTS`."""
    return np.asarray(relevant.cumsum()[np.minimum(CUTS, len(relevant)) - 1])


def interpolated_precision(relevant: Array) -> Array:
    """The best precision at or beyond each of `RECALL_LEVELS`."""
    best = np.maximum.accumulate(_precision_at_hits(relevant)[::-1])[::-1]
    return np.asarray(best[np.ceil(RECALL_LEVELS * len(best) - 1e-9).astype(int).clip(1) - 1])


def interval(values: Array, seed: int) -> tuple[float, float]:
    """The percentile bootstrap's interval for the mean of `values`, with draws from `seed`."""
    from scipy.stats import bootstrap

    if values.min() == values.max():  # SciPy refuses a single value.
        return float(values[0]), float(values[0])
    low, high = bootstrap(
        (values,),
        np.mean,
        n_resamples=RESAMPLES,
        batch=max(1, _MOST_DRAWN_AT_ONCE // len(values)),
        confidence_level=CONFIDENCE,
        method="percentile",
        random_state=np.random.default_rng(seed),
    ).confidence_interval
    return float(low), float(high)


def _precision_at_hits(relevant: Array) -> Array:
    ranks = np.flatnonzero(relevant) + 1
    return np.arange(1, len(ranks) + 1) / ranks
