"""The report of a retrieval experiment."""

import os
import re
from collections.abc import Iterator
from dataclasses import asdict
from functools import partial
from pathlib import Path
from urllib.parse import quote

import numpy as np

from nearpix.eval import metrics, tables
from nearpix.eval.experiment import Experiment
from nearpix.eval.page import Page
from nearpix.eval.scoring import Answer, Scores
from nearpix.eval.tasks import Outcome
from nearpix.retrieval.measures.plugins import is_plugin
from nearpix.retrieval.sources import hashing


def outcome(experiment: Experiment) -> Outcome:
    """What is printed of an experiment, and what its report holds."""
    plan, data = experiment.plan, experiment.data
    partial_set = bool(data.caveats) or data.lacks_images
    summaries = [
        scores.summary()
        | {"protocol": plan.protocol, "layout": data.layout, "partial": partial_set}
        | {"against": [d.summary() for d in experiment.differences if d.second is scores]}
        for scores in experiment.scores
    ]
    further = {
        "Paired differences": tables.differences(experiment),
        "Queries that changed most": tables.changed_queries(experiment),
    }
    code = [
        Path(n.rpartition(":")[0]).expanduser()
        for n in (*plan.probes, *plan.measures)
        if is_plugin(n)
    ]
    return Outcome(
        title=f"Retrieval on {data.root.name}: {plan.protocol}",
        lines=summaries,
        table=tables.overall(experiment, summaries),
        files=data.labelled(),
        record={
            "dataset": {"folder": data.root, "layout": data.layout, "images": len(data.paths)},
            "plan": asdict(plan),
            "settings": experiment.settings and asdict(experiment.settings),
            "inputs_sha256": {
                str(file): hashing.sha256(file) for file in (*code, *plan.vectors, *plan.encoders)
            },
        },
        note=_note(experiment),
        further={heading: table for heading, table in further.items() if table[1]},
        detail=tables.detailed(experiment, summaries),
        illustrate=partial(_illustrate, experiment),
    )


def _note(experiment: Experiment) -> str:
    data, protocol = experiment.data, experiment.protocol
    size = f"{len(data.paths):,} images" + f" in {len(data.classes):,} classes" * bool(data.classes)
    sentences = [
        f"{size} ({data.layout}).",
        f"Protocol: {experiment.plan.protocol}.",
        protocol.rule,
    ]
    if data.several is not None:
        sentences.append("Images have several labels, and a result is right if it shares one.")
    if data.lacks_images:
        sentences.append(
            f"This is only part of the published {data.published:,} images, "
            "so its scores do not compare with papers'."
        )
    ending = f"Low and high bound the {metrics.CONFIDENCE:.0%} bootstrap interval."
    return " ".join([*sentences, *data.caveats, ending])


def _illustrate(experiment: Experiment, page: Page) -> None:
    from nearpix.eval import plots

    data, curves = experiment.data, plots.precision_recall(experiment.scores)
    page.picture("Precision and recall", "The mean over queries.", "precision-recall.png", curves)
    for number, difference in enumerate(experiment.differences[: len(experiment.scores) - 1], 2):
        for sign, way in ((1, "gained"), (-1, "lost")):
            if difference.changed(sign):
                page.picture(
                    f"Where {difference.second.system.name} {way} most",
                    f"Each query has two rows: {difference.first.system.name}, and then this one.",
                    f"{number}-{way}.png",
                    plots.changed_queries(difference, sign),
                )
    queries = [
        [s.system.name, a.trial, a.topic.name, a.average_precision, *a.hits.tolist()]
        for s in experiment.scores
        for a in s.answers
    ]
    page.csv(
        "queries.csv",
        ["ranking", "trial", "query", "AP", *(f"hits@{k}" for k in metrics.CUTS)],
        queries,
    )

    trec = _Trec(experiment)
    with open(page.file("qrels.txt"), "w") as file:
        file.writelines(trec.judgements())
    for number, scores in enumerate(experiment.scores, 1):
        name = scores.system.name
        stem = f"{number}-{re.sub('[^a-z0-9]+', '-', name.lower())[-60:].strip('-')}"
        if experiment.protocol.by_class and data.classes and data.several is None:
            page.picture(
                f"Confusion: {name}",
                "The classes of each query's first results.",
                f"{stem}-confusion.png",
                plots.confusion(scores),
            )
        page.picture(
            f"Worst queries: {name}",
            "Green results are right, and red ones wrong.",
            f"{stem}-worst.png",
            plots.worst_queries(scores),
        )
        with open(page.file(f"{stem}.run"), "w") as file:
            file.writelines(trec.run(scores, stem))


class _Trec:
    """The lines of trec_eval's two inputs. Names are percent-encoded, as spaces divide fields."""

    def __init__(self, experiment: Experiment) -> None:
        self._experiment, data = experiment, experiment.data
        self._names = [quote(os.fsencode(data.name(i))) for i in range(len(data.paths))]

    def judgements(self) -> Iterator[str]:
        experiment = self._experiment
        for answer in experiment.scores[0].answers:
            topic, indexed = answer.topic, experiment.trials[answer.trial].indexed
            counted = np.setdiff1d(topic.right, np.append(answer.marked, topic.junk))
            for image in np.intersect1d(counted, indexed).tolist():
                if experiment.protocol.counts_query or image != topic.image:
                    yield f"{self._topic(answer)} 0 {self._names[image]} 1\n"

    def run(self, scores: Scores, tag: str) -> Iterator[str]:
        # The score is minus the rank, because trec_eval would reorder ties by name.
        for answer in scores.answers:
            topic = self._topic(answer)
            for rank, image in enumerate(answer.ranking.tolist(), 1):
                yield f"{topic} Q0 {self._names[image]} {rank} {-rank} {tag}\n"

    def _topic(self, answer: Answer) -> str:
        trial = f"{answer.trial}:" if len(self._experiment.trials) > 1 else ""
        return trial + quote(os.fsencode(answer.topic.name))
