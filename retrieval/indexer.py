"""The half of `Archive` that fills an index and looks after it."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import TYPE_CHECKING

from nearpix.index import locks
from nearpix.index.catalogue import CLASSIFIERS_FOLDER, Catalogue
from nearpix.index.database import check_writable_path
from nearpix.index.errors import UsageError
from nearpix.retrieval import folders
from nearpix.retrieval.description import settings_of
from nearpix.retrieval.ingest import upkeep
from nearpix.retrieval.search.galleries import Galleries
from nearpix.retrieval.settings import Settings

if TYPE_CHECKING:
    from nearpix.retrieval.ingest.progress import Progress
    from nearpix.retrieval.ingest.run import Report

Folder = str | os.PathLike[str]


class Indexer:
    """The index in the folder `index`, and what changes it. One process may write at a time."""

    def __init__(self, index: Folder | None = None) -> None:
        self.folder = folders.absolute(index or folders.default_index())
        self.catalogue = Catalogue(self.folder)
        self.galleries = Galleries(self.catalogue)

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
            if dry_run:
                return run.preview()
            report = run.run(workers, cluster, progress)
            if self.catalogue.exists() and (self.folder / CLASSIFIERS_FOLDER).is_dir():
                from nearpix.retrieval.recognition.labelling import label_newcomers

                label_newcomers(self.galleries.current().source)
            return report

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
