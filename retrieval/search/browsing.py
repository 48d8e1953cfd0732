"""An archive laid out for browsing: its files in sections, and counts to narrow them by."""

import os
from collections import Counter
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Literal

import numpy as np

from nearpix.index.arrays import Array
from nearpix.index.facts import UNKNOWN_TIME
from nearpix.index.paths import SEPARATOR, as_prefix
from nearpix.retrieval import folders
from nearpix.retrieval.search.filters import passing_files
from nearpix.retrieval.search.queries import Filter
from nearpix.retrieval.search.stored import StoredImages

Order = Literal["path", "date", "folder"]
Counts = list[tuple[str, int]]


class Browser:
    """For one snapshot, whose files it names by their numbers."""

    def __init__(self, images: StoredImages) -> None:
        self.images, self._facts = images, images.snapshot.facts

    def sections(self, wanted: Filter, order: Order) -> tuple[Array, Counts]:
        """The files that pass, and the runs that they fall into.

        By date, the newest come first, and each run is a month such as 2019-06, or "" for no date.
        By folder, each run is a folder's own files.
        """
        files = passing_files(self.images, wanted)
        if order == "path":
            return files, [("", len(files))]
        if order == "folder":
            names, numbers = self._folders
            found, counts = np.unique(numbers[files], return_counts=True)
            titles = [os.fsdecode(names[number]) for number in found]
            files = files[np.argsort(numbers[files], kind="stable")]
            return files, list(zip(titles, counts.tolist(), strict=True))
        files = files[np.argsort(~self._facts["taken"][files], kind="stable")]
        return files, self._periods(files, "M")

    def counts(self, wanted: Filter) -> dict[str, Counts]:
        """For `date`, `camera`, `place` and `under`, each value and how many files have it."""

        def without(name: str) -> Array:
            return passing_files(self.images, replace(wanted, **{name: None}))

        places = Counter[str]()
        for place, count in self._texts(without("place"), "place"):
            places[_city_and_country(place)] += count
        return {
            "date": [(year, count) for year, count in self._periods(without("date"), "Y") if year],
            "camera": self._texts(without("camera"), "camera"),
            "place": places.most_common(),
            "under": self._subfolders(wanted),
        }

    def _periods(self, files: Array, unit: str) -> Counts:
        periods = self._facts["taken"][files].view("M8[s]").astype(f"M8[{unit}]")
        found, counts = np.unique(periods.view(np.int64), return_counts=True)
        names = np.where(found == UNKNOWN_TIME, "", found.view(periods.dtype).astype(str))
        return list(zip(names.tolist(), counts.tolist(), strict=True))[::-1]

    def _texts(self, files: Array, name: str) -> Counts:
        counts = np.bincount(self._facts[name][files]).tolist()
        pairs = zip(self._facts.texts[name], counts, strict=False)
        return sorted(((text, n) for text, n in pairs if text and n), key=lambda pair: -pair[1])

    def _subfolders(self, wanted: Filter) -> Counts:
        """The folders just inside the chosen one, or with none, inside the one that holds all."""
        names, numbers = self._folders
        held = np.bincount(numbers[passing_files(self.images, wanted)], minlength=len(names))
        top = self.top if wanted.under is None else folders.absolute(wanted.under)
        prefix, counts = as_prefix(bytes(top)) if top else b"", Counter[bytes]()
        for number in np.flatnonzero(held).tolist():
            if names[number].startswith(prefix):
                child = names[number][len(prefix) :].partition(SEPARATOR)[0]
                counts[prefix + child] += int(held[number])
        return [(os.fsdecode(name), count) for name, count in counts.items() if name != prefix]

    @cached_property
    def top(self) -> Path | None:
        """The deepest folder that holds every file. None if they lie on several drives."""
        try:
            return Path(os.fsdecode(os.path.commonpath(self._folders[0])))
        except ValueError:
            return None

    @cached_property
    def _folders(self) -> tuple[list[bytes], Array]:
        """Every folder that holds files, sorted, and for each file the number of its own."""
        parents = [path.rpartition(SEPARATOR)[0] or SEPARATOR for path in self.images.paths.raw()]
        names = sorted(set(parents))
        numbers = {name: number for number, name in enumerate(names)}
        return names, np.array([numbers[parent] for parent in parents], np.int64)


def _city_and_country(place: str) -> str:
    """Without the district, so that one city is counted once. US places also name their state."""
    names = place.split(", ")
    return ", ".join(names[-3:] if names[-1] == "United States" else names[-2:])
