"""PASCAL VOC: for each class and split, a list that marks which images show it."""

from pathlib import Path

import numpy as np

from nearpix.eval.datasets import text_files
from nearpix.eval.datasets.dataset import NO_CLASS, SHOWN, Dataset
from nearpix.index.errors import NearpixError
from nearpix.retrieval.names import Names
from nearpix.retrieval.sources.walk import images_in

LAYOUT = "PASCAL VOC"


def read(root: Path) -> Dataset | None:
    """The data set at `root`, if it has VOC's layout."""
    if (lists := _lists(root)) is None:
        return None
    base = lists.parent.parent if lists.name == "Main" else lists.parent
    root = base / ("PNGImages" if (base / "PNGImages").is_dir() else "JPEGImages")
    names = Names(root, images_in(root))
    marks: dict[Path, dict[str, int]] = {}
    splits: dict[Path, str] = {}
    classes: list[str] = []
    for suffix, split in _splits(lists):
        files = sorted(lists.glob(f"[!.]*_{suffix}.txt"))
        listed = [file.name.removesuffix(f"_{suffix}.txt") for file in files]
        if listed != (classes := classes or listed):
            raise NearpixError(f"the splits in {lists} list different classes")
        for file, label in zip(files, classes, strict=True):
            for where, line in text_files.lines(file):
                path, mark = _entry(where, line, names)
                # An image in two splits stays in the first. To test on it would flatter.
                splits.setdefault(path, split)
                if marks.setdefault(path, {}).setdefault(label, mark) != mark:
                    raise NearpixError(f"{where}: {path.stem} was already marked otherwise")
    paths = sorted(marks, key=bytes)
    truth = np.array([[marks[path].get(label, 0) for label in classes] for path in paths], np.int8)
    shown = truth.reshape(-1, len(classes)) == SHOWN
    labels = np.where(shown.any(axis=1), shown.argmax(axis=1), NO_CLASS)
    return Dataset(root, LAYOUT, paths, labels, classes, [splits[p] for p in paths], truth)


def _lists(root: Path) -> Path | None:
    """The folder of CLASS_SPLIT.txt files. A download wraps it in up to two more."""
    for pattern in ("ImageSets", "*/ImageSets", "*/*/ImageSets"):
        found = sorted(root.glob(pattern))
        if len(found) > 1:
            raise NearpixError(
                f"{root} holds several VOC data sets; name one, such as {found[0].parent}"
            )
        if found:
            return found[0] / "Main" if (found[0] / "Main").is_dir() else found[0]
    return None


def _splits(lists: Path) -> list[tuple[str, str]]:
    """The suffix of each list to read, and the split that its images are then in."""
    has = {s for s in ("trainval", "train", "val", "test") if any(lists.glob(f"*_{s}.txt"))}
    if not has & {"trainval", "train"}:
        raise NearpixError(f"{lists} has no CLASS_trainval.txt or CLASS_train.txt")
    training = "trainval" if "trainval" in has else "train"
    if "test" in has:
        return [(training, "train"), ("test", "test")]
    if {"train", "val"} <= has:
        return [("train", "train"), ("val", "val" if "trainval" in has else "test")]
    return [(training, "train")]


def _entry(where: str, line: str, names: Names[Path]) -> tuple[Path, int]:
    """From a line such as `000012 -1`."""
    *name, mark = line.replace("\u2212", "-").rsplit(maxsplit=1)
    if not name or mark not in ("1", "+1", "-1", "0"):
        raise NearpixError(f"{where}: expected an ID and 1, -1 or 0, not {line[:40]!r}")
    if len(found := names.find(name[0].strip())) != 1:
        raise NearpixError(f"{where}: no one image is called {name[0]!r}")
    return found[0], int(mark)
