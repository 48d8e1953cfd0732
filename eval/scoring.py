"""Running one system's queries under a protocol, and summing up the rankings."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from nearpix.eval import metrics
from nearpix.eval.datasets import Dataset
from nearpix.eval.protocols import Protocol, Trial
from nearpix.eval.systems import System
from nearpix.index.arrays import Array
from nearpix.index.errors import NearpixError
from nearpix.retrieval.measures import probe_sets
from nearpix.retrieval.search.gallery import Example, Gallery, RowSource
from nearpix.retrieval.search.ranking import Verify, rank

KEPT_RANKS = 1000
RECALL_DEPTH = 20
# How many queries are timed and held against --exact. On all patches, that is a slow search.
SAMPLED_QUERIES = 200
SAMPLED_PATCH_QUERIES = 20


@dataclass(frozen=True)
class Answer:
    """One query's ranking, reduced to what the metrics need."""

    trial: int
    query: int
    relevant: int
    average_precision: float
    hits: Array
    curve: Array
    retrieved: int
    retrieved_relevant: int
    nearness_by_class: Array
    ranking: Array
    marked: Array


@dataclass
class Scores:
    system: System
    data: Dataset
    threshold: float
    seed: int
    answers: list[Answer] = field(default_factory=list)
    seconds: list[float] = field(default_factory=list)
    overlaps: list[float] = field(default_factory=list)

    def column(self, name: str) -> Array:
        return np.array([getattr(answer, name) for answer in self.answers])

    def summary(self) -> dict[str, Any]:
        precisions, hits, relevant = map(self.column, ("average_precision", "hits", "relevant"))
        retrieved, found = self.column("retrieved").sum(), self.column("retrieved_relevant").sum()
        labels, cuts = self.data.labels[self.column("query")], list(map(str, metrics.CUTS))
        return {
            "name": self.system.name,
            "measure": self.system.options.measure or "default",
            "probes": self.system.options.probes or self.system.comparison.probes.name,
            "images": len(self.data.paths),
            "queries": len(self.answers),
            "map": float(precisions.mean()),
            "map_interval": metrics.interval(precisions, self.seed),
            "precision_at": dict(
                zip(cuts, (hits.mean(axis=0) / metrics.CUTS).tolist(), strict=True)
            ),
            "precision_at_1_interval": metrics.interval(hits[:, 0], self.seed),
            "recall_at": dict(zip(cuts, (hits.T / relevant).mean(axis=1).tolist(), strict=True)),
            "threshold": {
                "nearness": self.threshold,
                "precision": float(found / retrieved) if retrieved else None,
                "recall": float(found / relevant.sum()),
            },
            "classes": {
                self.data.classes[label]: {
                    "queries": int((labels == label).sum()),
                    "map": float(precisions[labels == label].mean()),
                    "precision_at_1": float(hits[labels == label, 0].mean()),
                }
                for label in np.unique(labels)
            },
            "query_ms": 1000 * float(np.median(self.seconds)),
            "index_recall": float(np.mean(self.overlaps)),
        }


def score(
    scores: Scores, trials: Sequence[Trial], protocol: Protocol, advance: Callable[[], None]
) -> Scores:
    """Fill in `scores`. A query with no other image of its class in the index is passed over."""
    system, labels = scores.system, scores.data.labels
    probes = system.comparison.probes
    slow = bool(probes.names or probes.compute) and system.options.measure is not None
    share = (SAMPLED_PATCH_QUERIES if slow else SAMPLED_QUERIES) / len(trials)
    for number, trial in enumerate(trials):
        gallery = system.index(trial.indexed)
        options = replace(
            system.options, top=len(trial.indexed), include_self=protocol.counts_query
        )
        asked = []
        for image in trial.queries.tolist():
            query = _query(system, gallery, trial, image)
            verify = system.verifier(gallery, image, query)
            ranking = rank(gallery, system.comparison, options, [query], verify=verify)
            marked = trial.indexed[ranking.files[: protocol.marks]]
            if system.steered:
                right = labels[marked] == labels[image]
                good, bad = (
                    [_query(system, gallery, trial, i) for i in marked[some]]
                    for some in (right, ~right)
                )
                ranking = rank(
                    gallery, system.comparison, options, [query, *good], bad, verify=verify
                )
            unmarked = ~np.isin(trial.indexed[ranking.files], marked)
            ranked, nearness = trial.indexed[ranking.files[unmarked]], ranking.nearness[unmarked]
            relevant, near = labels[ranked] == labels[image], nearness >= scores.threshold
            advance()
            if not relevant.any():
                continue
            totals = [np.bincount(labels[ranked], w, labels.max() + 1) for w in (nearness, None)]
            answer = Answer(
                trial=number,
                query=image,
                relevant=int(relevant.sum()),
                average_precision=metrics.average_precision(relevant),
                hits=metrics.hits_at_cuts(relevant),
                curve=metrics.interpolated_precision(relevant),
                retrieved=int(near.sum()),
                retrieved_relevant=int((near & relevant).sum()),
                nearness_by_class=totals[0] / np.maximum(totals[1], 1),
                ranking=ranked[:KEPT_RANKS].astype(np.int32),
                marked=marked,
            )
            scores.answers.append(answer)
            asked.append((query, verify))
        _sample(scores, gallery, asked[:: max(1, round(len(asked) / share))])
    if not scores.answers:
        raise NearpixError("no class has two images, so no query has a right answer")
    return scores


def _query(system: System, gallery: Gallery[RowSource], trial: Trial, image: int) -> Example:
    file = int(np.searchsorted(trial.indexed, image))
    if file < len(trial.indexed) and trial.indexed[file] == image:
        return gallery.source.example(int(gallery.snapshot.paths.rows[file]), file)
    return system.outside(image)


def _sample(
    scores: Scores, gallery: Gallery[RowSource], queries: list[tuple[Example, Verify | None]]
) -> None:
    """Time a user's query, and see how much of the exact top the graph's candidates keep."""
    system = scores.system
    usual = replace(system.options, top=RECALL_DEPTH, include_self=False)
    for query, verify in queries:
        start = time.perf_counter()
        rank(gallery, system.comparison, usual, [query], verify=verify)
        scores.seconds.append(time.perf_counter() - start)
    tops = []
    for exact in (False, True):
        comparison, options = system.comparison, replace(usual, exact=exact, use_graph=True)
        if names := comparison.probes.names:
            comparison = replace(comparison, probes=probe_sets.parse(",".join(names), exact))
        tops.append([rank(gallery, comparison, options, [q], verify=v).files for q, v in queries])
    scores.overlaps += [float(np.isin(b, a).mean()) for a, b in zip(*tops, strict=True)]
