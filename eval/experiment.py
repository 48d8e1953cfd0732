"""One run of `nearpix eval`: describe a data set, then score systems on it."""

import itertools
import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from nearpix.eval import datasets, protocols, scoring, systems
from nearpix.eval.datasets import Dataset
from nearpix.eval.protocols import Trial
from nearpix.eval.scoring import Scores
from nearpix.index.errors import NearpixError, UsageError
from nearpix.retrieval import Archive
from nearpix.retrieval.method import Method
from nearpix.retrieval.ranking import Options
from nearpix.retrieval.settings import Settings

THRESHOLD = 0.6
Progress = Callable[[int, int], None]


@dataclass(frozen=True, kw_only=True)
class Plan:
    """Every measure is scored with every set of probes. `default` names the default ranking."""

    protocol: str = "leave-one-out"
    measures: Sequence[str] = ()
    probes: Sequence[str] = ()
    vectors: Sequence[Path] = ()
    epsilon: float | None = None
    exact: bool = False
    context: bool | None = None
    threshold: float | None = None
    patch: int | None = None
    detail: str | None = None
    per_class: int | None = None
    seed: int = 0

    def choices(self) -> list[Options]:
        if pinned := protocols.find(self.protocol).pinned:
            given = self.measures, self.probes, self.vectors, self.patch, self.context
            if any(given) or self.epsilon is not None:
                raise UsageError(
                    f"the protocol {self.protocol} pins the measures, probes, patch and epsilon; "
                    "leave those options out"
                )
            return list(pinned)
        if self.vectors and not (self.measures or self.probes):
            return []
        return [
            Options(
                measure=None if measure == "default" else measure,
                probes=probes or None,
                epsilon=self.epsilon,
                exact=self.exact,
                context=self.context,
            )
            for probes, measure in itertools.product(
                self.probes or [""], self.measures or ["default"]
            )
        ]


@dataclass
class Experiment:
    plan: Plan
    data: Dataset
    settings: Settings | None
    trials: list[Trial]
    scores: list[Scores] = field(default_factory=list)


def evaluate(
    dataset: Path | str,
    plan: Plan | None = None,
    *,
    workers: int | None = None,
    describing: Progress | None = None,
    searching: Progress = lambda done, total: None,
) -> Experiment:
    """Descriptions are kept in nearpix's cache, never in the user's index."""
    plan = plan or Plan()
    protocol, choices = protocols.find(plan.protocol), plan.choices()
    Options(threshold=plan.threshold)
    methods = [Method.choose(o.measure, o.probes, o.epsilon, o.exact, "learned") for o in choices]
    data = datasets.load(Path(dataset))
    if plan.per_class is not None:
        data = data.sample(plan.per_class, plan.seed)
    for file in plan.vectors:
        systems.read_vectors(file, data)  # A wrong file should fail before the slow part.
    settings, contenders = None, []
    if choices:
        kind = "learned" if any(m.probes.kind == "learned" for m in methods) else "classic"
        settings = Settings.choose(kind, protocol.patch or plan.patch, plan.detail)
        next(protocol.trials(data, plan.seed))
        archive, data = _described(data, settings, workers, describing)
        contenders = systems.ours(archive, data, choices)
    rivals = [
        systems.rival(file.stem, systems.read_vectors(file, data), data, bool(plan.context))
        for file in plan.vectors
    ]
    experiment = Experiment(plan, data, settings, list(protocol.trials(data, plan.seed)))
    total = len(rivals + contenders) * sum(len(trial.queries) for trial in experiment.trials)
    done = itertools.count(1)
    threshold = next(t for t in (plan.threshold, protocol.threshold, THRESHOLD) if t is not None)
    for system in rivals + contenders:
        scores = Scores(system, data, threshold, plan.seed)
        scoring.score(
            scores, experiment.trials, protocol.counts_query, lambda: searching(next(done), total)
        )
        experiment.scores.append(scores)
    return experiment


def _described(
    data: Dataset, settings: Settings, workers: int | None, progress: Progress | None
) -> tuple[Archive, Dataset]:
    """The data set's own index, and the data set without the files that cannot be read."""
    archive = Archive.cached(data.root, settings)
    report = archive.ingest(
        data.root,
        probes=settings.probes,
        patch=settings.patch,
        detail=settings.detail,
        only=data.paths,
        workers=workers,
        progress=progress,
    )
    for folder, reason in report.failed.items():
        raise NearpixError(f"cannot read the folder {folder}: {reason}")
    for path in set(data.paths).intersection(report.skipped):
        logging.getLogger("nearpix").warning("skipping %s: %s", path, report.skipped[path])
    return archive, data.keep(np.flatnonzero([path not in report.skipped for path in data.paths]))
