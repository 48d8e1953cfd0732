"""What gets scored: nearpix under some options, or a rival's vectors through the same search."""

import os
import tempfile
import zipfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from nearpix.eval.datasets import Dataset
from nearpix.index.arrays import Array
from nearpix.index.errors import NearpixError
from nearpix.index.records import Listing
from nearpix.retrieval import Archive
from nearpix.retrieval.descriptors.records import Batch
from nearpix.retrieval.measures import MEASURES, probe_sets, spaces
from nearpix.retrieval.measures.comparison import Comparison
from nearpix.retrieval.measures.spaces import Space
from nearpix.retrieval.names import Names
from nearpix.retrieval.search import answering, fitting
from nearpix.retrieval.search.examples import Identified
from nearpix.retrieval.search.gallery import Example, Gallery, RowSource
from nearpix.retrieval.search.queries import Options
from nearpix.retrieval.search.ranking import Verify
from nearpix.retrieval.search.snapshots import Origin, VectorSnapshot
from nearpix.retrieval.search.stored import StoredImages
from nearpix.retrieval.vectors import unit


@dataclass(frozen=True)
class System:
    """`index` fits a gallery to some of the data set's images. `outside` makes any a query.

    `verifier` gives the geometry step for one of those images, if the system has that step.
    """

    name: str
    options: Options
    comparison: Comparison
    index: Callable[[Array], Gallery[RowSource]]
    outside: Callable[[int], Example]
    verifier: Callable[[Gallery[Any], int, Example], Verify | None] = lambda *_: None
    steered: bool = False


def ours(archive: Archive, data: Dataset, choices: Sequence[Options]) -> list[System]:
    """One system for each set of options. `archive` holds the data set, and perhaps more."""
    everything, paths = archive.images(), [os.fsencode(path) for path in data.paths]

    @cache
    def fitted(space: Space, images: tuple[int, ...]) -> Gallery[RowSource]:
        arrays = archive.galleries.caches.temporary(space.name, [paths[i] for i in images])
        return Gallery(StoredImages(archive.catalogue, VectorSnapshot(arrays)), space)

    def row_of(image: int) -> int:
        return int(everything.paths.rows[everything.paths.find(paths[image])])

    def outside(image: int) -> Example:
        return replace(everything.example(row_of(image)), row=None)

    def verifier(gallery: Gallery[StoredImages], image: int, example: Example) -> Verify:
        query = Identified(example, partial(everything.picture, row_of(image)))
        return answering.verifier(archive.galleries, gallery.source, query)

    def system(options: Options) -> System:
        comparison = archive.galleries.comparison(options)
        space = archive.galleries.current(comparison.probes.space).space
        words = [options.probes or comparison.probes.name, options.measure or "default"]
        words += {True: ["with context"], False: ["no context"], None: []}[options.context]
        words += {True: ["with geometry"], False: ["no geometry"], None: []}[options.geometry]
        plain = System(
            " ".join(words), options, comparison, lambda i: fitted(space, tuple(i)), outside
        )
        verifies = answering.uses_geometry(options, comparison)
        return replace(plain, verifier=verifier) if verifies else plain

    return [system(options) for options in choices]


def rival(name: str, vectors: Array, data: Dataset, context: bool) -> System:
    """Cosine on `vectors`, a row for each image, or else our default ranking built on them."""
    space = replace(
        spaces.JOINED,
        name="rival",
        descriptors=("rival",),
        vectors=lambda read: read("rival").stacked().view(np.float32),
        blocks=(),
    )
    vectors, probes = unit(vectors), probe_sets.of_vectors(space)
    scratch = tempfile.TemporaryDirectory(prefix="nearpix-")
    # Ties are broken by these, so they must not follow the file names.
    keys = np.random.default_rng(0).permutation(len(vectors)).astype(np.uint64)

    def index(images: Array) -> Gallery[RowSource]:
        paths = [os.fsencode(data.paths[i]) for i in images]
        arrays = fitting.update(
            Path(tempfile.mkdtemp(dir=scratch.name)),
            None,
            Listing(images, keys[images], images, paths, images),
            Origin(),
            space,
            lambda _, ids: [vector.tobytes() for vector in vectors[ids]],
        )
        return Gallery(RowSource(VectorSnapshot(arrays)), space)

    def outside(image: int) -> Example:
        data = vectors[image].view(np.uint8)
        read = {probes.name: Batch(data, np.array([len(data)]))}.__getitem__
        return Example(read, lambda chosen: chosen.sets(read))

    options = Options(measure=None if context else "cosine")
    comparison = Comparison(probes, MEASURES[options.measure or probes.default_measure])
    return System(name + " with context" * context, options, comparison, index, outside)


def read_vectors(file: Path, data: Dataset) -> Array:
    """The data set's rows of an NPZ with the arrays `path` and `vector`, as `export` writes."""
    try:
        with np.load(file, allow_pickle=False) as arrays:
            paths, vectors = (arrays[k if k in arrays else f"{k}s"] for k in ("path", "vector"))
            vectors = vectors.astype(np.float32)
    except (KeyError, ValueError, TypeError, EOFError, zipfile.BadZipFile):
        raise NearpixError(
            f"cannot use {file}; save it as numpy.savez(FILE, path=list_of_str, vector=rows)"
        ) from None
    if vectors.ndim != 2 or paths.shape != vectors.shape[:1] or not np.isfinite(vectors).all():
        raise NearpixError(f"{file} must have one row of finite numbers for each path")
    names, rows = Names(data.root, data.paths), dict[Path, int]()
    for row, name in enumerate(paths.tolist()):
        found = names.find(os.fsdecode(name) if isinstance(name, bytes) else str(name))
        if len(found) == 1 and rows.setdefault(found[0], row) != row:
            raise NearpixError(f"{file} has two vectors for {found[0]}")
    if lacking := [path for path in data.paths if path not in rows]:
        raise NearpixError(
            f"{file} has no vector for {len(lacking)} of the images, such as {lacking[0]}; "
            f"give paths within {data.root}"
        )
    return np.asarray(vectors[[rows[path] for path in data.paths]])
