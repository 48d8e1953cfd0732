"""One run of `nearpix eval`: describe a data set, then score systems on it."""

import itertools
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from loky import cpu_count

from nearpix.eval import comparisons, datasets, own_models, protocols, rivals, scoring, systems
from nearpix.eval.datasets import Dataset
from nearpix.eval.described import Work, described
from nearpix.eval.protocols import PROTOCOLS, Protocol, Trial
from nearpix.eval.scoring import Scores
from nearpix.eval.systems import System
from nearpix.index.errors import NearpixError, UsageError
from nearpix.retrieval.measures import spaces
from nearpix.retrieval.names import folded
from nearpix.retrieval.search.queries import Options, check_threshold
from nearpix.retrieval.settings import Settings

THRESHOLD = 0.6
_MOST_CORES = 8  # Threads rank, and a part of each ranking holds Python's lock.


@dataclass(frozen=True, kw_only=True)
class Plan:
    """Every measure is scored with every set of probes. `default` names the default ranking.

    The arguments are the options of `nearpix eval`. By default, the layout chooses the protocol.
    """

    protocol: str | None = None
    measures: Sequence[str] = ()
    probes: Sequence[str] = ()
    vectors: Sequence[Path] = ()
    encoders: Sequence[Path] = ()
    index: Path | None = None
    epsilon: float | None = None
    exact: bool = False
    context: bool | None = None
    geometry: bool | None = None
    words: bool = True
    threshold: float | None = None
    patch: int | None = None
    detail: str | None = None
    per_class: int | None = None
    seed: int = 0

    def choices(self) -> list[Options]:
        """The options of each of our rankings."""
        if pinned := self.protocol and PROTOCOLS[protocols.known(self.protocol)].pinned:
            given = (
                self.measures,
                self.probes,
                self.vectors,
                self.encoders,
                self.patch,
                self.context,
                self.geometry,
            )
            if any(given) or self.epsilon is not None:
                raise UsageError(
                    f"the protocol {self.protocol} pins the measures, probes, patch and epsilon; "
                    "leave those options out"
                )
            return list(pinned)
        named = set(map(folded, self.probes))
        stems = [file.stem for file in self.encoders if folded(file.stem) not in named]
        if self.vectors and not (self.measures or self.probes or stems):
            return []
        return [
            Options(
                measure=None if measure == "default" else measure,
                probes=probes or None,
                epsilon=self.epsilon,
                exact=self.exact,
                context=self.context,
                geometry=self.geometry,
            )
            for probes, measure in itertools.product(
                [*self.probes, *stems] or [""], self.measures or ["default"]
            )
        ]


@dataclass
class Experiment:
    """A finished run. Its `plan` names the protocol that was used."""

    plan: Plan
    protocol: Protocol
    data: Dataset
    settings: Settings | None
    trials: list[Trial]
    scores: list[Scores] = field(default_factory=list)

    @cached_property
    def differences(self) -> list[comparisons.Difference]:
        """Between each two of its rankings."""
        return comparisons.every_pair(self.scores)


def evaluate(
    dataset: Path | str | Dataset, plan: Plan | None = None, work: Work | None = None
) -> Experiment:
    """Score rankings on a labelled data set.

    Args:
        dataset: Its folder, or its file of labels or captions.
        plan: What to score, and how. Default: the default ranking, by the layout's protocol.
        work: How many processes describe, and who is told of the progress.
    """
    plan, work = plan or Plan(), work or Work()
    check_threshold(plan.threshold)
    wanted = plan.protocol and protocols.known(plan.protocol)
    data = dataset if isinstance(dataset, Dataset) else datasets.load(Path(dataset))
    plan = replace(plan, protocol=(name := protocols.choose(wanted, data)))
    protocol, choices = PROTOCOLS[name], plan.choices()
    if name == "captions" and (set(choices) - {Options()} or plan.context or not plan.words):
        raise UsageError("captions are ranked by words alone; only --detail and --vectors apply")
    data = data.sample(plan.per_class, plan.seed).check()
    # What is wrong with the files or the protocol should show before the slow part.
    files = [f for f in plan.vectors if folded(f.stem) not in map(folded, plan.probes)]
    theirs = [rivals.read(file, data) for file in files]
    next(protocol.trials(data, plan.seed))
    settings, readable, contenders = _our_systems(plan, protocol, data, work)
    lost = set(data.paths) - set(readable.paths)
    kept, data = [path not in lost for path in data.paths], readable
    others = [rivals.system(replace(r, images=r.images[kept]), data, plan.context) for r in theirs]
    experiment = Experiment(plan, protocol, data, settings, list(protocol.trials(data, plan.seed)))
    all_systems = others + contenders
    if protocol.marks:
        all_systems = [
            replace(s, name=f"{s.name}, {way} feedback", steered=way == "with")
            for s in all_systems
            for way in ("without", "with")
        ]
    total = len(all_systems) * sum(len(trial.topics) for trial in experiment.trials)
    done, cores = itertools.count(1), work.workers or min(cpu_count(), _MOST_CORES)
    threshold = next(t for t in (plan.threshold, protocol.threshold, THRESHOLD) if t is not None)
    for system in all_systems:
        scores = Scores(system, data, protocol, threshold, plan.seed)
        scoring.score(scores, experiment.trials, lambda: work.progress(next(done), total), cores)
        experiment.scores.append(scores)
    return experiment


def _our_systems(
    plan: Plan, protocol: Protocol, data: Dataset, work: Work
) -> tuple[Settings | None, Dataset, list[System]]:
    """The settings of our index, the images that could be read, and a system for each choice."""
    choices, archives, settings = plan.choices(), {}, None
    with tempfile.TemporaryDirectory() as scratch:
        names = [one.probes for one in choices if one.probes]
        own = own_models.find(names, [*plan.vectors, *plan.encoders], plan.index, Path(scratch))
        built_in = [one for one in choices if one.probes not in own]
        needs_model = [one.comparison().probes.needs_model for one in built_in]
        for name, file in own.items():
            classic = Settings.choose("classic")
            archives[name], readable = described(data.root, data.paths, classic, work, name, file)
            data = data.keep(readable)
            has = set(archives[name].vectors(name).paths)
            if lacking := [path for path in data.paths if path not in has]:
                raise NearpixError(
                    f"{name} describes none of {len(lacking)} images, as {lacking[0]}"
                )
    if built_in:
        kind = "learned" if any(needs_model) else "classic"
        words = plan.words and any(map(_reads_words, built_in))
        settings = Settings.choose(kind, protocol.patch or plan.patch, plan.detail, words=words)
        archives[""], readable = described(data.root, data.paths, settings, work)
        data = data.keep(readable)
    makers = {name: systems.ours(archive, data) for name, archive in archives.items()}
    # An own model has its index under its name. All other probes share the one with no name.
    return settings, data, [(makers.get(c.probes or "") or makers[""])(c) for c in choices]


def _reads_words(options: Options) -> bool:
    """A named measure on DINOv2's classes, with no context, spares the larger model."""
    probes = options.comparison().probes
    by_vectors = options.measure is None or bool(options.context)
    return probes.space is spaces.WORDS or (probes.needs_model and by_vectors)
