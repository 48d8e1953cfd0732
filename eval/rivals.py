"""Another program's vectors, ranked by cosine or by our default ranking."""

import logging
import os
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from nearpix.eval.datasets import Dataset, Topic
from nearpix.eval.systems import KEPT_CHUNKS, Asked, System, gallery_example
from nearpix.index.arrays import Array
from nearpix.index.errors import NearpixError
from nearpix.index.records import Listing
from nearpix.retrieval.descriptors.records import Batch
from nearpix.retrieval.measures import MEASURES, probe_sets, spaces
from nearpix.retrieval.measures.comparison import Comparison
from nearpix.retrieval.names import folded
from nearpix.retrieval.search import fitting
from nearpix.retrieval.search.gallery import Example, Gallery, RowSource
from nearpix.retrieval.search.queries import Options
from nearpix.retrieval.search.snapshots import Origin, VectorSnapshot
from nearpix.retrieval.vector_files import VectorFile
from nearpix.retrieval.vectors import unit

_SPACE = replace(
    spaces.JOINED,
    name="rival",
    descriptors=("rival",),
    vectors=lambda read: read("rival").stacked().view(np.float32),
    blocks=(),
)


@dataclass(frozen=True, eq=False)
class Rival:
    """Unit vectors: a row for each image, and by topic's name, those of boxes and captions."""

    name: str
    images: Array
    queries: dict[str, Array]


def read(file: Path, data: Dataset) -> Rival:
    """An NPZ with `path` and `vector`, and for a data set's own queries `query` and `query_vector`.

    A box goes by its name, such as all_souls_1, and a caption by its text.
    """
    images = VectorFile.read(file).of(data.root, data.paths)
    if images.ndim != 2:
        raise NearpixError(f"{file} holds sets of parts; score them with --probes {file.stem}")
    with np.load(file) as arrays:
        if not data.topics or (data.topics[0].box and "query" not in arrays):
            return Rival(file.stem, unit(images), {})
    listed = VectorFile.read(file, ("query", "query_vector"))
    if listed.vectors.shape[1:] != images.shape[1:]:
        raise NearpixError(f"in {file}, `query_vector` and `vector` must be equally wide")
    given = dict(zip(map(folded, listed.names), unit(listed.vectors.astype("f4")), strict=True))
    wanted = {topic.name: topic.text or topic.name for topic in data.topics}
    if lacking := [key for key in wanted.values() if folded(key) not in given]:
        raise NearpixError(f"{file} has no vector for {len(lacking)} queries, as {lacking[0]!r}")
    return Rival(file.stem, unit(images), {name: given[folded(k)] for name, k in wanted.items()})


def system(rival: Rival, data: Dataset, context: bool | None) -> System:
    """Cosine, or with `context` our default ranking built on its vectors."""
    scratch = tempfile.TemporaryDirectory(prefix="nearpix-")
    # Ties are broken by these, so they must not follow the file names.
    keys = np.random.default_rng(0).permutation(len(rival.images)).astype(np.uint64)
    if data.topics and not rival.queries:
        logging.getLogger("nearpix").warning(
            "%s has no `query` and `query_vector`, so whole images stand for its boxes.", rival.name
        )

    def index(images: Array) -> Gallery[RowSource]:
        paths = [os.fsencode(data.paths[i]) for i in images]
        arrays = fitting.update(
            Path(tempfile.mkdtemp(dir=scratch.name)),
            None,
            Listing(images, keys[images], images, paths, images),
            Origin(),
            _SPACE,
            lambda _, ids: [vector.tobytes() for vector in rival.images[ids]],
        )
        return Gallery(RowSource(VectorSnapshot(arrays)), _SPACE, KEPT_CHUNKS)

    def ask(gallery: Gallery[RowSource], topic: Topic, file: int | None) -> Asked:
        if topic.name in rival.queries:
            return Asked(gallery, [_outside(rival.queries[topic.name])])
        if file is None:
            return Asked(gallery, [_outside(rival.images[topic.image])])
        return Asked(gallery, [gallery_example(gallery, file)])

    options, probes = Options(measure=None if context else "cosine"), probe_sets.of_vectors(_SPACE)
    comparison = Comparison(probes, MEASURES[options.measure or probes.default_measure])
    return System(rival.name + " with context" * bool(context), options, comparison, index, ask)


def _outside(vector: Array) -> Example:
    data = vector.view(np.uint8)
    read = {_SPACE.name: Batch(data, np.array([len(data)]))}.__getitem__
    return Example(read, lambda chosen: chosen.sets(read))
