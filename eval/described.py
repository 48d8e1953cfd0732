"""A data set's descriptions, kept in nearpix's cache and never in the user's index."""

import logging
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from nearpix.index.arrays import Array
from nearpix.index.errors import NearpixError
from nearpix.retrieval import Archive, folders
from nearpix.retrieval.descriptors.records import Reader
from nearpix.retrieval.ingest import workers
from nearpix.retrieval.ingest.workers import Workers
from nearpix.retrieval.search.stored import StoredImages
from nearpix.retrieval.settings import Settings

Progress = Callable[[int, int], None]


@dataclass(frozen=True)
class Work:
    """How many processes describe, and who is told how far they, or any later step, have come."""

    workers: int | None = None
    progress: Progress = lambda done, total: None


@contextmanager
def processes(count: int | None, jobs: int) -> Iterator[Workers]:
    """`count` workers, by default one for each core. The death of one ends the run."""
    with workers.start(count, None, jobs) as pool:
        try:
            yield pool
        except pool.deaths:
            raise NearpixError("a process died; if memory is short, use fewer --workers") from None


def described(
    root: Path,
    paths: Sequence[Path],
    settings: Settings,
    work: Work,
    apart: str = "",
    own: Path | None = None,
) -> tuple[Archive, Array]:
    """An index that holds at least `paths`, and the places of those that could be read.

    Tasks share the folder's index, unless they name one `apart`. `own` is a user's encoder, or
    their file of vectors.
    """
    archive = (
        Archive(folders.cached_index(root, settings, apart))
        if apart
        else Archive.cached(root, settings)
    )
    chosen: dict[str, Any] = {
        name: getattr(settings, name) for name in ("probes", "patch", "detail", "method", "words")
    }
    if own is not None:
        chosen["vectors" if own.suffix.lower() == ".npz" else "encoders"] = own
    report = archive.ingest(
        root, **chosen, only=paths, workers=work.workers, progress=work.progress
    )
    for folder, reason in report.failed.items():
        raise NearpixError(f"cannot read the folder {folder}: {reason}")
    for path in sorted(set(paths).intersection(report.skipped)):
        logging.getLogger("nearpix").warning("skipping %s: %s", path, report.skipped[path])
    return archive, np.flatnonzero([path not in report.skipped for path in paths])


def rows_of(images: StoredImages, paths: Sequence[Path]) -> Array:
    """The row of each of these indexed files."""
    files = np.array([images.paths.find(os.fsencode(path)) for path in paths], int)
    return np.asarray(images.paths.rows[files])


def reader(archive: Archive, paths: Sequence[Path]) -> Reader:
    """The stored descriptions of these files."""
    images = archive.images()
    return partial(images.read, rows_of(images, paths))
