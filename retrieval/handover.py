"""Copying results, with their companions, into one folder. Nothing there is ever replaced."""

import filecmp
import itertools
import os
import shutil
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from nearpix.retrieval.sources import items
from nearpix.retrieval.sources.companions import COMPANION_SUFFIXES, Companions, comparable

_KNOWN_SUFFIXES = {*items.SUFFIXES, *COMPANION_SUFFIXES}


@dataclass
class Handed:
    """Where each file now has a copy, and why any other has none."""

    copies: dict[Path, Path] = field(default_factory=dict)
    failed: dict[Path, str] = field(default_factory=dict)


def copy_to(paths: Iterable[Path], folder: str | os.PathLike[str]) -> Handed:
    """Copy files and their companions into `folder`, which is made if need be.

    Where a name is taken, a file and its companions all get one number, as in a-2.jpg and
    a-2.jpg.xmp, so that they still belong together. A copy that is there already is not made again.
    """
    target, handed, companions = Path(folder).expanduser(), Handed(), Companions()
    target.mkdir(parents=True, exist_ok=True)
    taken = {_subject(name) for name in os.listdir(target)}
    for path in paths:
        try:
            if path not in handed.copies:
                for source, copy in _plan([path, *companions.of(path)], target, taken).items():
                    if not _is_copy(source, copy):
                        _copy(source, copy)
                    handed.copies[source] = copy
                    taken.add(_subject(copy.name))
        except OSError as error:
            handed.failed[path] = str(error.strerror)
    return handed


def _plan(group: list[Path], target: Path, taken: set[str]) -> dict[Path, Path]:
    """A name is free only if no other picture's sidecar would pass for this one's."""
    for number in itertools.count(1):
        plan = {path: target / _numbered(path.name, number) for path in group}
        there = {path for path, copy in plan.items() if os.path.lexists(copy)}
        if there and all(_is_copy(path, plan[path]) for path in there):
            if there - {path for path in group if path.suffix.lower() not in items.SUFFIXES}:
                return plan
        elif not there and _subject(plan[group[0]].name) not in taken:
            return plan
    raise AssertionError


def _stem(name: str) -> str:
    """Without the suffixes of pictures and companions: a for a.jpg.xmp, and v1.2 for v1.2.jpg."""
    parts = name.split(".")
    first = next((i for i, p in enumerate(parts) if i and f".{p.lower()}" in _KNOWN_SUFFIXES), None)
    return ".".join(parts[:first]) if first else os.path.splitext(name)[0]


def _subject(name: str) -> str:
    return comparable(_stem(name))


def _numbered(name: str, number: int) -> str:
    stem = _stem(name)
    return name if number == 1 else f"{stem}-{number}{name[len(stem) :]}"


def _is_copy(source: Path, copy: Path) -> bool:
    return copy.is_file() and filecmp.cmp(source, copy, shallow=False)


def _copy(source: Path, copy: Path) -> None:
    with open(source, "rb") as original, open(copy, "xb") as new:
        try:
            shutil.copyfileobj(original, new)
            new.flush()
        except BaseException:
            copy.unlink()
            raise
    shutil.copystat(source, copy)
