"""The tables of ranking quality: nearpix beside both baselines, with and without context.

DATA holds the folders simplicity, caltech101, caltech600, covers, oxford, mpeg7 and captions.
Every figure is that of `nearpix eval`, to which a baseline comes as a file of vectors.
"""

import tempfile
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any
from unittest import mock

import numpy as np
import typer
from PIL import Image

from nearpix.eval import datasets, rivals
from nearpix.eval.benchmarks import baseline
from nearpix.eval.benchmarks.timing import markdown
from nearpix.eval.datasets import Dataset, Topic
from nearpix.eval.experiment import Plan, evaluate
from nearpix.eval.scoring import Scores
from nearpix.index.arrays import Array
from nearpix.retrieval import folders
from nearpix.retrieval.measures import spaces
from nearpix.retrieval.search import linking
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
    """mAP of searches by example, and MPEG-7's bull's-eye score."""
    caltech = datasets.load(data / "caltech101").sample(20, 0)
    columns = {
        "SIMPLIcity": (datasets.load(data / "simplicity"), None),
        "Caltech-101": (caltech, None),
        "caltech600": (datasets.load(data / "caltech600"), None),
        "unbalanced": (caltech, "unbalanced"),
        "held out": (caltech, "held-out"),
        "covers": (datasets.load(data / "covers"), "leave-one-out"),
        "Oxford": (datasets.load(data / "oxford"), None),
        "MPEG-7": (datasets.load(data / "mpeg7"), None),
    }
    chosen = _chosen(list(columns), column)

    def row(name: str) -> list[str]:
        with _without_the_measure() if name == _NO_MEASURE else nullcontext():
            figures = [_scores(name, *columns[one]).column("figure").mean() for one in chosen]
        return [name, *(f"{figure:.4f}" for figure in figures)]

    markdown(["mAP", *chosen], map(row, _chosen([*_BASELINES, *_OURS], only)))


@app.command()
def words(data: Path, only: Only = None) -> None:
    """Recall of each caption's photo, and mAP of each class's name."""
    photos = datasets.load(data / "captions")
    named = [datasets.load(data / "caltech101").sample(20, 0), datasets.load(data / "simplicity")]

    def row(name: str) -> list[str]:
        recalls = _scores(name, photos).summary()["recall_at"]
        maps = (_scores(name, _by_name(one)).summary()["map"] for one in named)
        return [name, *(f"{x:.3f}" for x in (recalls["1"], recalls["5"], recalls["10"], *maps))]

    names = [*list(_BASELINES)[2:], "**default**", "`--detail high`", "`--detail fast`"]
    header = ["By words", "captions, R@1", "R@5", "R@10", "Caltech-101, mAP", "SIMPLIcity, mAP"]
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


def _scores(name: str, data: Dataset, protocol: str | None = None) -> Scores:
    with tempfile.TemporaryDirectory() as scratch:
        if (plan := _OURS.get(name)) is None:
            (both, context), file = _BASELINES[name], Path(scratch, "baseline.npz")
            if data.protocol == "captions":
                arrays, context = _for_words(data, context), False
            else:
                arrays = _for_images(data, both)
            np.savez(file, path=[*map(str, data.paths)], **arrays)
            plan = Plan(vectors=[file], context=context or None)
        (scores,) = evaluate(data, replace(plan, protocol=protocol)).scores
    return scores


def _for_images(data: Dataset, both: bool) -> dict[str, Any]:
    if not data.topics:
        return {"vector": _baseline_vectors(both, data.paths)}
    images, boxes = np.split(_baseline_vectors(both, data.paths, _crops(data)), [len(data.paths)])
    return {"vector": images, "query": [t.name for t in data.topics], "query_vector": boxes}


def _crops(data: Dataset) -> list[Path]:
    boxes = tuple(
        (data.paths[t.image], t.box) for t in data.topics if t.box and t.image is not None
    )
    (folder := folders.cached_index("boxes", boxes)).mkdir(parents=True, exist_ok=True)
    files = [folder / f"{number}.png" for number in range(len(boxes))]
    for file, (path, (left, top, width, height)) in zip(files, boxes, strict=True):
        if not file.exists():
            Image.open(path).crop((left, top, left + width, top + height)).save(file)
    return files


def _by_name(data: Dataset) -> Dataset:
    """Each class's name is a query in words for its images."""
    topics = tuple(
        Topic(name, members, text=" ".join(name.replace("_", " ").split()))
        for name, members in zip(data.classes, data.members(), strict=True)
    )
    return replace(data, topics=topics, protocol="captions")


def _for_words(data: Dataset, context: bool) -> dict[str, Any]:
    """With `context`, an image has half of its vector, and half of it after our diffusion."""
    vectors = baseline.image_vectors(data.paths)[baseline.WORDS_MODEL]
    if context:
        joined = rivals.Rival("", unit(_baseline_vectors(True, data.paths)), {})
        system = rivals.system(joined, replace(data, topics=()), context)
        links, every = system.index(np.arange(len(vectors))).snapshot.links, len(vectors)
        vectors = vectors + linking.contexts(vectors, links, np.ones(every, bool), None)
    texts = sorted({str(topic.text) for topic in data.topics})
    return {"vector": vectors, "query": texts, "query_vector": baseline.text_vectors(texts)}


if __name__ == "__main__":
    app()
