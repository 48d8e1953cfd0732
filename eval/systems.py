"""What gets scored: nearpix under some options, through the search that `query` runs."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

from nearpix.eval.datasets import Dataset, Topic
from nearpix.eval.described import rows_of
from nearpix.eval.verifying import Verifier
from nearpix.index.arrays import Array
from nearpix.retrieval import Archive
from nearpix.retrieval.measures.comparison import Comparison
from nearpix.retrieval.measures.spaces import Space
from nearpix.retrieval.search import answering
from nearpix.retrieval.search.examples import Identified, identify
from nearpix.retrieval.search.gallery import Example, Gallery, RowSource
from nearpix.retrieval.search.queries import Options
from nearpix.retrieval.search.ranking import rank
from nearpix.retrieval.search.results import Ranking
from nearpix.retrieval.search.snapshots import VectorSnapshot
from nearpix.retrieval.search.stored import IndexGallery, StoredImages
from nearpix.retrieval.search.words import Words

# Every query measures every image. This holds the sets of 65,536, in 0.8 GB.
KEPT_CHUNKS = 16


@dataclass(frozen=True)
class Asked:
    """A topic, described and ready to be ranked in one gallery."""

    gallery: Gallery[RowSource]
    examples: Sequence[Example] = ()
    words: Words | None = None
    verify: Verifier | None = None

    def ranking(
        self,
        comparison: Comparison,
        options: Options,
        good: Sequence[Example] = (),
        bad: Sequence[Example] = (),
    ) -> Ranking:
        """With any more `good` and `bad` examples as feedback."""
        good = [*self.examples, *good]
        return rank(self.gallery, comparison, options, good, bad, None, self.words, self.verify)


@dataclass(frozen=True)
class System:
    """One ranking.

    Attributes:
        index: Fits a gallery to some of the data set's images.
        ask: Prepares a topic for such a gallery, given its image's place there, if it has one.
        steered: Whether it is told which of its first results are right.
    """

    name: str
    options: Options
    comparison: Comparison
    index: Callable[[Array], Gallery[Any]]
    ask: Callable[[Gallery[Any], Topic, int | None], Asked]
    steered: bool = False


def gallery_example(gallery: Gallery[RowSource], file: int) -> Example:
    """One of a gallery's own files, to search for."""
    return gallery.source.example(int(gallery.snapshot.paths.rows[file]), file)


def ours(archive: Archive, data: Dataset) -> Callable[[Options], System]:
    """Makes a system of any options. `archive` holds the data set, and perhaps more."""
    everything, paths = archive.images(), [os.fsencode(path) for path in data.paths]

    @cache
    def fitted(space: Space, images: tuple[int, ...]) -> Gallery[RowSource]:
        arrays = archive.galleries.caches.temporary(space.name, [paths[i] for i in images])
        return Gallery(StoredImages(archive.catalogue, VectorSnapshot(arrays)), space, KEPT_CHUNKS)

    def identified(gallery: IndexGallery, topic: Topic, image: int, file: int | None) -> Identified:
        if topic.box is not None:
            return identify(gallery.source, data.paths[image], topic.box)
        row = int(rows_of(everything, [data.paths[image]])[0])
        outside = replace(everything.example(row), row=None)
        example = outside if file is None else gallery_example(gallery, file)
        return Identified(example, partial(everything.picture, row))

    def system(options: Options) -> System:
        comparison = archive.galleries.comparison(options)
        space = archive.galleries.current(comparison.probes.space).space

        def ask(gallery: IndexGallery, topic: Topic, file: int | None) -> Asked:
            if topic.image is None:
                return Asked(gallery, words=Words.scan(gallery.snapshot, topic.text, ()))
            query, verify = identified(gallery, topic, topic.image, file), None
            if answering.uses_geometry(options, comparison):
                verify = Verifier(gallery.snapshot, archive.galleries.inverted_file(), query)
            return Asked(gallery, [query.example], verify=verify)

        words = [options.probes or comparison.probes.name, options.measure or "default"]
        words += {True: ["with context"], False: ["no context"], None: []}[options.context]
        words += {True: ["with geometry"], False: ["no geometry"], None: []}[options.geometry]
        return System(" ".join(words), options, comparison, lambda i: fitted(space, tuple(i)), ask)

    return system
