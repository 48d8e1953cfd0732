"""The report's plots."""

import io
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from PIL import Image

from nearpix.eval import metrics
from nearpix.eval.comparisons import Difference
from nearpix.eval.datasets import Dataset
from nearpix.eval.scoring import Answer, Scores
from nearpix.index.arrays import Array
from nearpix.retrieval.drawing import pictures
from nearpix.retrieval.drawing.pictures import Tile
from nearpix.retrieval.sources import items
from nearpix.retrieval.sources.decoding import Box
from nearpix.retrieval.sources.formats import ImageError
from nearpix.retrieval.text import printable

CONFUSION_DEPTH = 10
WORST_QUERIES, CHANGED_QUERIES = 6, 3
_RESULTS_SHOWN = 5
# With more classes than these, a confusion matrix has no numbers, small names, and then no names.
_MOST_NUMBERED_CLASSES, _MOST_LARGE_NAMES, _MOST_NAMED_CLASSES = 15, 30, 120
_LEAST_PRINTED_SHARE = 0.005  # Less would print as 0.00.
_LINE_COLOURS = 10  # Matplotlib's colours repeat after this many, so the dashes change.
_LONGEST_NAME = 60


def curves(lines: Sequence[tuple[str, Array, Array]], x: str, y: str) -> Image.Image:
    """Plot `lines` of (name, xs, ys) in the unit square, on axes labelled `x` and `y`."""
    figure, axes = _figure(7, 4.5)
    drawn = [
        axes.plot(xs, ys, linestyle=("-", "--", ":")[i // _LINE_COLOURS % 3])[0]
        for i, (_, xs, ys) in enumerate(lines)
    ]
    axes.set(xlabel=x, ylabel=y, xlim=(0, 1), ylim=(0, 1.02))
    axes.grid(alpha=0.3)
    axes.legend(drawn, [_plain(name) for name, _, _ in lines], fontsize=8, loc="best")
    return _rendered(figure)


def precision_recall(all_scores: Sequence[Scores]) -> Image.Image:
    """The mean curve of interpolated precision, for each ranking in `all_scores`."""
    lines = [
        (s.system.name, metrics.RECALL_LEVELS, s.column("curve").mean(axis=0)) for s in all_scores
    ]
    return curves(lines, "recall", "interpolated precision")


def confusion_counts(scores: Scores) -> Array:
    """[query's class, result's class], over the first ten results, or as many as could be right."""
    labels, size = scores.data.labels, len(scores.data.classes)
    counts = np.zeros((size, size), int)
    for answer in scores.answers:
        first = answer.ranking[: min(CONFUSION_DEPTH, answer.relevant)]
        counts[labels[answer.topic.image]] += np.bincount(labels[first], minlength=size)
    return counts


def confusion(scores: Scores) -> Image.Image:
    """The confusion matrix of `scores`, with each row as shares."""
    counts, names = confusion_counts(scores), [_plain(name) for name in scores.data.classes]
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    side = min(4.5 + 0.09 * len(names), 14)
    figure, axes = _figure(side + 1, side)
    figure.colorbar(
        axes.imshow(shares, cmap="Blues", vmin=0, vmax=1), label="share of results", shrink=0.7
    )
    axes.set(xlabel="class of the first results", ylabel="class of the query")
    if len(names) <= _MOST_NAMED_CLASSES:
        size = 9 if len(names) <= _MOST_LARGE_NAMES else 6
        axes.set_xticks(range(len(names)), names, rotation=90, fontsize=size)
        axes.set_yticks(range(len(names)), names, fontsize=size)
    if len(names) <= _MOST_NUMBERED_CLASSES:
        for row, column in np.argwhere(shares >= _LEAST_PRINTED_SHARE):
            colour = "white" if shares[row, column] > 0.5 else "black"
            axes.text(
                column,
                row,
                f"{shares[row, column]:.2f}",
                ha="center",
                va="center",
                c=colour,
                size=8,
            )
    return _rendered(figure)


def worst_queries(scores: Scores) -> Image.Image:
    """A sheet of the queries in `scores` with the lowest AP, each with its first results."""
    worst = sorted(scores.answers, key=lambda a: a.average_precision)[:WORST_QUERIES]
    return pictures.contact_sheet([_row(scores.data, answer) for answer in worst])


def changed_queries(difference: Difference, sign: int) -> Image.Image:
    """A sheet of the queries that gained most, or with a `sign` of −1 lost, before and after."""
    rows = [
        _row(scores.data, next(answer for answer in scores.answers if answer.topic.name == name))
        for name, _ in difference.changed(sign)[:CHANGED_QUERIES]
        for scores in (difference.first, difference.second)
    ]
    return pictures.contact_sheet(rows)


def _row(data: Dataset, answer: Answer) -> list[Tile]:
    def shown(image: int, box: Box | None = None) -> Image.Image:
        try:
            picture = items.load(data.paths[image])
        except ImageError:  # Imported vectors may cover a file that nearpix cannot read.
            return Image.new("RGB", (8, 8), pictures.FAINT)
        return (picture.cropped(box) if box else picture).image

    topic = answer.topic
    query = (
        pictures.card(topic.text or "") if topic.image is None else shown(topic.image, topic.box)
    )
    title = " ".join([f"AP {answer.average_precision:.2f}", *topic.classes])
    return [Tile(query, title, topic.name, pictures.BLUE)] + [
        Tile(
            shown(i),
            "|".join(data.classes_of(i)),
            data.name(i),
            pictures.GREEN if i in topic.right else pictures.RED,
        )
        for i in answer.ranking[:_RESULTS_SHOWN]
    ]


def _figure(width: float, height: float) -> tuple[Figure, Axes]:
    figure = Figure((width, height), dpi=120, layout="constrained")
    return figure, figure.subplots()


def _rendered(figure: Figure) -> Image.Image:
    file = io.BytesIO()
    figure.savefig(file, format="png")
    return Image.open(file)


def _plain(text: str) -> str:
    """Matplotlib would read text between dollar signs as a formula."""
    return printable(text)[:_LONGEST_NAME].replace("$", r"\$")
