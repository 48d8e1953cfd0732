"""An experiment's figures as rows, for the terminal, the page and CSV files alike."""

from typing import Any

from nearpix.eval.experiment import Experiment
from nearpix.eval.protocols import TABLE_2

Table = tuple[list[str], list[list[Any]]]
"""A header, and rows."""
_SHOWN_CUTS = (1, 10, 100)


def overall(summaries: list[dict[str, Any]]) -> Table:
    """A row for each ranking. Each of `summaries` is one ranking's `Scores.summary()`."""
    nearness = summaries[0]["threshold"]["nearness"]
    header = ["ranking", "mAP", "low", "high", *(f"{m}@{k}" for m in "PR" for k in _SHOWN_CUTS)]
    header += [f"P at {nearness}", f"R at {nearness}", "ms", "index recall"]
    rows = [
        [
            *(s["name"], s["map"], *s["map_interval"]),
            *(s[metric][str(k)] for metric in ("precision_at", "recall_at") for k in _SHOWN_CUTS),
            *(
                s["threshold"]["precision"],
                s["threshold"]["recall"],
                s["query_ms"],
                s["index_recall"],
            ),
        ]
        for s in summaries
    ]
    return header, rows


def by_class(summaries: list[dict[str, Any]]) -> Table:
    """A row for each class, with its mAP under each of `summaries`."""
    header = ["class", "queries", *(f"mAP, {s['name']}" for s in summaries)]
    rows = [
        [name, figures["queries"], *(s["classes"][name]["map"] for s in summaries)]
        for name, figures in summaries[0]["classes"].items()
    ]
    return header, rows


def beside_table_2(experiment: Experiment) -> Table:
    """Each class's mean nearness to the one query, in `experiment` and in chapter 8."""
    header, columns = ["class"], []
    names = [name for name in TABLE_2["hausdorff"] if name in experiment.data.classes]
    for scores in experiment.scores:
        measure, (answer,) = str(scores.system.options.measure), scores.answers
        header += [measure, f"{measure}, chapter"]
        columns.append(
            [float(answer.nearness_by_class[scores.data.classes.index(n)]) for n in names]
        )
        columns.append([TABLE_2[measure][name] for name in names])
    return header, [list(row) for row in zip(names, *columns, strict=True)]


def detailed(experiment: Experiment, summaries: list[dict[str, Any]]) -> Table:
    """The table that follows the overall one: by class, or beside chapter 8's Table 2."""
    table_2 = experiment.plan.protocol.lower() == "table2"
    return beside_table_2(experiment) if table_2 else by_class(summaries)
