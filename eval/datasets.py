"""Labelled data sets, in the layouts that people download."""

import logging
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from nearpix.eval import labels
from nearpix.index.arrays import Array
from nearpix.index.errors import NearpixError
from nearpix.retrieval import folders
from nearpix.retrieval.sources.walk import images_in

SIMPLICITY = (
    *("people", "beach", "buildings", "buses", "dinosaurs"),
    *("elephants", "flowers", "horses", "mountains", "food"),
)
_SIMPLICITY_CLASS_SIZE = 100  # Its files are numbered from 0 to 999, class by class.
# Caltech-101 and Caltech-256 keep their background images in these folders.
NOT_CLASSES = ("BACKGROUND_Google", "257.clutter")
_SPLITS = {"train", "training", "test", "testing", "val", "valid", "validation"}


@dataclass(frozen=True, eq=False)
class Dataset:
    """Images by rising path. `labels[i]` is the place in `classes` of image i's class."""

    root: Path
    layout: str
    paths: list[Path]
    labels: Array
    classes: list[str]

    @classmethod
    def of(cls, root: Path, layout: str, named: Mapping[Path, str]) -> "Dataset":
        """The images under `root` to which `named` gives a class. `layout` is for reports."""
        paths, classes = sorted(named, key=bytes), sorted(set(named.values()))
        if len(classes) < 2:
            found = f"only the class {classes[0]!r}" if classes else "no labelled images"
            raise NearpixError(f"{root} has {found}; a benchmark needs at least two classes")
        if layout == "SIMPLIcity":
            classes.sort(key=SIMPLICITY.index)
        places = {name: place for place, name in enumerate(classes)}
        return cls(root, layout, paths, np.array([places[named[path]] for path in paths]), classes)

    def members(self) -> list[Array]:
        """For each class, its images' places."""
        return [np.flatnonzero(self.labels == label) for label in range(len(self.classes))]

    def keep(self, images: Array) -> "Dataset":
        """Only the `images` at these places, and the classes that they have."""
        named = {self.paths[i]: self.classes[self.labels[i]] for i in images}
        return Dataset.of(self.root, self.layout, named)

    def sample(self, per_class: int, seed: int) -> "Dataset":
        """At most `per_class` images of each class, drawn from `seed`."""
        random = np.random.default_rng(seed)
        return self.keep(
            np.concatenate([random.permutation(m)[:per_class] for m in self.members()])
        )

    def labelled(self) -> dict[Path, str]:
        """Each path's class."""
        return {
            path: self.classes[label] for path, label in zip(self.paths, self.labels, strict=True)
        }

    def name(self, image: int) -> str:
        """The path, within the root, of the image at place `image`."""
        return self.paths[image].relative_to(self.root).as_posix()


def load(place: Path) -> Dataset:
    """Read the data set at `place`: its folder, or its CSV of labels."""
    place = folders.absolute(place)
    root = place.parent if place.is_file() else place
    paths = images_in(root)
    table = place if place.is_file() else labels.find_table(root, paths)
    if table is not None:
        layout, named = f"labels in {table.name}", labels.read(table, root, paths)
    else:
        layout, named = _by_layout(root, paths)
    if unlabelled := len(paths) - len(named):
        logging.getLogger("nearpix").info("Left out, as they have no class: %d images.", unlabelled)
    return Dataset.of(root, layout, named)


def _by_layout(root: Path, paths: list[Path]) -> tuple[str, dict[Path, str]]:
    """The layout's name, and each image's class by its number or its folder."""
    numbered = all(re.fullmatch("0|[1-9][0-9]{0,2}", path.stem) for path in paths)
    if len({path.parent for path in paths}) == 1:
        if not numbered:
            raise NearpixError(
                f"the images in {root} have no labels, or are all of one class; put each class in "
                "a folder of its own, or add a CSV of file names and labels"
            )
        return "SIMPLIcity", {
            path: SIMPLICITY[int(path.stem) // _SIMPLICITY_CLASS_SIZE] for path in paths
        }
    # Step down through the folders that only wrap the data, or split it, to the classes' own.
    folders_of = {path: path.relative_to(root).parent.parts for path in paths}
    depth = 0
    while True:
        names = {parents[depth] for parents in folders_of.values() if len(parents) > depth}
        splitting = {name.lower() for name in names} <= _SPLITS
        if not (splitting or len(names) == 1) or all(
            len(parents) <= depth + 1 for parents in folders_of.values()
        ):
            break
        depth += 1
    named = {path: parents[depth] for path, parents in folders_of.items() if len(parents) > depth}
    classes = {name for name in names if name not in NOT_CLASSES and not splitting}
    return "class folders", {path: name for path, name in named.items() if name in classes}
