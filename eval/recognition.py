"""Training on a data set, and `eval --task recognition`."""

import itertools
from collections.abc import Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from nearpix.eval import datasets
from nearpix.eval.datasets import Dataset, voc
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


def training_set(place: Path, per_class: int | None = None, seed: int = 0) -> Dataset:
    """VOC's training images, or all of any other data set, with at most `per_class` of a class."""
    data = _classified(place)
    if data.layout == voc.LAYOUT:
        data = data.keep(data.in_split("train", "val"))
    return data.sample(per_class, seed)


def halves(
    place: Path, per_class: int | None = None, seed: int = 0
) -> tuple[Dataset, Dataset, str]:
    """Training and test images, and how they were chosen.

    They are the data set's own splits, or else a half of each class, drawn from `seed`.
    `per_class` limits a split's training images, and otherwise the images that are halved.
    """
    data = _classified(place)
    for taught, held in (("train", "test"), ("train", "val"), ("gallery", "query")):
        if {taught, held} <= set(data.splits):
            training, testing = (data.keep(data.in_split(name)) for name in (taught, held))
            return training.sample(per_class, seed), testing, f"its own {taught} and {held} splits"
    if data.layout == voc.LAYOUT:
        raise NearpixError(f"{place} has no CLASS_test.txt, nor CLASS_train.txt and CLASS_val.txt")
    data, random = data.sample(per_class, seed), np.random.default_rng(seed)
    groups = (np.flatnonzero(data.labels == label) for label in np.unique(data.labels))
    first = np.concatenate([random.permutation(group)[::2] for group in groups])
    second = np.setdiff1d(np.arange(len(data.paths)), first)
    return data.keep(first), data.keep(second), "a random half of each class"


def train_on(data: Dataset, recipe: Recipe, work: Work) -> Model:
    """A classifier of the data set's classes."""
    training.check(data.truth, data.classes, recipe)
    data, read = _readable(data, recipe, work)
    return training.fit(read, data.truth, data.classes, recipe)


def evaluate(
    place: Path, recipes: Sequence[Recipe], per_class: int | None, seed: int, work: Work
) -> Outcome:
    """Everything is fitted on the training images, and scored on the others."""
    from sklearn.metrics import auc, roc_curve

    taught, held, chosen = halves(place, per_class, seed)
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
                "split": chosen,
                "training_images": len(taught.paths),
                "test_images": len(tested.paths),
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
    note = f"{len(taught.paths):,} training and {len(held.paths):,} test images: {chosen}."
    return Outcome(
        f"Recognition on {place.absolute().name}",
        lines,
        table,
        dict.fromkeys(taught.paths, "training") | dict.fromkeys(held.paths, "test"),
        record,
        note,
        illustrate=partial(_plot, all_curves),
    )


def _classified(place: Path) -> Dataset:
    if (data := datasets.load(place)).topics:
        raise NearpixError(f"{data.root} has queries ({data.layout}), but no classes to learn")
    return data


def _readable(data: Dataset, recipe: Recipe, work: Work) -> tuple[Dataset, Reader]:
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
