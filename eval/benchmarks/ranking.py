"""The tables of ranking quality: nearpix beside both baselines, with and without context.

DATA holds the folders simplicity, caltech101, covers, oxford and captions.
"""

import csv
import tempfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Annotated, Any
from unittest import mock

import numpy as np
import typer
from PIL import Image

from nearpix.eval import datasets, metrics, systems
from nearpix.eval.benchmarks import baseline
from nearpix.eval.benchmarks.timing import markdown
from nearpix.eval.datasets import Dataset
from nearpix.eval.described import Work, described
from nearpix.eval.experiment import Plan, evaluate
from nearpix.index.arrays import Array
from nearpix.retrieval import Archive, Query, folders
from nearpix.retrieval.measures import spaces
from nearpix.retrieval.search import linking
from nearpix.retrieval.search.ranking import rank
from nearpix.retrieval.settings import Settings
from nearpix.retrieval.sources.walk import images_in
from nearpix.retrieval.vectors import unit

app = typer.Typer()
Only = Annotated[list[str] | None, typer.Option(help="Only the rows that have this in their name.")]

# For each baseline, whether it has both models, and whether it is given our context.
_BASELINES = {
    "baseline": (False, False),
    "baseline, with our context": (False, True),
    "two-model baseline": (True, False),
    "two-model baseline, with our context": (True, True),
}
_NO_MEASURE = "default, less the set measure"
_OURS = {
    "**default**": Plan(),
    _NO_MEASURE: Plan(),
    "default, less context": Plan(context=False),
    "default, less geometry": Plan(geometry=False),
    "default, less SigLIP 2 (`--no-words`)": Plan(words=False),
    "default, less DINOv2": Plan(probes=["words"]),
    "default, with `tnm`": Plan(measures=["tnm"], context=True, geometry=True),
    "default, with `mahalanobis`": Plan(measures=["mahalanobis"], context=True, geometry=True),
    "`--detail high`": Plan(detail="high"),
    "`--detail fast`": Plan(detail="fast"),
    "`--probes classic`": Plan(probes=["classic"]),
}


@app.command()
def images(data: Path, only: Only = None, column: Only = None) -> None:
    """mAP of searches by example."""
    covers = folders.absolute(data / "covers")
    objects = Dataset.of(covers, "objects", {p: p.parent.name for p in images_in(covers)})
    caltech = datasets.load(data / "caltech101").sample(20, 0)
    columns: dict[str, Callable[[str], float]] = {
        "SIMPLIcity": lambda name: _each_against_all(name, datasets.load(data / "simplicity")),
        "Caltech-101": lambda name: _each_against_all(name, caltech),
        "unbalanced": lambda name: _each_against_all(name, caltech, "unbalanced"),
        "held out": lambda name: _each_against_all(name, caltech, "held-out"),
        "covers": lambda name: _each_against_all(name, objects),
        "Oxford": lambda name: _oxford(name, folders.absolute(data / "oxford")),
    }
    chosen = _chosen(list(columns), column)

    def row(name: str) -> list[str]:
        with _without_the_measure() if name == _NO_MEASURE else nullcontext():
            return [name, *(f"{columns[one](name):.4f}" for one in chosen)]

    markdown(["mAP", *chosen], map(row, _chosen([*_BASELINES, *_OURS], only)))


@app.command()
def words(data: Path, only: Only = None) -> None:
    """Recall of each caption's photo, and mAP of each class's name."""
    root = folders.absolute(data / "captions")
    with open(root / "captions.csv", encoding="utf-8", newline="") as file:
        lines = list(csv.DictReader(file))
    photos = Dataset.of(root, "", {root / "images" / r["image"]: r["caption"] for r in lines})
    named = [datasets.load(data / "caltech101").sample(20, 0), datasets.load(data / "simplicity")]

    def row(name: str) -> list[str]:
        first = np.array([hits.argmax() for hits in _by_label(name, photos)])
        precisions = (map(metrics.average_precision, _by_label(name, one)) for one in named)
        figures = [(first < 1).mean(), (first < 5).mean(), *(np.mean([*p]) for p in precisions)]
        return [name, *(f"{figure:.3f}" for figure in figures)]

    names = [*list(_BASELINES)[2:], "**default**", "`--detail high`", "`--detail fast`"]
    header = ["By words", "captions, R@1", "R@5", "Caltech-101, mAP", "SIMPLIcity, mAP"]
    markdown(header, map(row, _chosen(names, only)))


def _chosen(names: list[str], parts: list[str] | None) -> list[str]:
    return [name for name in names if not parts or any(part in name for part in parts)]


def _without_the_measure() -> AbstractContextManager[Any]:
    return mock.patch.dict(vars(spaces.JOINED), nearness_share=0)


def _baseline_vectors(both: bool, *groups: list[Path]) -> Array:
    """Two models are joined as ours are: each centred on the first group, and given its share."""
    found = [baseline.image_vectors(paths) for paths in groups]
    stacked = [np.vstack([one[model] for one in found]) for model in found[0]]
    if not both:
        return stacked[0]
    centred = (unit(vectors - vectors[: len(groups[0])].mean(axis=0)) for vectors in stacked)
    pairs = zip(centred, spaces.JOINED.blocks, strict=True)
    return np.hstack([vectors * share**0.5 for vectors, (_, share) in pairs])


def _each_against_all(name: str, data: Dataset, protocol: str = "leave-one-out") -> float:
    with tempfile.TemporaryDirectory() as scratch:
        if (plan := _OURS.get(name)) is None:
            (both, context), file = _BASELINES[name], Path(scratch, "baseline.npz")
            np.savez(file, path=[*map(str, data.paths)], vector=_baseline_vectors(both, data.paths))
            plan = Plan(vectors=[file], context=context or None)
        (scores,) = evaluate(data, replace(plan, protocol=protocol)).scores
    return float(scores.column("average_precision").mean())


def _archive(plan: Plan, root: Path, paths: list[Path]) -> Archive:
    probes = "classic" if "classic" in plan.probes else None
    settings = Settings.choose(probes, detail=plan.detail, words=plan.words and not probes)
    return described(root, paths, settings, Work())[0]


def _oxford(name: str, root: Path) -> float:
    """Each query is a box. Junk is left out, and precision is integrated by trapezoids."""
    paths, precisions = sorted(images_in(root), key=bytes), []
    stems, files = np.array([path.stem for path in paths]), sorted(root.glob("gt/*_query.txt"))
    boxes = []
    for stem, *corners in (file.read_text().split() for file in files):
        left, top, right, bottom = map(float, corners)
        path = paths[stems.tolist().index(stem.removeprefix("oxc1_"))]
        boxes.append((path, (left, top, right - left, bottom - top)))
    for file, order in zip(files, _box_orders(name, root, paths, tuple(boxes)), strict=True):
        good, ok, junk = (
            np.isin(stems[order], Path(str(file).replace("_query.", kind)).read_text().split())
            for kind in ("_good.", "_ok.", "_junk.")
        )
        precisions.append(metrics.trapezoid_precision((good | ok)[~junk]))
    return float(np.mean(precisions))


def _box_orders(name: str, root: Path, paths: list[Path], boxes: Any) -> Iterator[Array]:
    if plan := _OURS.get(name):
        archive, options = _archive(plan, root, paths), replace(plan.choices()[0], top=len(paths))
        for path, box in boxes:
            yield archive.search(Query(path, box=box, **vars(options))).files
        return
    (both, context), crops = _BASELINES[name], _crops(boxes)
    data = Dataset(root, "", paths + crops, np.empty(0), [])
    system = systems.rival(name, _baseline_vectors(both, paths, crops), data, context)
    gallery, options = system.index(np.arange(len(paths))), replace(system.options, top=len(paths))
    for crop in range(len(paths), len(data.paths)):
        yield rank(gallery, system.comparison, options, [system.outside(crop)]).files


@cache
def _crops(boxes: Any) -> list[Path]:
    (folder := folders.cached_index("boxes", boxes)).mkdir(parents=True, exist_ok=True)
    files = [folder / f"{number}.png" for number in range(len(boxes))]
    for file, (path, (left, top, width, height)) in zip(files, boxes, strict=True):
        if not file.exists():
            Image.open(path).crop((left, top, left + width, top + height)).save(file)
    return files


def _by_label(name: str, data: Dataset) -> Iterator[Array]:
    """With each class's name as the words, which of the ranked images are of that class."""
    texts = [" ".join(label.replace("_", " ").split()) for label in data.classes]
    if plan := _OURS.get(name):
        archive = _archive(plan, data.root, data.paths)
        # The index may also hold images that have no class.
        known = {path: place for place, path in enumerate(data.paths)}
        places = np.array([known.get(path, -1) for path in archive.paths()])
        found = (places[archive.query(text=text, top=len(places)).files] for text in texts)
        orders = [order[order >= 0] for order in found]
    else:
        vectors = baseline.image_vectors(data.paths)[baseline.WORDS_MODEL]
        if _BASELINES[name][1]:
            vectors = _in_context(vectors, data)
        orders = list(np.argsort(-baseline.text_vectors(texts) @ vectors.T))
    for label, order in enumerate(orders):
        yield data.labels[order] == label


def _in_context(vectors: Array, data: Dataset) -> Array:
    """Half of each vector, and half of it after diffusion along our links."""
    system = systems.rival("", _baseline_vectors(True, data.paths), data, context=True)
    links = system.index(np.arange(len(vectors))).snapshot.links
    return unit(vectors + linking.contexts(vectors, links, np.ones(len(vectors), bool), None))


if __name__ == "__main__":
    app()
