"""What gets scored: nearpix under some options, or a rival's vectors through the same search."""

import hashlib
import os
import tempfile
import zipfile
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cache, partial
from pathlib import Path

import numpy as np

from nearpix.eval.datasets import Dataset
from nearpix.eval.names import Names
from nearpix.index.arrays import Array
from nearpix.index.catalogue import Catalogue
from nearpix.index.errors import NearpixError
from nearpix.index.paths import PathTable
from nearpix.index.snapshot import Draft
from nearpix.retrieval import Archive
from nearpix.retrieval.comparison import Method, Probes
from nearpix.retrieval.description import load
from nearpix.retrieval.measures import MEASURES
from nearpix.retrieval.measures.sets import Reader, Sets
from nearpix.retrieval.measures.sets.euclidean import EuclideanSets
from nearpix.retrieval.search import fitting
from nearpix.retrieval.search.queries import Query
from nearpix.retrieval.search.ranking import Options
from nearpix.retrieval.search.search import Search
from nearpix.retrieval.settings import Settings
from nearpix.retrieval.vectors import unit


@dataclass(frozen=True)
class System:
    """`index` fits a search to some of the data set's images. `outside` makes any a query."""

    name: str
    options: Options
    method: Method
    index: Callable[[Array], Search]
    outside: Callable[[int], Query]
    steered: bool = False


def ours(archive: Archive, data: Dataset, choices: Sequence[Options]) -> list[System]:
    """One system for each set of options. `archive` holds the data set, and perhaps more."""
    everything, paths = archive.search(), [os.fsencode(path) for path in data.paths]

    @cache
    def fitted(kind: str, images: tuple[int, ...]) -> Search:
        return Search(archive.catalogue, archive.caches.temporary(kind, [paths[i] for i in images]))

    def outside(image: int) -> Query:
        row = everything.paths.rows[everything.paths.find(paths[image])]
        return replace(everything.stored(int(row), None), row=None)

    def system(options: Options) -> System:
        method = archive.method(options)
        kind = method.probes.kind if method.probes.have_vectors else archive.settings.probes
        words = [options.probes or method.probes.kind, options.measure or "default"]
        words += {True: ["with context"], False: ["no context"], None: []}[options.context]
        return System(" ".join(words), options, method, lambda i: fitted(kind, tuple(i)), outside)

    return [system(options) for options in choices]


class _RivalProbes(Probes):
    """An image is a set of one part."""

    def sets(self, read: Reader) -> Sets:
        vectors = np.asarray(read("rival"))
        return EuclideanSets(vectors[:, None], np.ones((len(vectors), 1), np.float32))


def rival(name: str, vectors: Array, data: Dataset, context: bool) -> System:
    """Cosine on `vectors`, a row for each image, or else our default ranking built on them."""
    vectors, probes = unit(vectors), _RivalProbes("rival")
    scratch = tempfile.TemporaryDirectory(prefix="nearpix-")
    # Ties are broken by these, so they must not follow the file names.
    keys = np.random.default_rng(0).permutation(len(vectors)).astype(np.uint64)

    def index(images: Array) -> Search:
        draft = Draft(Path(tempfile.mkdtemp(dir=scratch.name)), None)
        for column, values in (("ids", images), ("keys", keys[images]), ("rival", vectors[images])):
            draft.put(column, values)
        fitting.fit(draft, lambda rows: vectors[images[rows]], None)
        paths = [os.fsencode(data.paths[i]) for i in images]
        PathTable.write(draft, paths, np.arange(len(images)), len(images))
        return Search(Catalogue(draft.folder), draft.publish({"settings": asdict(Settings())}))

    def outside(image: int) -> Query:
        return Query(
            lambda _: probes.sets(lambda _: vectors[[image]]),
            bytes,
            partial(load, data.paths[image], None),
        )

    options = Options(measure=None if context else "cosine")
    method = Method(probes, MEASURES[options.measure or "modified-hausdorff"], None)
    return System(name + " with context" * context, options, method, index, outside)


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


def file_hash(path: Path) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
