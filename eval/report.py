"""The report of a retrieval experiment."""

import os
import re
from collections.abc import Iterator
from dataclasses import asdict
from functools import partial
from pathlib import Path
from urllib.parse import quote

from nearpix.eval import metrics, protocols, tables
from nearpix.eval.experiment import Experiment
from nearpix.eval.page import Page
from nearpix.eval.scoring import Answer, Scores
from nearpix.eval.tasks import Outcome
from nearpix.retrieval.measures.plugins import is_plugin
from nearpix.retrieval.sources import hashing


def outcome(experiment: Experiment) -> Outcome:
    plan, data = experiment.plan, experiment.data
    summaries = [scores.summary() | {"protocol": plan.protocol} for scores in experiment.scores]
    code = [
        Path(n.rpartition(":")[0]).expanduser()
        for n in (*plan.probes, *plan.measures)
        if is_plugin(n)
    ]
    return Outcome(
        title=f"Retrieval on {data.root.name}: {plan.protocol}",
        lines=summaries,
        table=tables.overall(summaries),
        files=data.labelled(),
        record={
            "dataset": {"folder": data.root, "layout": data.layout, "images": len(data.paths)},
            "plan": asdict(plan),
            "settings": experiment.settings and asdict(experiment.settings),
            "inputs_sha256": {str(file): hashing.sha256(file) for file in (*code, *plan.vectors)},
        },
        note=f"{len(data.paths):,} images in {len(data.classes)} classes ({data.layout}). "
        "Low and high bound "
        f"mAP's 95% bootstrap interval. {protocols.find(plan.protocol).paper}".strip(),
        detail=tables.detailed(experiment, summaries),
        illustrate=partial(_illustrate, experiment),
    )


def _illustrate(experiment: Experiment, page: Page) -> None:
    from nearpix.eval import plots

    data, curves = experiment.data, plots.precision_recall(experiment.scores)
    page.picture("Precision and recall", "The mean over queries.", "precision-recall.png", curves)
    queries = [
        [s.system.name, a.trial, data.name(a.query), a.average_precision, *a.hits.tolist()]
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
        experiment, labels = self._experiment, self._experiment.data.labels
        counts_query = protocols.find(experiment.plan.protocol).counts_query
        for answer in experiment.scores[0].answers:
            indexed = experiment.trials[answer.trial].indexed
            for image in indexed[labels[indexed] == labels[answer.query]].tolist():
                if (counts_query or image != answer.query) and image not in answer.marked:
                    yield f"{self._topic(answer)} 0 {self._names[image]} 1\n"

    def run(self, scores: Scores, tag: str) -> Iterator[str]:
        # The score is minus the rank, because trec_eval would reorder ties by name.
        for answer in scores.answers:
            topic = self._topic(answer)
            for rank, image in enumerate(answer.ranking.tolist(), 1):
                yield f"{topic} Q0 {self._names[image]} {rank} {-rank} {tag}\n"

    def _topic(self, answer: Answer) -> str:
        return (f"{answer.trial}:" if len(self._experiment.trials) > 1 else "") + self._names[
            answer.query
        ]
