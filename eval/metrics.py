"""Scores of one ranking, as trec_eval defines them, and their uncertainty.

`relevant` says of each image in a full ranking, from the best down, whether it is a right answer.
"""

import threading
from dataclasses import dataclass, field

import numpy as np

from nearpix.index.arrays import Array

CUTS = (1, 5, 10, 20, 50, 100)
RECALL_LEVELS = np.linspace(0, 1, 21)
CONFIDENCE, RESAMPLES = 0.95, 1000
SIGN_FLIPS = 9999
UKBENCH_GROUP = 4
THRESHOLD_STEPS = 10_000
_MOST_DRAWN_AT_ONCE = 1 << 20  # Values, of 16 bytes each with their indices.


def average_precision(relevant: Array) -> float:
    """The mean of the precision at each relevant image of a full ranking."""
    return float(_precision_at_hits(relevant).mean())


def trapezoid_precision(relevant: Array) -> float:
    """Average precision as Oxford and Holidays define it: the mean of that before and at a hit."""
    ranks = np.flatnonzero(relevant)
    before = np.where(ranks > 0, np.arange(len(ranks)) / np.maximum(ranks, 1), 1)
    return float((before + _precision_at_hits(relevant)).mean() / 2)


def bulls_eye(relevant: Array) -> float:
    """Recall within twice as many results as there are right ones: 40, in MPEG-7."""
    return float(relevant[: 2 * relevant.sum()].sum() / relevant.sum())


def ns_score(relevant: Array) -> float:
    """The hits among the first four, after Nistér and Stewénius."""
    return float(relevant[:UKBENCH_GROUP].sum())


def first_is_right(relevant: Array) -> float:
    """R@1, for a query with one right answer."""
    return float(relevant[0])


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


def sign_flip_test(differences: Array, seed: int) -> float:
    """The two-sided p of Fisher's paired randomisation test, with draws from `seed`."""
    from scipy.stats import permutation_test

    if len(differences := differences[differences != 0]) < 2:
        return 1.0
    test = permutation_test(
        (differences,),
        np.mean,
        permutation_type="samples",
        n_resamples=SIGN_FLIPS,
        batch=max(1, _MOST_DRAWN_AT_ONCE // len(differences)),
        random_state=np.random.default_rng(seed),
    )
    return float(test.pvalue)


@dataclass(frozen=True)
class Tally:
    """How many results, and how many right ones, lie at each step of nearness."""

    counts: Array = field(default_factory=lambda: np.zeros((2, THRESHOLD_STEPS + 1), int))
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def add(self, nearness: Array, relevant: Array) -> None:
        """Count the results of one query."""
        steps = (nearness.astype(float) * THRESHOLD_STEPS).astype(int)
        for row, some in zip(self.counts, (steps, steps[relevant]), strict=True):
            with self._lock:
                row += np.bincount(some, minlength=len(row))

    def best_threshold(self) -> dict[str, float]:
        """The least nearness that gives the highest F1. Unlike measures compare by that."""
        retrieved, found = self.counts[:, ::-1].cumsum(axis=1)
        f1 = 2 * found / (retrieved + found[-1])
        best = int(f1.argmax())
        return {
            "nearness": (THRESHOLD_STEPS - best) / THRESHOLD_STEPS,
            "precision": float(found[best] / retrieved[best]),
            "recall": float(found[best] / found[-1]),
            "f1": float(f1[best]),
        }


def _precision_at_hits(relevant: Array) -> Array:
    ranks = np.flatnonzero(relevant) + 1
    return np.arange(1, len(ranks) + 1) / ranks
