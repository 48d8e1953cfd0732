"""Which images an audit looks at. Unlike a benchmark, it needs no labels."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from nearpix.eval import datasets
from nearpix.eval.datasets import Dataset
from nearpix.eval.datasets.dataset import NO_CLASS
from nearpix.eval.datasets.subfolders import split_of
from nearpix.index.errors import NearpixError
from nearpix.retrieval.sources.walk import images_in


def load(place: Path, notes: list[str]) -> Dataset:
    """The labelled images, with any others that are in a split. Without labels, every image.

    If labels cannot be read, the reason is added to `notes`.
    """
    if not place.is_dir():
        return datasets.load(place)
    paths = images_in(place)
    try:
        data = datasets.load(place, paths)
    except NearpixError as error:
        notes.append(f"Labels were not checked: {error}.")
        data = Dataset.unlabelled(place, "no labels", paths)
        return replace(data, splits=[split_of(path.relative_to(place)) for path in data.paths])
    # A test split often comes without labels, and is the one that leaks matter to.
    others = {path: split_of(path.relative_to(place)) for path in set(paths) - set(data.paths)}
    return _with(data, {path: split for path, split in others.items() if split})


def _with(data: Dataset, splits: dict[Path, str]) -> Dataset:
    """The data set, and these images in these splits, with no class."""
    if not splits:
        return data
    paths, every_split = [*data.paths, *splits], [*data.splits, *splits.values()]
    order, more = sorted(range(len(paths)), key=lambda i: bytes(paths[i])), (0, len(splits))
    return Dataset(
        data.root,
        data.layout,
        [paths[image] for image in order],
        np.pad(data.labels, more, constant_values=NO_CLASS)[order],
        data.classes,
        [every_split[image] for image in order],
        None if data.several is None else np.pad(data.several, (more, (0, 0)))[order],
    )
