"""Is one ranking better than another? Each query's two scores form a pair."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from nearpix.eval import metrics
from nearpix.eval.scoring import Scores
from nearpix.index.arrays import Array

QUERIES_LISTED = 5


@dataclass(frozen=True, eq=False)
class Difference:
    """How much higher `second` scores than `first`, by the protocol's own figure.

    Attributes:
        by_query: The difference for each query, by its name. One that is asked in several trials
            counts once, with its mean.
        interval: The bootstrap's, for their mean.
        p: The chance of so large a mean, either way, if the two were interchangeable.
        p_holm: The same, allowing for how many pairs of rankings were tested (Holm 1979).
    """

    first: Scores
    second: Scores
    by_query: dict[str, float]
    interval: tuple[float, float]
    p: float
    p_holm: float

    def changed(self, sign: int) -> list[tuple[str, float]]:
        """The queries that gained, for a `sign` of 1, or lost, for −1. The most come first."""
        moved = (item for item in self.by_query.items() if sign * item[1] > 0)
        return sorted(moved, key=lambda item: -sign * item[1])

    def summary(self) -> dict[str, Any]:
        """As JSON gives it, within the line of `second`."""
        gained, lost = self.changed(1), self.changed(-1)
        return {
            "name": self.first.system.name,
            "metric": self.first.protocol.figure.key,
            "difference": float(np.mean(list(self.by_query.values()))),
            "interval": self.interval,
            "p": self.p,
            "p_holm": self.p_holm,
            "better": len(gained),
            "worse": len(lost),
            **{
                key: [{"query": name, "difference": d} for name, d in some[:QUERIES_LISTED]]
                for key, some in (("gained", gained), ("lost", lost))
            },
        }


def every_pair(all_scores: Sequence[Scores]) -> list[Difference]:
    """Each ranking against each earlier one."""
    pairs = list(itertools.combinations(all_scores, 2))
    tables = [_by_query(*pair) for pair in pairs]
    values = [np.array(list(table.values())) for table in tables]
    seed = all_scores[0].seed
    ps = np.array([metrics.sign_flip_test(one, seed) for one in values])
    return [
        Difference(*pair, table, metrics.interval(one, seed), float(p), float(adjusted))
        for pair, table, one, p, adjusted in zip(pairs, tables, values, ps, holm(ps), strict=True)
    ]


def holm(ps: Array) -> Array:
    """Adjusted p-values: the k-th smallest of m is multiplied by m − k + 1, and none may fall."""
    order, adjusted = np.argsort(ps), np.empty(len(ps))
    adjusted[order] = np.maximum.accumulate(ps[order] * np.arange(len(ps), 0, -1))
    return np.minimum(adjusted, 1)


def _by_query(first: Scores, second: Scores) -> dict[str, float]:
    # With feedback, two rankings may use up the right answers of different queries.
    before = {(answer.trial, answer.topic.name): answer.figure for answer in first.answers}
    found: dict[str, list[float]] = {}
    for answer in second.answers:
        if (key := (answer.trial, answer.topic.name)) in before:
            found.setdefault(answer.topic.name, []).append(answer.figure - before[key])
    return {name: float(np.mean(differences)) for name, differences in found.items()}
