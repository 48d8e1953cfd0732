"""The report's plots."""

import io
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from PIL import Image

from nearpix.eval import metrics
from nearpix.eval.scoring import Scores
from nearpix.index.arrays import Array
from nearpix.retrieval import describe
from nearpix.retrieval.drawing import pictures
from nearpix.retrieval.drawing.pictures import Tile
from nearpix.retrieval.sources.formats import ImageError
from nearpix.retrieval.text import printable

CONFUSION_DEPTH = 10
WORST_QUERIES = 6
_MOST_NAMED_CLASSES = 120


def curves(lines: Sequence[tuple[str, Array, Array]], x: str, y: str) -> Image.Image:
    """Named lines in the unit square."""
    figure, axes = _figure(7, 4.5)
    drawn = [
        axes.plot(xs, ys, linestyle=("-", "--", ":")[i // 10 % 3])[0]
        for i, (_, xs, ys) in enumerate(lines)
    ]
    axes.set(xlabel=x, ylabel=y, xlim=(0, 1), ylim=(0, 1.02))
    axes.grid(alpha=0.3)
    axes.legend(drawn, [_plain(name) for name, _, _ in lines], fontsize=8, loc="best")
    return _rendered(figure)


def precision_recall(all_scores: Sequence[Scores]) -> Image.Image:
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
        counts[labels[answer.query]] += np.bincount(labels[first], minlength=size)
    return counts


def confusion(scores: Scores) -> Image.Image:
    counts, names = confusion_counts(scores), [_plain(name) for name in scores.data.classes]
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    side = min(4.5 + 0.09 * len(names), 14)
    figure, axes = _figure(side + 1, side)
    figure.colorbar(
        axes.imshow(shares, cmap="Blues", vmin=0, vmax=1), label="share of results", shrink=0.7
    )
    axes.set(xlabel="class of the first results", ylabel="class of the query")
    if len(names) <= _MOST_NAMED_CLASSES:
        size = 9 if len(names) <= 30 else 6
        axes.set_xticks(range(len(names)), names, rotation=90, fontsize=size)
        axes.set_yticks(range(len(names)), names, fontsize=size)
    if len(names) <= 15:
        for row, column in np.argwhere(shares >= 0.005):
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
    data = scores.data

    def tile(image: int, title: str, frame: str) -> Tile:
        try:
            small: bytes | Image.Image = describe(data.paths[image]).thumbnail.tobytes()
        except ImageError:  # A rival may have a vector for a file that we cannot read.
            small = Image.new("RGB", (8, 8), pictures.FAINT)
        return Tile(small, title + data.classes[data.labels[image]], data.name(image), frame)

    rows = []
    for answer in sorted(scores.answers, key=lambda a: a.average_precision)[:WORST_QUERIES]:
        right = data.labels == data.labels[answer.query]
        found = [
            tile(i, "", pictures.GREEN if right[i] else pictures.RED) for i in answer.ranking[:5]
        ]
        rows.append(
            [tile(answer.query, f"AP {answer.average_precision:.2f}: ", pictures.BLUE), *found]
        )
    return pictures.contact_sheet(rows)


def _figure(width: float, height: float) -> tuple[Figure, Axes]:
    figure = Figure((width, height), dpi=120, layout="constrained")
    return figure, figure.subplots()


def _rendered(figure: Figure) -> Image.Image:
    file = io.BytesIO()
    figure.savefig(file, format="png")
    return Image.open(file)


def _plain(text: str) -> str:
    """Matplotlib would read text between dollar signs as a formula."""
    return printable(text)[:60].replace("$", r"\$")
