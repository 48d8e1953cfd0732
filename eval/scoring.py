"""Running one system's queries under a protocol, and summing up the rankings."""

import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from nearpix.eval import metrics
from nearpix.eval.datasets import Dataset, Topic
from nearpix.eval.described import processes
from nearpix.eval.protocols import Protocol, Trial
from nearpix.eval.systems import Asked, System, gallery_example
from nearpix.index.arrays import Array
from nearpix.index.errors import NearpixError
from nearpix.retrieval.ingest.workers import Workers
from nearpix.retrieval.measures import probe_sets
from nearpix.retrieval.measures.plugins import is_plugin

KEPT_RANKS = 1000
RECALL_DEPTH = 20
# How many queries are timed and held against --exact. On all patches, that is a slow search.
SAMPLED_QUERIES = 200
SAMPLED_PATCH_QUERIES = 20
LEAST_QUERIES_FOR_PROCESSES = 500  # Fewer would not win back the time that they take to start.


@dataclass(frozen=True)
class Answer:
    """One query's ranking, reduced to what the metrics need. `figure` is the protocol's own."""

    trial: int
    topic: Topic
    relevant: int
    figure: float
    average_precision: float
    hits: Array
    curve: Array
    retrieved: int
    retrieved_relevant: int
    ranking: Array
    nearness: Array
    marked: Array


@dataclass
class Scores:
    """One system's answers. `tally` counts all their results by nearness."""

    system: System
    data: Dataset
    protocol: Protocol
    threshold: float
    seed: int
    answers: list[Answer] = field(default_factory=list)
    tally: metrics.Tally = field(default_factory=metrics.Tally)
    seconds: list[float] = field(default_factory=list)
    overlaps: list[float] = field(default_factory=list)

    def column(self, name: str) -> Array:
        """One attribute of every answer."""
        return np.array([getattr(answer, name) for answer in self.answers])

    def summary(self) -> dict[str, Any]:
        """The figures, as JSON gives them."""
        precisions, hits, relevant = map(self.column, ("average_precision", "hits", "relevant"))
        retrieved, found = self.column("retrieved").sum(), self.column("retrieved_relevant").sum()
        key, cuts = self.protocol.figure.key, list(map(str, metrics.CUTS))
        means = {"map": precisions, "precision_at_1": hits[:, 0], key: self.column("figure")}
        places: dict[str, list[int]] = {}
        for place, answer in enumerate(self.answers):
            for name in answer.topic.classes:
                places.setdefault(name, []).append(place)
        return {
            "name": self.system.name,
            "measure": self.system.options.measure or "default",
            "probes": self.system.options.probes or self.system.comparison.probes.name,
            "images": len(self.data.paths),
            "queries": len(self.answers),
            **{name: float(values.mean()) for name, values in means.items()},
            **{f"{name}_interval": metrics.interval(v, self.seed) for name, v in means.items()},
            "precision_at": dict(
                zip(cuts, (hits.mean(axis=0) / metrics.CUTS).tolist(), strict=True)
            ),
            "recall_at": dict(zip(cuts, (hits.T / relevant).mean(axis=1).tolist(), strict=True)),
            "threshold": {
                "nearness": self.threshold,
                "precision": float(found / retrieved) if retrieved else None,
                "recall": float(found / relevant.sum()),
            },
            "best_threshold": self.tally.best_threshold(),
            "classes": {
                name: {"queries": len(places[name])}
                | {figure: float(values[places[name]].mean()) for figure, values in means.items()}
                for name in self.data.classes or places
                if name in places
            },
            "query_ms": 1000 * float(np.median(self.seconds)),
            "index_recall": float(np.mean(self.overlaps)),
        }


def score(
    scores: Scores, trials: Sequence[Trial], advance: Callable[[], None], cores: int = 1
) -> Scores:
    """Fill in `scores`. A query with no right answer in the index is passed over."""
    system, queries = scores.system, sum(len(trial.topics) for trial in trials)
    probes = system.comparison.probes
    slow = bool(probes.names or probes.compute) and system.options.measure is not None
    share = (SAMPLED_PATCH_QUERIES if slow else SAMPLED_QUERIES) / len(trials)
    # A user's function may not expect to run twice at once.
    cores = 1 if probes.fingerprint or is_plugin(system.options.measure or "") else cores
    with threadpool_limits(1), processes(cores, queries) as idle:
        pool = idle if cores > 1 and queries >= LEAST_QUERIES_FOR_PROCESSES else None
        for number, trial in enumerate(trials):
            step = max(1, round(len(trial.topics) / share))
            for found in _answers(scores, number, trial, step, cores, pool):
                scores.answers += [found] if found else []
                advance()
    if not scores.answers:
        raise NearpixError("no class has two images, so no query has a right answer")
    return scores


def _answers(
    scores: Scores, number: int, trial: Trial, step: int, cores: int, pool: Workers | None
) -> Iterator[Answer | None]:
    """The answer to each of a trial's topics. One in every `step` is also sampled."""
    system, gallery = scores.system, scores.system.index(trial.indexed)

    def ask(topic: Topic) -> Asked:
        return system.ask(gallery, topic, trial.file_of(topic.image))

    def answer(topic: Topic) -> Answer | None:
        asked = sampled.get(topic) or ask(topic)
        if asked.verify:
            asked = replace(asked, verify=replace(asked.verify, pool=pool))
        return _answer(scores, number, trial, topic, asked)

    if not trial.topics:
        return
    # The first runs alone and untimed, so that each model is loaded, and each set read, just once.
    yield _answer(scores, number, trial, trial.topics[0], first := ask(trial.topics[0]))
    # The sample goes next: it is timed alone, and its answers reuse what it describes and verifies.
    sampled = {topic: ask(topic) for topic in trial.topics[::step]}
    _sample(scores, list(sampled.values()))
    if pool and first.verify:
        pool.executor()  # Here, or two threads might each start one.
        cores += 1  # To use the time in which a job is on its way.
    with ThreadPoolExecutor(cores) as threads:
        yield from threads.map(answer, trial.topics[1:])


def _answer(scores: Scores, number: int, trial: Trial, topic: Topic, asked: Asked) -> Answer | None:
    system, protocol, gallery = scores.system, scores.protocol, asked.gallery
    options = replace(system.options, top=len(trial.indexed), include_self=protocol.counts_query)
    ranking = asked.ranking(system.comparison, options)
    files = ranking.files[: protocol.marks]
    marked = trial.indexed[files]
    if system.steered:
        right = np.isin(marked, topic.right)
        good, bad = ([gallery_example(gallery, f) for f in files[some]] for some in (right, ~right))
        ranking = asked.ranking(system.comparison, options, good, bad)
    counted = ~np.isin(trial.indexed[ranking.files], np.append(marked, topic.junk))
    ranked, nearness = trial.indexed[ranking.files[counted]], ranking.nearness[counted]
    relevant, near = np.isin(ranked, topic.right), nearness >= scores.threshold
    if not relevant.any():
        return None
    scores.tally.add(nearness, relevant)
    return Answer(
        trial=number,
        topic=topic,
        relevant=int(relevant.sum()),
        figure=protocol.figure.of(relevant),
        average_precision=protocol.average_precision(relevant),
        hits=metrics.hits_at_cuts(relevant),
        curve=metrics.interpolated_precision(relevant),
        retrieved=int(near.sum()),
        retrieved_relevant=int((near & relevant).sum()),
        ranking=ranked[:KEPT_RANKS].astype(np.int32),
        nearness=nearness[:KEPT_RANKS].astype(np.float32),
        marked=marked,
    )


def _sample(scores: Scores, queries: list[Asked]) -> None:
    """Time a user's query, and see how much of the exact top the graph's candidates keep."""
    system = scores.system
    usual = replace(system.options, top=RECALL_DEPTH, include_self=False)
    for asked in queries:
        start = time.perf_counter()
        asked.ranking(system.comparison, usual)
        scores.seconds.append(time.perf_counter() - start)
    tops = []
    for exact in (False, True):
        comparison, options = system.comparison, replace(usual, exact=exact, use_graph=True)
        if names := comparison.probes.names:
            comparison = replace(comparison, probes=probe_sets.parse(",".join(names), exact))
        tops.append([asked.ranking(comparison, options).files for asked in queries])
    scores.overlaps += [float(np.isin(b, a).mean()) for a, b in zip(*tops, strict=True) if len(b)]
