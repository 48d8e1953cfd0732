"""`eval --task segmentation`: segmenters, against people's segmentations."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from nearpix.eval import segment_data, segment_metrics
from nearpix.eval.described import Work
from nearpix.eval.page import Page
from nearpix.eval.segment_data import Example
from nearpix.eval.tasks import Outcome
from nearpix.index.arrays import Array
from nearpix.index.errors import NearpixError, UsageError
from nearpix.retrieval import folders, segmenters
from nearpix.retrieval.drawing import overlays, pictures
from nearpix.retrieval.measures.plugins import Plugin, is_plugin
from nearpix.retrieval.segmentation import segment
from nearpix.retrieval.sources.items import load

Scores = dict[str, float]
_HEADINGS = {"covering": "covering", "pri": "PRI", "vi": "VI", "regions": "regions", "ms": "ms"}
_NOTE = "Higher covering and PRI are better, and lower VI. Times are medians, and the rest means."
_TILE_SIDE, _TILES_ACROSS = 256, 3


@dataclass(frozen=True)
class Method:
    """A segmenter with its options set. `cut` takes RGB pixels, and gives a label for each."""

    name: str
    cut: Callable[[Array], Array]
    options: Mapping[str, Any] = field(default_factory=dict)


def chosen(names: Sequence[str], **given: Any) -> list[Method]:
    """The methods of these `names`, or all of ours. Each gets the `given` options that it takes."""
    given = {option: value for option, value in given.items() if value is not None}
    methods = [
        _own(name) if is_plugin(name) else _ours(name, given)
        for name in dict.fromkeys(names or segmenters.SEGMENTERS)
    ]
    for option in given.keys() - {option for method in methods for option in method.options}:
        raise UsageError(f"--{option} is not an option of {' or '.join(names)}")
    return methods


def scored(
    method: Method, rgb: Array, truths: Sequence[Array], clock: Callable[[], float]
) -> Scores:
    """One image's metrics, its count of `regions`, and the `ms` by `clock` that cutting took."""
    start = clock()
    labels = method.cut(rgb)
    ms = 1000 * (clock() - start)
    return segment_metrics.scores(labels, truths) | {"regions": len(np.unique(labels)), "ms": ms}


def summary(images: Sequence[Scores]) -> Scores:
    """The median time, and the mean of all else."""
    return {
        key: float((np.median if key == "ms" else np.mean)([image[key] for image in images]))
        for key in images[0]
    }


def evaluate(place: Path, methods: Sequence[Method], work: Work) -> Outcome:
    """Score `methods` on the data set at `place`. They run one at a time, so that times compare."""
    root = folders.absolute(place)
    examples = segment_data.examples(root)
    results: dict[str, list[Scores]] = {method.name: [] for method in methods}
    for done, example in enumerate(examples):
        rgb, truths = example.read()
        for method in methods:
            try:
                if not done:  # A first call imports and compiles, which is not to be timed.
                    method.cut(rgb)
                results[method.name].append(scored(method, rgb, truths, time.perf_counter))
            except NearpixError as error:
                raise type(error)(f"{method.name}, on {example.image.name}: {error}") from error
        work.progress(done + 1, len(examples))
    lines: list[dict[str, Any]] = [
        {"method": method.name, "options": method.options, "images": len(examples)}
        | summary(results[method.name])
        for method in methods
    ]
    rows = [
        [line["method"], spelt(line["options"]), *(line[key] for key in _HEADINGS)]
        for line in lines
    ]
    return Outcome(
        f"Segmentation on {root.name}",
        lines,
        (["method", "options", *_HEADINGS.values()], rows),
        {path: role for example in examples for role, path in vars(example).items()},
        {"dataset": root, "methods": {method.name: method.options for method in methods}},
        f"Images: {len(examples)}. {_NOTE}",
        illustrate=partial(_illustrate, examples, methods, results),
    )


def spelt(options: Mapping[str, Any]) -> str:
    """Options as a table shows them."""
    return " ".join(f"{name}={value}" for name, value in options.items() if value is not None)


def _ours(name: str, given: Mapping[str, Any]) -> Method:
    segmenter = segmenters.find(name)
    takes = segmenter.takes | ({"patch"} if segmenter.described and name != "learned" else set())
    options = segmenter.options | {key: value for key, value in given.items() if key in takes}
    return Method(name, lambda rgb: segment(rgb, name, **options).full_labels(), options)


def _own(name: str) -> Method:
    function = Plugin.load(name).function

    def cut(rgb: Array) -> Array:
        try:
            labels = np.asarray(function(rgb.copy()))
        except Exception as error:
            raise NearpixError(f"it failed with {type(error).__name__}: {error}") from error
        if labels.shape != rgb.shape[:2] or not segment_data.are_labels(labels):
            raise NearpixError(
                f"it must return whole numbers of shape {rgb.shape[:2]}, "
                f"not {labels.dtype} of shape {labels.shape}"
            )
        return labels

    return Method(name, cut)


def _illustrate(
    examples: Sequence[Example],
    methods: Sequence[Method],
    results: Mapping[str, list[Scores]],
    page: Page,
) -> None:
    """Every image's figures, and pictures of the worst, middle and best covered image."""
    rows = [
        [example.image.name, name, *(image[key] for key in _HEADINGS)]
        for name, images in results.items()
        for example, image in zip(examples, images, strict=True)
    ]
    page.csv("images.csv", ["image", "method", *_HEADINGS.values()], rows)
    coverings = np.array([[image["covering"] for image in images] for images in results.values()])
    order = np.argsort(coverings.mean(axis=0))
    shown = {order[0]: "worst", order[len(order) // 2]: "middle", order[-1]: "best"}
    for place, rank in shown.items():
        rgb, truths = examples[place].read()
        tiles = [_tile(rgb, truths[0], "One person's", f"of {len(truths)}")] + [
            _tile(rgb, method.cut(rgb), method.name, f"covering {covering:.2f}")
            for method, covering in zip(methods, coverings[:, place], strict=True)
        ]
        page.picture(
            f"The {rank} image: {examples[place].image.name}",
            "Images are ranked by their mean covering. Each method's own is under its picture.",
            f"{rank}.png",
            pictures.contact_sheet([tiles], _TILE_SIDE, _TILES_ACROSS),
        )


def _tile(rgb: Array, labels: Array, title: str, note: str) -> pictures.Tile:
    numbered = np.unique(labels, return_inverse=True)[1].reshape(labels.shape)
    return pictures.Tile(overlays.tinted(load(rgb), numbered), title, note)
