"""From a filter to the files and rows that pass it."""

import os
from collections.abc import Collection, Iterator
from functools import reduce
from typing import NamedTuple

import numpy as np

from nearpix.index.arrays import Array
from nearpix.index.errors import NearpixError
from nearpix.index.facts import FactTable
from nearpix.retrieval import folders
from nearpix.retrieval.search import conditions
from nearpix.retrieval.search.queries import Filter
from nearpix.retrieval.search.stored import StoredImages
from nearpix.retrieval.sources import places
from nearpix.retrieval.text import printable


class Mask(NamedTuple):
    """Which files, and which rows, may be results. None lets every one pass."""

    files: Array | None = None
    rows: Array | None = None


def mask(images: StoredImages, wanted: Filter) -> Mask:
    """What passes every part of the filter. A fact that is unknown passes no test of it."""
    tests = list(_of_files(images, wanted))
    files = reduce(np.logical_and, tests) if tests else None
    rows = None if files is None else images.paths.rows_of(files)
    if wanted.label is not None:
        labelled = _labelled(images, wanted.label)
        rows = labelled if rows is None else rows & labelled
    return Mask(files, rows)


def passing_files(images: StoredImages, wanted: Filter) -> Array:
    """The numbers of the files that pass with at least one of their items, rising."""
    files, rows = mask(images, wanted)
    if rows is None:
        return np.arange(len(images.paths))
    found = np.unique(images.paths.files_of(np.flatnonzero(rows))[0])
    return found if files is None else found[files[found]]


def _of_files(images: StoredImages, wanted: Filter) -> Iterator[Array]:
    facts = images.snapshot.facts
    if wanted.under is not None:
        yield _under(images, wanted.under)
    if wanted.date is not None:
        start, end = conditions.period(str(wanted.date))
        yield (facts["taken"] >= start) & (facts["taken"] < end)
    if wanted.camera is not None:
        words = places.folded(wanted.camera).split()
        names = {name: places.folded(name).replace(" ", "") for name in facts.texts["camera"]}
        yield _among(facts, "camera", {n for n in names if all(w in names[n] for w in words)})
    if wanted.near is not None:
        yield _near(facts, *conditions.circle(wanted.near))
    if wanted.place is not None:
        yield _among(facts, "place", places.matching(wanted.place, facts.texts["place"]))
    if wanted.kind is not None:
        yield _among(facts, "kind", [wanted.kind])
    if wanted.where is not None:
        found = images.catalogue.paths_where(wanted.where)
        yield np.array([path in found for path in images.paths.raw()], bool)


def _among(facts: FactTable, name: str, texts: Collection[str]) -> Array:
    return np.array([bool(text) and text in texts for text in facts.texts[name]], bool).take(
        facts[name]
    )


def _near(facts: FactTable, latitude: float, longitude: float, km: float) -> Array:
    angle = min(km / places.EARTH_KM, np.pi)
    north, east, degrees = facts["latitude"], facts["longitude"], np.degrees(angle)
    # Trigonometry is slow, so it is spent only on the band of latitudes that the circle covers.
    inside: Array = (north >= latitude - degrees) & (north <= latitude + degrees)
    band = np.flatnonzero(inside)
    up, across = (
        (v[band] - c).astype(np.float32) * np.float32(np.pi / 360)
        for v, c in ((north, latitude), (east, longitude))
    )
    widths = np.cos(np.radians(north[band].astype(np.float32))) * float(
        np.cos(np.radians(latitude))
    )
    inside[band] = (
        np.sin(up) ** 2 + widths * np.sin(across) ** 2 <= np.sin(angle / 2) ** 2
    )  # Haversine.
    return inside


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
