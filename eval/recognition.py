"""Training on a data set, and `eval --task recognition`."""

import itertools
from collections.abc import Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from nearpix.eval import annotations
from nearpix.eval.annotations import Annotated
from nearpix.eval.described import Work, described, reader
from nearpix.eval.page import Page
from nearpix.eval.tasks import Outcome
from nearpix.index.arrays import Array
from nearpix.index.errors import NearpixError
from nearpix.retrieval.descriptors.records import Reader
from nearpix.retrieval.recognition import Model, Recipe, training

THESIS_GRID = [
    Recipe("thesis", *setting)
    for setting in itertools.product(("volume", "waterfall"), ("hsi", "opponent"), (24, 200, 500))
]


def train_on(data: Annotated, recipe: Recipe, work: Work) -> Model:
    training.check(data.truth, data.classes, recipe)
    data, read = _readable(data, recipe, work)
    return training.fit(read, data.truth, data.classes, recipe)


def evaluate(
    place: Path, recipes: Sequence[Recipe], per_class: int | None, seed: int, work: Work
) -> Outcome:
    """Everything is fitted on the training images, and scored on the others."""
    from sklearn.metrics import auc, roc_curve

    taught, held = annotations.halves(place, per_class, seed)
    lines: list[dict[str, Any]] = []
    all_curves = {}
    for recipe in recipes:
        model = train_on(taught, recipe, work)
        tested, read = _readable(held, recipe, work)
        scores, curves = model.stored_scores(read), {}
        for name, truth, column in zip(tested.classes, tested.truth.T, scores.T, strict=True):
            if not {-1, 1} <= set(truth):
                raise NearpixError(
                    f"the test images need some that show {name!r} and some that do not"
                )
            curves[name] = roc_curve(truth[truth != 0], column[truth != 0])[:2]
        aucs = {name: float(auc(*curve)) for name, curve in curves.items()}
        lines.append(
            {
                "name": str(recipe),
                "recipe": asdict(recipe),
                "mean_auc": float(np.mean(list(aucs.values()))),
                "auc": aucs,
            }
        )
        if model.exclusive:
            lines[-1]["accuracy"] = float(
                np.mean(scores.argmax(axis=1) == tested.truth.argmax(axis=1))
            )
        all_curves[str(recipe)] = curves
        work.progress(len(lines), len(recipes))
    if len(lines) == 1:
        table = (
            ["class", "AUC"],
            [*map(list, lines[0]["auc"].items()), ["mean", lines[0]["mean_auc"]]],
        )
    else:
        table = (
            ["recipe", "mean AUC", *held.classes],
            [[one["name"], one["mean_auc"], *one["auc"].values()] for one in lines],
        )
    record = {
        "dataset": place.absolute(),
        "per_class": per_class,
        "seed": seed,
        "recipes": [asdict(r) | {"settings": asdict(r.settings())} for r in recipes],
    }
    note = f"{len(taught.paths):,} training and {len(held.paths):,} test images."
    return Outcome(
        f"Recognition on {place.absolute().name}",
        lines,
        table,
        dict.fromkeys(taught.paths, "training") | dict.fromkeys(held.paths, "test"),
        record,
        note,
        illustrate=partial(_plot, all_curves),
    )


def _readable(data: Annotated, recipe: Recipe, work: Work) -> tuple[Annotated, Reader]:
    archive, readable = described(data.root, data.paths, recipe.settings(), work)
    data = data.keep(readable)
    return data, reader(archive, data.paths)


def _plot(all_curves: dict[str, dict[str, tuple[Array, Array]]], page: Page) -> None:
    from nearpix.eval import plots

    for number, (recipe, curves) in enumerate(all_curves.items(), 1):
        lines = [(name, *curve) for name, curve in curves.items()]
        page.picture(
            f"ROC: {recipe}",
            "",
            f"roc-{number}.png",
            plots.curves(lines, "false positive rate", "true positive rate"),
        )
