"""The library's front door."""

import os
from collections.abc import Iterable, Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from nearpix.index import locks
from nearpix.index.catalogue import Catalogue
from nearpix.index.errors import UsageError
from nearpix.index.snapshot import Snapshot
from nearpix.retrieval import folders
from nearpix.retrieval.comparison import Method, Probes
from nearpix.retrieval.description import Description
from nearpix.retrieval.ingest import upkeep
from nearpix.retrieval.search.caches import KINDS, Caches
from nearpix.retrieval.search.queries import Indexed
from nearpix.retrieval.search.ranking import Options, Ranking, Result
from nearpix.retrieval.search.search import Search
from nearpix.retrieval.search.store import Example
from nearpix.retrieval.settings import Settings
from nearpix.retrieval.sources.decoding import WORKING_PIXELS, Box, Picture

if TYPE_CHECKING:
    from nearpix.retrieval.duplicates.groups import Group
    from nearpix.retrieval.ingest.run import Progress, Report
    from nearpix.retrieval.recognition.labelling import Classified
    from nearpix.retrieval.recognition.model import Model
    from nearpix.retrieval.search.export import Vectors
    from nearpix.retrieval.search.locate import Located

Folder = str | os.PathLike[str]


class Archive:
    """An index of photos, kept in a folder. It holds nothing open that needs closing."""

    def __init__(self, index: Folder | None = None) -> None:
        self.folder = folders.absolute(index or folders.default_index())
        self.catalogue = Catalogue(self.folder)
        self.caches = Caches(self.catalogue)
        self._filed: Snapshot | None = None
        self._searches: dict[str, tuple[str, Search]] = {}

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
        exclude: Sequence[str] = (),
        clear_excludes: bool = False,
        only: Iterable[Folder] | None = None,
        dry_run: bool = False,
        workers: int | None = None,
        cluster: str | None = None,
        progress: "Progress | None" = None,
    ) -> "Report":
        """Add folders, or with none, refresh those that the index knows."""
        from nearpix.retrieval.ingest.run import Ingest

        chosen = None if probes is None else Probes.parse(probes)
        plugin = chosen and chosen.plugin
        kind = None if chosen is None or plugin else chosen.kind
        settings = Settings.choose("classic" if plugin else kind, patch, detail, method)
        if workers is not None and workers < 1:
            raise UsageError(f"workers must be 1 or more, not {workers}")
        if not all(map(os.fspath, photos)):
            raise UsageError("a folder's name is empty; for the current folder, use .")
        if not photos:
            self.catalogue.require()
        roots = [os.fsencode(folders.absolute(folder)) for folder in photos]
        with nullcontext() if dry_run else locks.writing(self.folder):
            header = self.catalogue.header() if self.catalogue.exists() else None
            if header is not None:
                settings = Settings(**header.settings)
                settings.confirm(probes=kind, patch=patch, detail=detail, method=method)
            remembered = header.excludes if header and not clear_excludes else []
            patterns = [exclude] if isinstance(exclude, str) else exclude
            run = Ingest(self.catalogue, header, roots, sorted({*remembered, *patterns}))
            if only is not None:
                wanted = set(map(os.fsencode, only))
                run.plan.to_read = [found for found in run.plan.to_read if found[0] in wanted]
            if dry_run:
                return run.preview()
            report = run.run(settings, workers, cluster, progress)
        if chosen and plugin and self.catalogue.exists():
            search = self.search()
            for row in np.unique(search.paths.rows):
                search.sets(np.array([row]), chosen)
        return report

    def query(
        self,
        image: Example,
        *,
        box: Box | None = None,
        also: Sequence[Example] = (),
        unlike: Sequence[Example] = (),
        **options: Any,
    ) -> Ranking:
        """The images nearest to a file, an array or a description. Keywords: see `Options`."""
        asked = Options(**options)
        method = self.method(asked)
        search = self.search(method.probes.kind if method.probes.have_vectors else None)
        good, bad = ([search.identify(example) for example in some] for some in (also, unlike))
        query, among = search.identify(image, box), None
        if asked.label is not None:
            from nearpix.retrieval.recognition.labelling import labelled_rows

            among = labelled_rows(search, asked.label)
        if not asked.fold:
            return search.rank(query, method, asked, good, bad, among)
        from nearpix.retrieval.duplicates.folding import folded

        return folded(
            search,
            lambda top: search.rank(query, method, replace(asked, top=top), good, bad, among),
            asked.top,
        )

    def locate(
        self,
        image: Example,
        *,
        box: Box | None = None,
        top: int = 10,
        include_self: bool = True,
        under: Folder | None = None,
    ) -> list["Located"]:
        """The images that show this object, crop or copy, with outlines. It may be none."""
        from nearpix.retrieval.search.locate import locate

        search, options = self.search(), Options(top=top, include_self=include_self, under=under)
        return locate(search, self.filed(), search.identify(image, box), options)

    def duplicates(
        self,
        *,
        against: "Archive | None" = None,
        threshold: float | None = None,
        progress: "Progress | None" = None,
    ) -> list["Group"]:
        """Disjoint groups of copies. With `against`, those of its images that are also here."""
        from nearpix.retrieval.duplicates import groups as duplicates

        Options(threshold=threshold)
        sides = [(one.search(), one.filed()) for one in (against, self) if one is not None]
        return duplicates.find(sides, threshold, progress or (lambda done, total: None))

    def outliers(self, *, top: int = 10, under: Folder | None = None) -> Ranking:
        """The images least like any other, each with the nearness of its nearest."""
        from nearpix.retrieval.search.outliers import outliers

        options = Options(top=top, under=under)
        return outliers(self.search(), self.method(options), options)

    def classify(self, model: "Model") -> "Classified":
        """Score every image, and keep its labels for `query(label=...)`."""
        from nearpix.retrieval.recognition.labelling import classify_index

        with self._writing():
            classified = classify_index(self.search(), model)
            self.caches.publish(self.settings.probes)
        return classified

    def filed(self) -> Snapshot:
        """The inverted file of keypoints, which is brought up to date only when it is needed."""
        if self._filed is None or self._filed.notes["stamp"] != self.catalogue.stamp():
            self._filed = self.caches.current("keypoints")
        return self._filed

    def method(self, options: Options) -> Method:
        """How images will be compared under these options."""
        # Choosing once first reports a wrong name before a missing index.
        choose = partial(
            Method.choose, options.measure, options.probes, options.epsilon, options.exact
        )
        method = choose("learned")
        return method if options.probes is not None else choose(self.settings.probes)

    def search(self, kind: str | None = None) -> Search:
        """The current snapshot for one kind of probes, by default the index's own."""
        kind = kind or self.settings.probes
        state = f"{self.catalogue.stamp()} {self.caches.stamp(kind)}"
        if kind not in self._searches or self._searches[kind][0] != state:
            snapshot = self.caches.current(kind)
            known = self._searches.get(kind, (None, None))[1]
            if known is None or known.snapshot.entries != snapshot.entries:
                known = Search(self.catalogue, snapshot, partial(_repair, self.caches, kind))
            # A snapshot that lags behind a running ingest must be asked for again.
            lagging = snapshot.notes["stamp"] != self.catalogue.stamp()
            self._searches[kind] = "" if lagging else state, known
        return self._searches[kind][1]

    @property
    def settings(self) -> Settings:
        """Read from a current snapshot if there is one, which spares a query the catalogue."""
        stamp = self.catalogue.stamp()
        for _, search in self._searches.values():
            if search.snapshot.notes["stamp"] == stamp:
                return search.settings
        for snapshot in map(self.caches.published, KINDS):
            if snapshot and (
                snapshot.notes["stamp"] == stamp or locks.is_being_written(self.folder)
            ):
                return Settings(**snapshot.notes["settings"])
        return Settings(**self.catalogue.header().settings)

    def thumbnails(self, results: Iterable[Result]) -> list[bytes]:
        """The stored JPEG thumbnail of each result."""
        return self.catalogue.read("thumbnail", np.array([result.image for result in results]))

    def thumbnail(self, image: Example, box: Box | None = None) -> bytes:
        """A JPEG thumbnail of anything that `query` takes."""
        return self.search().identify(image, box).thumbnail()

    def picture(
        self, image: Example, box: Box | None = None, pixels: int = WORKING_PIXELS
    ) -> Picture:
        """The pixels of anything that `query` takes. For an offline file, its thumbnail."""
        return self.search().identify(image, box).picture(pixels)

    def facts(self, image: Indexed | Description) -> tuple[int, int, Path | None]:
        """Its upright width and height, and for an indexed image, a path."""
        if isinstance(image, Description):
            return image.picture.width, image.picture.height, None
        search = self.search()
        ((width, height),) = self.catalogue.rows(("width", "height"), np.array([image.image]))
        return width, height, search.paths.path(search.identify(image).file or 0)

    def paths(self) -> list[Path]:
        """Every file that a search can return."""
        return self.search().paths.every()

    def vectors(self, probes: str | None = None) -> "Vectors":
        """Every file's path and whole-image vector, of learned or classic probes."""
        from nearpix.retrieval.search import export

        return export.vectors(*self._exportable(probes))

    def export(self, out: Folder, probes: str | None = None) -> int:
        """Write paths, hashes, sizes and vectors as Parquet or NPZ. Returns the count of files."""
        from nearpix.retrieval.search import export

        return export.export(*self._exportable(probes), Path(out))

    def info(self) -> upkeep.Info:
        return upkeep.info(self.catalogue)

    def check(self) -> upkeep.Health:
        return upkeep.check(self.catalogue)

    def compact(self, *, drop_missing: bool = False) -> int:
        with self._writing():
            return upkeep.compact(self.catalogue, drop_missing)

    def forget(self, folder: Folder) -> int:
        with self._writing():
            return upkeep.forget(self.catalogue, folder)

    def relocate(self, old: Folder, new: Folder) -> int:
        with self._writing():
            return upkeep.relocate(self.catalogue, old, new)

    def _writing(self) -> Any:
        self.catalogue.require()
        return locks.writing(self.folder)

    def _exportable(self, probes: str | None) -> tuple[Search, str]:
        kind = Settings.choose(probes).probes if probes else self.settings.probes
        return self.search("learned" if kind == "learned" else None), kind


def _repair(caches: Caches, kind: str) -> None:
    with suppress(OSError):  # A read-only index keeps its damaged graph.
        caches.publish(kind, repair=True)
