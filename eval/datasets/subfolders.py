"""Classes and splits that are given by folders."""

from pathlib import Path

from nearpix.eval.datasets.dataset import Dataset
from nearpix.index.errors import NearpixError

# Caltech-101 and Caltech-256 keep their background images in these folders.
NOT_CLASSES = ("BACKGROUND_Google", "257.clutter")
_SPELLINGS = {
    "train": "train training",
    "val": "val valid validation",
    "test": "test testing",
    "query": "query queries",
    "gallery": "gallery reference references database",
}
SPLITS = {name: split for split, names in _SPELLINGS.items() for name in names.split()}


def split_of(path: Path) -> str:
    """The split that the folders of a relative `path` name, or nothing.

    The outermost counts, since a class too may be called "train".
    """
    named = (SPLITS.get(folder.lower()) for folder in path.parent.parts)
    return next(filter(None, named), "")


def read(root: Path, paths: list[Path]) -> Dataset:
    """Step down through the folders that only wrap the data, or split it, to the classes' own."""
    folders_of = {path: path.relative_to(root).parent.parts for path in paths}
    depth = 0
    while True:
        names = {parents[depth] for parents in folders_of.values() if len(parents) > depth}
        splitting = {name.lower() for name in names} <= SPLITS.keys()
        if not (splitting or len(names) == 1) or all(
            len(parents) <= depth + 1 for parents in folders_of.values()
        ):
            break
        depth += 1
    if splitting:
        raise NearpixError(
            f"the images in {root} are split but have no labels; put each class in a folder of "
            "its own within each split, or add a CSV of file names and labels"
        )
    named = {path: parents[depth] for path, parents in folders_of.items() if len(parents) > depth}
    classes = {path: name for path, name in named.items() if name not in NOT_CLASSES}
    return Dataset.of(root, "class folders", classes)
