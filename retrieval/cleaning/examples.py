"""Pairs of a scan and its corrected form: matched, checked, and brought into register."""

import logging
import os
from collections.abc import Iterable, Iterator
from itertools import product, zip_longest
from pathlib import Path
from typing import NamedTuple

import numpy as np

from nearpix.index.arrays import Array
from nearpix.index.errors import NearpixError, UsageError
from nearpix.retrieval.cleaning import scans
from nearpix.retrieval.cleaning.bitmaps import Bitmap
from nearpix.retrieval.cleaning.scans import Page, Scan
from nearpix.retrieval.sources.walk import images_in

log = logging.getLogger(__name__)

MOST_PAGES = 50
SHORTEST_SIDE = 96
MOST_SHIFT = 32
_LEAST_SHARED = 0.6  # Of the ink of one page or the other, the share that is in both.
_AS_GOOD = 0.95  # An overlap this near to the best one is no sign of a shift.
_ASTRAY = 0.85  # A part of the page that overlaps less than this of what it could lies elsewhere.
_PART, _PARTS_COMPARED = 256, 24
_BESIDE = 7  # The side of a square around a stroke, within which ink may be a repair of it.
_MOST_FROM_NOWHERE = 0.002  # Of the corrected form's ink.


class Example(NamedTuple):
    """One page as it was scanned and as it should be, in register."""

    before: Bitmap
    after: Bitmap
    dpi: float | None


def examples_of(pairs: Iterable[tuple[Scan, Scan]]) -> list[Example]:
    """Every page of every pair. Raises NearpixError at the first that cannot be learned from."""
    matched = [files for pair in pairs for files in _matched(*pair)]
    too_many = UsageError(f"clean learns from at most {MOST_PAGES} pages; a few are enough")
    if len(matched) > MOST_PAGES:
        raise too_many
    examples: list[Example] = []
    for before, after in matched:
        for scanned, corrected in zip_longest(scans.pages(before), scans.pages(after)):
            if scanned is None or corrected is None:
                names = f"{scans.name_of(before)} and {scans.name_of(after)}"
                raise NearpixError(f"{names} do not have the same number of pages")
            if len(examples) == MOST_PAGES:
                raise too_many
            examples.append(_example(scanned, corrected))
    if not examples:
        raise UsageError("there is no pair of images to learn from")
    if not any(one.after.rows.any() for one in examples):
        raise NearpixError("every corrected form is blank, so the model would erase every page")
    return examples


def _matched(before: Scan, after: Scan) -> Iterator[tuple[Scan, Scan]]:
    """The pair itself, or the files of two folders that have the same name but for the suffix."""
    folders = [Path(s) for s in (before, after) if isinstance(s, str | os.PathLike)]
    folders = [folder for folder in folders if folder.is_dir()]
    if not folders:
        yield before, after
        return
    if len(folders) == 1:
        raise UsageError(f"{folders[0]} is a folder; a pair is two images, or two folders")
    scanned, corrected = map(by_stem, folders)
    if alone := sorted(scanned.keys() ^ corrected.keys()):
        lacking = folders[alone[0] in scanned]
        raise NearpixError(
            f"{(scanned | corrected)[alone[0]]} has no file of its name in {lacking}"
        )
    yield from ((scanned[stem], corrected[stem]) for stem in scanned)


def by_stem(folder: Path) -> dict[Path, Path]:
    """The images in and under a `folder`, by their path from it without the suffix."""
    found: dict[Path, Path] = {}
    for path in images_in(folder):
        stem = Path(os.path.relpath(path, folder)).with_suffix("")
        if found.setdefault(stem, path) != path:
            raise NearpixError(f"{found[stem]} and {path} differ only in their suffix; rename one")
    return found


def _example(scanned: Page, corrected: Page) -> Example:
    before, after, names = scanned.ink, corrected.ink, f"{scanned.name} and {corrected.name}"
    if before.shape != after.shape:
        sizes = " and ".join(f"{ink.shape[1]} x {ink.shape[0]}" for ink in (before, after))
        raise NearpixError(f"{names} differ in size, {sizes}; correct a copy of the scan itself")
    if min(before.shape) < SHORTEST_SIDE:
        raise NearpixError(f"{names} are too small: each side needs {SHORTEST_SIDE} pixels")
    shift = _shift(before, after)
    if shift is None:
        raise NearpixError(
            f"{names} do not line up: they are different pages, or one is turned, scaled, or moved "
            f"by over {MOST_SHIFT} pixels; correct a copy of the scan itself"
        )
    if any(shift):
        log.warning(f"{names} lie {abs(shift[1])} x {abs(shift[0])} pixels apart; lined them up")
        before, after = _overlap(before, *shift), _overlap(after, -shift[0], -shift[1])
    added, removed = _apart(after, before), _apart(before, after)
    if added > max(2 * removed, _MOST_FROM_NOWHERE * np.count_nonzero(after)):
        raise NearpixError(
            f"{names} seem to be swapped: the second has marks where the first is blank; "
            "give the scan first, and its corrected form second"
        )
    return Example(Bitmap.of(before), Bitmap.of(after), scanned.dpi[0] if scanned.dpi else None)


def _overlap(ink: Array, down: int, right: int) -> Array:
    """What is left of `ink` on the page when it is moved up by `down`, and left by `right`."""
    height, width = ink.shape
    return ink[max(down, 0) : height + min(down, 0), max(right, 0) : width + min(right, 0)]


def _apart(ink: Array, other: Array) -> int:
    """How many pixels of `ink` have none of the `other` beside them."""
    import cv2

    beside = cv2.dilate(other.astype(np.uint8), np.ones((_BESIDE, _BESIDE), np.uint8))
    return int(np.count_nonzero(ink & (beside == 0)))


def _shift(before: Array, after: Array) -> tuple[int, int] | None:
    """How far down and right `before` lies from `after`. None if no one shift fits all over."""
    import cv2

    corners = product(*(range(0, side, _PART) for side in after.shape))
    parts = {(y, x): after[y : y + _PART, x : x + _PART] for y, x in corners}
    inks = {corner: int(np.count_nonzero(part)) for corner, part in parts.items()}
    inked = [corner for corner, ink in inks.items() if ink > max(inks.values()) / 4]
    if not inked or not before.any():
        return 0, 0
    padded, span = np.pad(before, MOST_SHIFT), _PART + 2 * MOST_SHIFT
    overlaps = np.array(
        [
            cv2.matchTemplate(
                padded[y : y + span, x : x + span].astype(np.float32),
                parts[y, x].astype(np.float32),
                cv2.TM_CCORR,
            )
            for y, x in inked[:: -(-len(inked) // _PARTS_COMPARED)]
        ]
    )
    total = overlaps.sum(axis=0)
    y, x = divmod(int(total.argmax()), total.shape[1])
    if total[MOST_SHIFT, MOST_SHIFT] >= _AS_GOOD * total.max():
        y = x = MOST_SHIFT
    down, right = y - MOST_SHIFT, x - MOST_SHIFT
    shared = np.count_nonzero(_overlap(before, down, right) & _overlap(after, -down, -right))
    least = _LEAST_SHARED * min(int(np.count_nonzero(before)), sum(inks.values()))
    astray = overlaps[:, y, x] < _ASTRAY * overlaps.max(axis=(1, 2))
    return (down, right) if shared >= least and astray.mean() <= 1 / 4 else None
