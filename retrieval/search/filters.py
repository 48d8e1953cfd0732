"""From a filter to the files and rows that pass it."""

import os
from typing import NamedTuple

import numpy as np

from nearpix.index.arrays import Array
from nearpix.index.errors import NearpixError
from nearpix.retrieval import folders
from nearpix.retrieval.search.queries import Filter
from nearpix.retrieval.search.stored import StoredImages
from nearpix.retrieval.text import printable


class Mask(NamedTuple):
    """Which files, and which rows, may be results. None lets every one pass."""

    files: Array | None = None
    rows: Array | None = None


def mask(images: StoredImages, wanted: Filter) -> Mask:
    files = None if wanted.under is None else _under(images, wanted.under)
    rows = None if files is None else images.paths.rows_of(files)
    if wanted.label is not None:
        labelled = _labelled(images, wanted.label)
        rows = labelled if rows is None else rows & labelled
    return Mask(files, rows)


def _under(images: StoredImages, folder: str | os.PathLike[str]) -> Array:
    found = max(map(images.paths.under, folders.spellings(folder)), key=len)
    if not found:
        raise NearpixError(f"no indexed image lies under {os.fspath(folder)}")
    files = np.zeros(len(images.paths), bool)
    files[found.start : found.stop] = True
    return files


def _labelled(images: StoredImages, label: str) -> Array:
    if not (found := images.catalogue.labelled(printable(label))):
        known = ", ".join(images.catalogue.labels())
        remedy = f"use one of: {known}" if known else "run: nearpix classify --model MODEL"
        raise NearpixError(f"no indexed image is labelled {label!r}; {remedy}")
    return np.isin(images.snapshot.ids, found)
