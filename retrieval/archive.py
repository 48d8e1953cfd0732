"""The library's front door."""

import inspect
import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial, wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, TypeVar

import numpy as np

from nearpix.index.errors import UsageError
from nearpix.index.snapshot import DamagedSnapshotError
from nearpix.retrieval import folders
from nearpix.retrieval.indexer import Folder, Indexer
from nearpix.retrieval.measures.spaces import SPACES, Space
from nearpix.retrieval.search import answering
from nearpix.retrieval.search.examples import identify
from nearpix.retrieval.search.queries import (
    AnyImage,
    Filter,
    Options,
    Query,
    check_threshold,
)
from nearpix.retrieval.search.results import Ranking, Result
from nearpix.retrieval.search.stored import StoredImages
from nearpix.retrieval.settings import Settings
from nearpix.retrieval.sources.decoding import WORKING_PIXELS, Box, Picture

if TYPE_CHECKING:
    from nearpix.retrieval.duplicates.group import Groups
    from nearpix.retrieval.ingest.progress import Progress
    from nearpix.retrieval.recognition.labelling import Classified
    from nearpix.retrieval.recognition.model import Model
    from nearpix.retrieval.search.export import Vectors
    from nearpix.retrieval.search.locate import Located
    from nearpix.retrieval.themes.grouping import Theme

Arguments = ParamSpec("Arguments")
Returned = TypeVar("Returned")


def _repairing(
    method: Callable[Concatenate["Archive", Arguments], Returned],
) -> Callable[Concatenate["Archive", Arguments], Returned]:
    """Run a method again, on a rebuilt snapshot, whenever it finds one damaged."""

    @wraps(method)
    def repairing(
        archive: "Archive", /, *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> Returned:
        for _ in range(len(SPACES) + 1):
            try:
                return method(archive, *args, **kwargs)
            except DamagedSnapshotError as error:
                for one in (archive, *kwargs.values()):
                    if isinstance(one, Archive):
                        one.galleries.distrust(error.file)
        return method(archive, *args, **kwargs)

    return repairing


def _searching_by(
    make_query: Callable[Arguments, Query],
) -> Callable[Concatenate["Archive", Arguments], Ranking]:
    """A method with the very arguments of `Query`, so that they are declared just once."""

    def query(archive: "Archive", /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Ranking:
        """The best images for an example or words. The arguments are those of `Query`."""
        return archive.search(make_query(*args, **kwargs))

    own, _, _ = inspect.signature(query).parameters.values()
    signature = inspect.Signature([own, *inspect.signature(make_query).parameters.values()])
    vars(query)["__signature__"] = signature
    return query


class Archive(Indexer):
    """An index of photos, to fill and to search. It holds nothing open that needs closing.

    Args:
        index: Its folder. Default: $NEARPIX_INDEX, or else the user's data folder.
    """

    @classmethod
    def cached(cls, folder: Folder, settings: Settings) -> "Archive":
        """The index that nearpix keeps for itself of one folder, apart from the user's own."""
        return cls(folders.cached_index(folders.absolute(folder), settings))

    query = _searching_by(Query)

    @_repairing
    def search(self, query: Query) -> Ranking:
        """The answer to a query, best first."""
        return self._ranked(query, answering.prepare(self.galleries, query))

    def search_many(self, queries: Iterable[Query]) -> list[Ranking]:
        """What `search` gives for each. Images are described on every core, and filters shared."""
        return self._search_many(list(queries))

    def query_many(self, images: Iterable[AnyImage], /, **options: Any) -> list[Ranking]:
        """`search_many` for some images, each with the same other arguments of `Query`."""
        if isinstance(images, str | bytes | os.PathLike):
            raise UsageError("query_many takes a list of images; for just one, use query")
        return self.search_many(Query(image, **options) for image in images)

    @_repairing
    def locate(
        self,
        /,
        image: AnyImage,
        *,
        box: Box | None = None,
        top: int = 10,
        include_self: bool = True,
        **filters: Any,
    ) -> list["Located"]:
        """The images that show this very object, crop or copy, with outlines. It may be none.

        The arguments are as for `query`.
        """
        from nearpix.retrieval.search.locate import locate

        options = Options(top=top, include_self=include_self, **filters)
        gallery = self.galleries.current()
        query = identify(gallery.source, image, box)
        return locate(gallery, self.galleries.inverted_file(), query, options)

    @_repairing
    def duplicates(
        self,
        *,
        against: "Archive | None" = None,
        threshold: float | None = None,
        progress: "Progress | None" = None,
        variants: bool = False,
        prefer: Sequence[Folder] = (),
    ) -> "Groups":
        """Groups of identical files, copies and edits, each with the one to keep first.

        Args:
            against: Find only the copies here of that archive's images, which are the keepers.
            threshold: The share of its detail that a copy must have. Default: 0.75.
            progress: Is told how many images are done, and how many there are.
            variants: Also list the pictures that differ somewhere. `against` always does.
            prefer: Folders whose files are kept before any other, the earlier ones first.
        """
        from nearpix.retrieval.duplicates import groups

        check_threshold(threshold)
        archives = [self] if against is None else [against, self]
        sides = [(one.catalogue, one.galleries.inverted_file()) for one in archives]
        preferred = [prefer] if isinstance(prefer, str | os.PathLike) else prefer
        return groups.find(sides, threshold, progress or (lambda *_: None), variants, preferred)

    @_repairing
    def outliers(self, /, *, top: int = 10, **filters: Any) -> Ranking:
        """The `top` images least like any other, each with the nearness of its nearest."""
        from nearpix.retrieval.search.outliers import outliers

        options = Options(top=top, **filters)
        comparison = self.galleries.comparison(options)
        space = comparison.probes.space
        gallery = self.galleries.current(space if space and space.own else None)
        return self._shown(outliers(gallery, comparison, options))

    @_repairing
    def themes(self, /, *, text: str | Sequence[str] = (), **filters: Any) -> list["Theme"]:
        """The files in groups by subject, the largest first. Each `text` names those it fits."""
        from nearpix.retrieval.themes.grouping import themes

        return themes(self.galleries, Filter(**filters), text)

    @_repairing
    def classify(self, model: "Model") -> "Classified":
        """Score every image with a trained model, and keep its labels for `query(label=...)`."""
        from nearpix.retrieval.recognition.labelling import classify_index

        with self._changing():
            return classify_index(self.images(), model)

    @_repairing
    def images(self) -> StoredImages:
        """All that a search can return now."""
        return self.galleries.current().source

    @property
    def settings(self) -> Settings:
        return self.galleries.settings()

    def paths(self) -> list[Path]:
        """Every file that a search can return."""
        return self.images().paths.every()

    def thumbnails(self, results: Iterable[Result]) -> list[bytes]:
        """The stored JPEG thumbnail of each result."""
        return self.catalogue.read("thumbnail", np.array([result.image for result in results]))

    @_repairing
    def thumbnail(self, image: AnyImage, box: Box | None = None) -> bytes:
        """A JPEG thumbnail of anything that `query` takes, or of a box in it."""
        return identify(self.images(), image, box).example.read("thumbnail").records.tobytes()

    @_repairing
    def picture(
        self, image: AnyImage, box: Box | None = None, pixels: int = WORKING_PIXELS
    ) -> Picture:
        """The pixels of anything that `query` takes. For an offline file, its thumbnail."""
        return identify(self.images(), image, box).picture(pixels)

    @_repairing
    def vectors(self, /, probes: str | None = None, **filters: Any) -> "Vectors":
        """Every file's path and whole-image vector. The arguments are as for `export`."""
        from nearpix.retrieval.search import export

        return export.vectors(*self._exportable(probes), Filter(**filters))

    @_repairing
    def export(self, /, out: Folder, probes: str | None = None, **filters: Any) -> int:
        """Write paths, hashes, sizes, metadata and vectors, and return how many files there were.

        Args:
            out: A .parquet or .npz file. It may replace an earlier export, but nothing else.
            probes: learned, words, classic, shape or your model's stem. Default: the index's.
            filters: The arguments of `Filter`.
        """
        from nearpix.retrieval.search import export

        return export.export(*self._exportable(probes), Filter(**filters), Path(out))

    @_repairing
    def _search_many(self, queries: list[Query]) -> list[Ranking]:
        from nearpix.retrieval.search import batches

        return list(map(self._ranked, queries, batches.prepared(self.galleries, queries)))

    def _ranked(self, query: Query, prepared: answering.Prepared) -> Ranking:
        images, best = prepared
        if not query.fold:
            return self._shown(best(query.top))
        from nearpix.retrieval.duplicates.folding import folded

        return self._shown(folded(images, best, query.top))

    def _shown(self, ranking: Ranking) -> Ranking:
        return replace(ranking, thumbnails=partial(self.catalogue.read, "thumbnail"))

    def _exportable(self, probes: str | None) -> tuple[StoredImages, Space]:
        space = self.galleries.comparison(Options(probes=probes)).probes.space
        if space is None:
            raise UsageError(
                f"only learned, words, classic, shape and own probes have vectors, not {probes!r}"
            )
        if space.own is not None or space.is_derived:
            return self.galleries.current(space).source, space
        default = self.galleries.current()
        # Every image has the descriptors that need no model, so any snapshot serves for those.
        serves = space.encoders <= default.space.encoders
        return (default if serves else self.galleries.current(space)).source, space
