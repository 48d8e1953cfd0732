"""Damaged, dark and blurred images. Each file is measured once, and its measures are cached."""

import os
import zipfile
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from nearpix.eval.audit import pixels
from nearpix.eval.audit.doubts import FEWEST_IN_CLASS
from nearpix.eval.audit.findings import Finding
from nearpix.eval.described import Work, processes
from nearpix.index import files
from nearpix.index.arrays import Array, chunks
from nearpix.index.catalogue import CACHE_FOLDER
from nearpix.retrieval import Archive
from nearpix.retrieval.ingest import workers
from nearpix.retrieval.sources import formats, items

VERSION = 2  # Raise it when the same file comes to have other measures.
MEASURES = np.dtype(
    [("cut_short", "?"), ("blank", "?"), ("filler", "f4"), ("highlight", "f4"), ("blur", "f4")]
)
LEAST_FILLER = 0.05
DARK_LEVEL, DARK_SHARE = 64, 0.4  # Under this level, and under this share of the usual one.
BLUR_WIDTH, BLUR_FACTOR = 1.6, 1.5  # Over this width, and over this many times the usual one.
_FILES_IN_A_JOB = 64


def unreadable(archive: Archive, paths: Sequence[Path], notes: list[str]) -> list[Finding]:
    """A finding for each of these files, which an ingest refused, with its reason.

    A file that only waits for an extra to be installed is not at fault, and is counted in `notes`.
    """
    known = archive.catalogue.files() if paths else {}
    reasons = (file.reason if (file := known.get(os.fsencode(path))) else None for path in paths)
    found = [
        Finding(path, "damaged", 1.0, reason or "it cannot be read")
        for path, reason in zip(paths, reasons, strict=True)
    ]
    waiting = Counter(one.why for one in found if "needs an extra" in one.why)
    notes += [f"Files not checked: {count:,}, as {reason}" for reason, count in waiting.items()]
    return [one for one in found if one.why not in waiting]


def measured(archive: Archive, paths: Sequence[Path], keys: Array, work: Work) -> Array:
    """The `MEASURES` of each file. `keys` name their contents."""
    cache = archive.folder / CACHE_FOLDER / f"audit-{VERSION}-{items.READER_VERSION}.npz"
    known, measures = np.empty(0, np.uint64), np.empty(0, MEASURES)
    with suppress(OSError, ValueError, EOFError, KeyError, zipfile.BadZipFile), np.load(cache) as z:
        known, measures = z["keys"], z["measures"]
    distinct, firsts = np.unique(keys, return_index=True)
    if len(new := np.sort(firsts[~np.isin(distinct, known)])):
        known = np.append(known, keys[new])
        measures = np.append(measures, _measure_all([paths[i] for i in new], work))
        with files.replacing(cache, durable=False) as draft, open(draft, "wb") as file:
            np.savez(file, keys=known, measures=measures)
    order = np.argsort(known)
    return np.asarray(measures[order[np.searchsorted(known, keys, sorter=order)]])


def faults(paths: Sequence[Path], measures: Array, labels: Array) -> Iterator[Finding]:
    """At most one finding for each image.

    Dark and blurred are judged against the image's class, as one of night scenes or of fog is
    meant to look so.
    """
    highlights, blurs = measures["highlight"], measures["blur"]
    dimmest = np.minimum(DARK_LEVEL, DARK_SHARE * _usual(highlights, labels))
    widest = np.maximum(BLUR_WIDTH, BLUR_FACTOR * _usual(blurs, labels))
    for path, values, level, width in zip(
        paths, measures.tolist(), dimmest.tolist(), widest.tolist(), strict=True
    ):
        cut_short, blank, filler, highlight, blur = values
        if cut_short:
            yield Finding(path, "damaged", 1.0, formats.CUT_SHORT)
        elif blank:
            yield Finding(path, "damaged", 0.99, "it is all one colour")
        elif filler >= LEAST_FILLER:
            yield Finding(path, "damaged", 0.9, f"its last {filler:.0%} is plain grey")
        elif highlight < level:
            why = f"its highlights reach {highlight:.0f} of 255"
            yield Finding(path, "dark", 1 - (highlight / level) ** 2 / 2, why)
        elif blur > width:
            why = f"its edges are {blur:.1f} pixels wide"
            yield Finding(path, "blurred", 1 - (width / blur) ** 2 / 2, why)


def _usual(values: Array, labels: Array) -> Array:
    """For each image, the median of its class, or of all if it has none or a very small one."""
    usual = np.full(len(values), np.median(values))
    for label in np.flatnonzero(np.bincount(labels + 1)[1:] >= FEWEST_IN_CLASS):
        usual[labels == label] = np.median(values[labels == label])
    return usual


def _measure_all(paths: Sequence[Path], work: Work) -> Array:
    jobs = [[paths[i] for i in some] for some in chunks(np.arange(len(paths)), _FILES_IN_A_JOB)]
    found: list[tuple[float, ...]] = []
    with processes(work.workers, len(jobs)) as pool:
        for future in [pool.executor().submit(_measure, job) for job in jobs]:
            found += workers.result(pool, future)
            work.progress(len(found), len(paths))
    return np.array(found, MEASURES)


def _measure(paths: Sequence[Path]) -> list[tuple[float, ...]]:
    found: list[tuple[float, ...]] = []
    for path in paths:
        reading = items.read(items.fetch(path), os.fspath(path))
        rgb = pixels.reduced(next(reading.items).picture)
        damage = formats.CUT_SHORT in reading.notes, pixels.is_blank(rgb), pixels.filler_share(rgb)
        found.append((*damage, pixels.highlight(rgb), pixels.blur(rgb)))
    return found
