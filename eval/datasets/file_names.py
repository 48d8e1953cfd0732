"""Data sets in one folder, whose file names give the classes."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from nearpix.eval.datasets.dataset import Dataset
from nearpix.index.errors import NearpixError

SIMPLICITY = (
    *("people", "beach", "buildings", "buses", "dinosaurs"),
    *("elephants", "flowers", "horses", "mountains", "food"),
)
# MPEG-7's download has these charts among its shapes.
_CHARTS = ("confusions", "shapedata")


@dataclass(frozen=True)
class Naming:
    """Every stem matches `pattern`, and `label` turns the pattern's group into the class."""

    layout: str
    pattern: str
    label: Callable[[str], str]
    protocol: str
    published: int


NAMINGS = (
    Naming(
        "SIMPLIcity",
        r"(0|[1-9]\d{0,2})",
        lambda number: SIMPLICITY[int(number) // 100],
        "leave-one-out",
        1000,
    ),
    Naming("Holidays", r"(1[0-4]\d\d)\d\d", str, "holidays", 1491),
    Naming("UKBench", r"ukbench(\d{5})", lambda n: f"{int(n) // 4:04}", "ukbench", 10200),
    Naming("MPEG-7", r"([A-Za-z]\w*)-(?:0?[1-9]|1\d|20)", str, "bulls-eye", 1400),
)


def read(root: Path, paths: list[Path]) -> Dataset:
    """The data set of the first naming that all the files follow."""
    paths = [path for path in paths if path.stem not in _CHARTS]
    for naming in NAMINGS:
        matches = {path: re.fullmatch(naming.pattern, path.stem, re.ASCII) for path in paths}
        named = {path: naming.label(match[1]) for path, match in matches.items() if match}
        if len(named) == len(paths):
            data = Dataset.of(root, naming.layout, named)
            data = replace(data, protocol=naming.protocol, published=naming.published)
            return _in_published_order(data) if naming.layout == "SIMPLIcity" else data
    raise NearpixError(
        f"the images in {root} have no labels, or are all of one class; put each class in "
        "a folder of its own, or add a CSV of file names and labels"
    )


def _in_published_order(data: Dataset) -> Dataset:
    classes = sorted(data.classes, key=SIMPLICITY.index)
    places = np.array([classes.index(name) for name in data.classes])
    return replace(data, classes=classes, labels=places[data.labels])
