"""An experiment's figures as rows, for the terminal, the page and CSV files alike."""

from typing import Any

import numpy as np

from nearpix.eval.experiment import Experiment
from nearpix.eval.protocols import TABLE_2

Table = tuple[list[str], list[list[Any]]]
"""A header, and rows."""
Summary = dict[str, Any]
"""One ranking's `Scores.summary()`."""
_SHOWN_CUTS, _CAPTION_CUTS = (1, 10, 100), (5, 10)
_MOST_QUERIES_SHOWN = 3


def overall(experiment: Experiment, summaries: list[Summary]) -> Table:
    """A row for each ranking, led by the protocol's own figure and its interval."""
    rows = [_overall_row(experiment, summary) for summary in summaries]
    return list(rows[0]), [list(row.values()) for row in rows]


def _overall_row(experiment: Experiment, summary: Summary) -> dict[str, Any]:
    figure = experiment.protocol.figure
    low, high = summary[f"{figure.key}_interval"]
    row = {
        "ranking": summary["name"],
        figure.heading: summary[figure.key],
        "low": low,
        "high": high,
    }
    if experiment.plan.protocol == "captions":
        row |= {f"R@{k}": summary["recall_at"][str(k)] for k in _CAPTION_CUTS}
    else:
        row["mAP"] = summary["map"]
        row |= {f"P@{k}": summary["precision_at"][str(k)] for k in _SHOWN_CUTS}
        row |= {f"R@{k}": summary["recall_at"][str(k)] for k in _SHOWN_CUTS}
        # Each measure has its own scale, so one threshold is shown for all only if it is asked for.
        if experiment.plan.threshold is None and experiment.protocol.threshold is None:
            best = summary["best_threshold"]
            row |= {"best F1": best["f1"], "at nearness": best["nearness"]}
        else:
            given = summary["threshold"]
            row[f"P at {given['nearness']}"] = given["precision"]
            row[f"R at {given['nearness']}"] = given["recall"]
    return row | {"ms": summary["query_ms"], "index recall": summary["index_recall"]}


def by_class(experiment: Experiment, summaries: list[Summary]) -> Table:
    """A row for each class, with the protocol's figure under each ranking."""
    figure = experiment.protocol.figure
    header = ["class", "queries", *(f"{figure.heading}, {s['name']}" for s in summaries)]
    rows = [
        [name, first["queries"], *(s["classes"].get(name, {}).get(figure.key) for s in summaries)]
        for name, first in summaries[0]["classes"].items()
    ]
    return header, rows


def differences(experiment: Experiment) -> Table:
    """A row for each two rankings."""
    heading = f"gain in {experiment.protocol.figure.heading}"
    header = ["ranking", "against", heading, "low", "high", "p", "p, Holm", "better", "worse"]
    rows = []
    for one in experiment.differences:
        s = one.summary()
        figures = s["difference"], *s["interval"], f"{s['p']:.2g}", f"{s['p_holm']:.2g}"
        rows.append([one.second.system.name, s["name"], *figures, s["better"], s["worse"]])
    return header, rows


def changed_queries(experiment: Experiment) -> Table:
    """For each ranking, the queries that gained and lost most against the first ranking."""
    rows = [
        [one.second.system.name, one.first.system.name, gain, name]
        for one in experiment.differences
        if one.first is experiment.scores[0]
        for sign in (1, -1)
        for name, gain in one.changed(sign)[:_MOST_QUERIES_SHOWN]
    ]
    return ["ranking", "against", "gain", "query"], rows


def beside_table_2(experiment: Experiment) -> Table:
    """Each class's mean nearness to the one query, in `experiment` and in chapter 8."""
    header, columns = ["class"], []
    names = [name for name in TABLE_2["hausdorff"] if name in experiment.data.classes]
    for scores in experiment.scores:
        measure, (answer,) = str(scores.system.options.measure), scores.answers
        header += [measure, f"{measure}, chapter"]
        found = np.array(scores.data.classes)[scores.data.labels[answer.ranking]]
        columns.append([float(answer.nearness[found == name].mean()) for name in names])
        columns.append([TABLE_2[measure][name] for name in names])
    return header, [list(row) for row in zip(names, *columns, strict=True)]


def detailed(experiment: Experiment, summaries: list[Summary]) -> Table | None:
    """The table that goes with the overall one: by class, or beside chapter 8's Table 2."""
    if experiment.plan.protocol == "table2":
        return beside_table_2(experiment)
    return by_class(experiment, summaries) if experiment.protocol.by_class else None
