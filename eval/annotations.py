"""Training and test images and their classes: PASCAL VOC, or any set with one class an image."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from nearpix.eval import datasets
from nearpix.index.arrays import Array
from nearpix.index.errors import NearpixError
from nearpix.retrieval import folders
from nearpix.retrieval.names import Names
from nearpix.retrieval.sources.walk import images_in


@dataclass(frozen=True, eq=False)
class Annotated:
    """`truth` is (images, classes): 1 for shown, −1 for not shown, and 0 for left out."""

    root: Path
    paths: list[Path]
    classes: list[str]
    truth: Array

    def keep(self, images: Array) -> "Annotated":
        """Only the `images` at these places."""
        return Annotated(
            self.root, [self.paths[i] for i in images], self.classes, self.truth[images]
        )


def training_set(place: Path, per_class: int | None = None, seed: int = 0) -> Annotated:
    """VOC's training split, or all of any other data set.

    Args:
        place: The data set's folder, or its CSV of labels.
        per_class: If given, draw at most this many images of each class.
        seed: For that draw.
    """
    if (lists := _voc_lists(place)) is not None:
        return _voc(lists, _splits(lists)[0], per_class, seed)
    data = datasets.load(place)
    data = data if per_class is None else data.sample(per_class, seed)
    return Annotated(
        data.root,
        data.paths,
        data.classes,
        2 * np.eye(len(data.classes), dtype=int)[data.labels] - 1,
    )


def halves(place: Path, per_class: int | None = None, seed: int = 0) -> tuple[Annotated, Annotated]:
    """Training and test images: VOC's own two splits, or else a seeded half of each class.

    The parameters are those of `training_set`.
    """
    whole = training_set(place, per_class, seed)
    if (lists := _voc_lists(place)) is not None:
        if (split := _splits(lists)[1]) is None:
            raise NearpixError(
                f"{lists} has no CLASS_test.txt, nor both CLASS_train.txt and CLASS_val.txt"
            )
        training = _voc(lists, "train", per_class, seed) if split == "val" else whole
        testing = _voc(lists, split, None, seed)
        if training.classes != testing.classes:
            raise NearpixError(f"the two splits in {lists} list different classes")
        # An image in both would flatter the result.
        seen = set(training.paths)
        return training, testing.keep(np.flatnonzero([path not in seen for path in testing.paths]))
    random = np.random.default_rng(seed)
    first = np.sort(
        np.concatenate(
            [random.permutation(np.flatnonzero(column > 0))[::2] for column in whole.truth.T]
        )
    )
    return whole.keep(first), whole.keep(np.setdiff1d(np.arange(len(whole.paths)), first))


def _voc_lists(place: Path) -> Path | None:
    """The folder of CLASS_SPLIT.txt files. A download wraps it in up to two more."""
    root = folders.absolute(place)
    for pattern in ("ImageSets", "*/ImageSets", "*/*/ImageSets"):
        found = sorted(root.glob(pattern))
        if len(found) > 1:
            raise NearpixError(
                f"{root} holds several VOC data sets; name one, such as {found[0].parent}"
            )
        if found:
            return found[0] / "Main" if (found[0] / "Main").is_dir() else found[0]
    return None


def _splits(lists: Path) -> tuple[str, str | None]:
    """The names of the split to train on, and of the one to test on if there is one."""
    present = {
        split for split in ("trainval", "train", "val", "test") if any(lists.glob(f"*_{split}.txt"))
    }
    if not present & {"trainval", "train"}:
        raise NearpixError(f"{lists} has no CLASS_trainval.txt or CLASS_train.txt")
    testing = "test" if "test" in present else "val" if {"train", "val"} <= present else None
    return "trainval" if "trainval" in present else "train", testing


def _voc(lists: Path, split: str, per_class: int | None, seed: int) -> Annotated:
    """One split, from lines such as `000012 -1` in a file for each class."""
    base = lists.parent.parent if lists.name == "Main" else lists.parent
    root = next(
        (base / name for name in ("JPEGImages", "PNGImages") if (base / name).is_dir()),
        base / "JPEGImages",
    )
    names, files = Names(root, images_in(root)), sorted(lists.glob(f"[!.]*_{split}.txt"))
    marks: dict[Path, dict[int, int]] = {}
    for column, file in enumerate(files):
        for number, line in enumerate(file.read_text("utf-8-sig", "replace").splitlines(), 1):
            *name, mark = line.replace("\u2212", "-").rsplit(maxsplit=1) or [""]
            if not mark:
                continue
            if not name or mark not in ("1", "+1", "-1", "0"):
                raise NearpixError(
                    f"{file}, line {number}: expected an ID and 1, -1 or 0, "
                    f"in UTF-8, not {line[:40]!r}"
                )
            if len(found := names.find(name[0].strip())) != 1:
                raise NearpixError(
                    f"{file}, line {number}: no one image in {root} is called {name[0]!r}"
                )
            if marks.setdefault(found[0], {}).setdefault(column, int(mark)) != int(mark):
                raise NearpixError(f"{file}, line {number}: {name[0]} was already marked otherwise")
    paths = sorted(marks)
    truth = np.array(
        [[marks[path].get(column, 0) for column in range(len(files))] for path in paths], int
    ).reshape(-1, len(files))
    data = Annotated(
        root, paths, [file.name.removesuffix(f"_{split}.txt") for file in files], truth
    )
    if per_class is None:
        return data
    random = np.random.default_rng(seed)
    return data.keep(
        np.unique(
            np.concatenate([random.permutation(np.flatnonzero(c > 0))[:per_class] for c in truth.T])
        )
    )
