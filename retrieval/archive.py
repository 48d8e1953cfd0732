"""The library's front door."""

import inspect
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from functools import partial, wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, TypeVar

import numpy as np

from nearpix.index import locks
from nearpix.index.catalogue import Catalogue
from nearpix.index.database import check_writable_path
from nearpix.index.errors import UsageError
from nearpix.index.snapshot import DamagedSnapshotError
from nearpix.retrieval import folders
from nearpix.retrieval.description import settings_of
from nearpix.retrieval.ingest import upkeep
from nearpix.retrieval.measures.spaces import SPACES, Space
from nearpix.retrieval.search import answering
from nearpix.retrieval.search.examples import identify
from nearpix.retrieval.search.galleries import Galleries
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
    from nearpix.retrieval.ingest.run import Report
    from nearpix.retrieval.recognition.labelling import Classified
    from nearpix.retrieval.recognition.model import Model
    from nearpix.retrieval.search.export import Vectors
    from nearpix.retrieval.search.locate import Located
    from nearpix.retrieval.themes.grouping import Theme

Folder = str | os.PathLike[str]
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


class Archive:
    """An index of photos. It holds nothing open that needs closing.

    Args:
        index: Its folder. Default: $NEARPIX_INDEX, or else the user's data folder.
    """

    def __init__(self, index: Folder | None = None) -> None:
        self.folder = folders.absolute(index or folders.default_index())
        self.catalogue = Catalogue(self.folder)
        self.galleries = Galleries(self.catalogue)

    @classmethod
    def cached(cls, folder: Folder, settings: Settings) -> "Archive":
        """The index that nearpix keeps for itself of one folder, apart from the user's own."""
        return cls(folders.cached_index(folders.absolute(folder), settings))

    def ingest(
        self,
        *photos: Folder,
        probes: str | None = None,
        patch: int | None = None,
        detail: str | None = None,
        method: str | None = None,
        words: bool | None = None,
        encoders: Folder | Iterable[Folder] = (),
        vectors: Folder | Iterable[Folder] = (),
        drop: str | Iterable[str] = (),
        exclude: Sequence[str] = (),
        clear_excludes: bool = False,
        only: Iterable[Folder] | None = None,
        dry_run: bool = False,
        workers: int | None = None,
        cluster: str | None = None,
        progress: "Progress | None" = None,
    ) -> "Report":
        """Add folders, or with none, refresh those that the index knows.

        Args:
            photos: The folders.
            probes: learned (the default for a new index), or classic, which needs no model.
            patch: The side of a classic patch in pixels. Default: 16.
            detail: How closely the model looks: fast, normal (the default) or high.
            method: The segmenter that cuts regions. Default: volume.
            words: Whether to run the model that lets words search. A new index does by default.
            encoders: ONNX files of your own, which describe every image, now and later.
            vectors: NPZ files with the arrays `path` and `vector`. Like an encoder, each is
                searched with `probes=STEM`, and replaces any other file of that stem.
            drop: The stems of encoders and vectors to remove from the index.
            exclude: Shell patterns to pass over, now and later.
            clear_excludes: Drop the remembered patterns first.
            only: Read no files but these, which are absolute paths.
            dry_run: Only count what would change.
            workers: How many processes describe. Default: one for each core.
            cluster: The address of a Dask scheduler, whose workers then describe.
            progress: Is told how many files are done, and how many there are to read.
        """
        from nearpix.retrieval.ingest.own_models import OwnChanges
        from nearpix.retrieval.ingest.run import Ingest

        settings = Settings.choose(probes, patch, detail, method, words)
        if workers is not None and workers < 1:
            raise UsageError(f"workers must be 1 or more, not {workers}")
        if not all(map(os.fspath, photos)):
            raise UsageError("a folder's name is empty; for the current folder, use .")
        if not photos:
            self.catalogue.require()
        roots = [bytes(folders.absolute(folder)) for folder in photos]
        own = OwnChanges(encoders, vectors, drop)
        with nullcontext() if dry_run else self._writing():
            header = self.catalogue.header() if self.catalogue.exists() else None
            if header is not None:
                settings = settings_of(header).amended(probes, patch, detail, method, words)
            remembered = header.scope.excludes if header and not clear_excludes else []
            excludes = sorted({*remembered, *([exclude] if isinstance(exclude, str) else exclude)})
            wanted = None if only is None else set(map(os.fsencode, only))
            run = Ingest(self.catalogue, header, settings, roots, excludes, wanted, own)
            return run.preview() if dry_run else run.run(workers, cluster, progress)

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

    def info(self) -> upkeep.Info:
        """What the index holds, and the settings that made it."""
        self.galleries.caches.migrate()
        return upkeep.info(self.catalogue)

    def check(self) -> upkeep.Health:
        """Read the whole index for damage, and rebuild what is only a cache."""
        self.galleries.caches.migrate()
        return upkeep.check(self.catalogue)

    def compact(self, *, drop_missing: bool = False) -> int:
        """Shrink the index, and return the bytes freed. `drop_missing` drops absent files."""
        with self._changing():
            return upkeep.compact(self.catalogue, drop_missing)

    def forget(self, folder: Folder) -> int:
        """Erase a folder from the index and the caches, and return how many files it had."""
        from nearpix.retrieval.ingest.forgetting import forget

        with self._changing():
            return forget(self.catalogue, folder)

    def relocate(self, old: Folder, new: Folder) -> int:
        """Record that the folder `old` is now `new`, and return how many files it has."""
        from nearpix.retrieval.ingest.relocating import relocate

        with self._changing():
            return relocate(self.catalogue, old, new)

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

    @contextmanager
    def _writing(self) -> Iterator[None]:
        check_writable_path(self.folder)
        with locks.writing(self.folder):
            if self.catalogue.exists():
                self.catalogue.migrate()
            yield

    def _changing(self) -> AbstractContextManager[None]:
        self.catalogue.require()
        return self._writing()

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
