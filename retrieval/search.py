"""Ranking one snapshot's images: candidates, then a measure, then context."""

import hashlib
import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial

import numpy as np

from nearpix.index.arrays import Array
from nearpix.index.catalogue import Catalogue, content_key
from nearpix.index.errors import NearpixError, UsageError
from nearpix.index.paths import PathTable
from nearpix.index.snapshot import Snapshot
from nearpix.retrieval import context, fitting, folders, formats
from nearpix.retrieval.candidates import Candidates
from nearpix.retrieval.context import Links, Projection
from nearpix.retrieval.description import Description, Source, load
from nearpix.retrieval.method import Method, Probes, custom_sets
from nearpix.retrieval.plugins import Plugin
from nearpix.retrieval.ranking import Options, Ranking
from nearpix.retrieval.sets import Sets
from nearpix.retrieval.settings import Settings
from nearpix.retrieval.vectors import unit

CANDIDATES = 200
# A named measure agrees less with the vectors that choose its candidates.
CANDIDATES_FOR_A_MEASURE = 2000
NEARNESS_SHARE = 1 / 3


@dataclass(frozen=True)
class Query:
    """An image to search for, with its row if its content is indexed, and its file if that is."""

    sets: Callable[[Probes], Sets]
    thumbnail: Callable[[], bytes]
    row: int | None = None
    file: int | None = None

    @classmethod
    def of(cls, description: Description, file: int | None = None) -> "Query":
        return cls(
            lambda probes: probes.sets_of(description),
            lambda: description.read("thumbnail")[0],
            None,
            file,
        )


class Search:
    def __init__(
        self, catalogue: Catalogue, snapshot: Snapshot, on_damage: Callable[[], None] = lambda: None
    ) -> None:
        self.catalogue, self.snapshot = catalogue, snapshot
        self.settings = Settings(**snapshot.notes["settings"])
        self.paths = PathTable(snapshot)
        self._candidates = Candidates(snapshot, on_damage)
        # A benchmark, or any batch on a small archive, asks for the same rows again and again.
        self._sets = lru_cache(maxsize=2)(partial(_load_sets, catalogue, snapshot))

    def identify(self, image: Source | Description) -> Query:
        """Use the stored description of content that is indexed, and of a path that is offline."""
        if isinstance(image, Description):
            same = (image.settings.patch, image.settings.detail)
            reusable = same == (self.settings.patch, self.settings.detail)
            return Query.of(image if reusable else Description(image.picture, self.settings))
        if not isinstance(image, str | os.PathLike):
            return Query.of(Description(load(image), self.settings))
        file, data = self._file_at(os.fspath(image)), None
        with suppress(OSError, formats.ImageError):
            data = formats.read_file(image)
        if data is None and file is not None:
            return self.stored(int(self.paths.rows[file]), file)
        if data is not None:
            key = content_key(hashlib.sha256(data).hexdigest())
            for row in np.flatnonzero(self.snapshot["keys"] == np.uint64(key)):
                return self.stored(int(row), file)
        return Query.of(Description(load(image, data), self.settings), file)

    def stored(self, row: int, file: int | None) -> Query:
        rows = np.array([row], np.int64)
        return Query(
            partial(_load_sets, self.catalogue, self.snapshot, rows.tobytes()),
            lambda: self.catalogue.read("thumbnail", self.snapshot["ids"][rows])[0],
            row,
            file,
        )

    def rank(self, query: Query, method: Method, options: Options) -> Ranking:
        plain = options.measure is not None and not options.context
        if options.context and not method.probes.have_vectors:
            raise UsageError("context needs --probes learned or classic; leave out --context")
        files, allowed = self._filter(options)
        if not files:
            return Ranking(self.paths, *np.empty((4, 0), int))
        x = query.sets(method.probes)
        usual = CANDIDATES if options.measure is None else CANDIDATES_FOR_A_MEASURE
        count = max(options.candidates or max(usual, 5 * options.top), options.top + 1)
        aim = standpoint = None
        if method.probes.have_vectors:
            aim = standpoint = self._vector(query, x)
            if not plain and options.context is not False:
                standpoint = self._context(query, aim, options)
                aim = unit(aim + standpoint)
        if options.exact or aim is None:
            count, aim = len(self.snapshot["ids"]), np.empty(0)
        while True:
            rows = self._candidates.nearest(aim, count, allowed, options.use_graph)
            exhausted = len(rows) < count or count >= len(self.snapshot["ids"])
            if query.row is not None and query.row not in rows:
                rows = np.append(rows, query.row)
            batches = (self._sets(some.tobytes(), method.probes) for some in fitting.chunks(rows))
            scores = nearness = np.concatenate([method.nearness(x, ys) for ys in batches])
            nearness[rows == query.row] = 1
            if not plain and standpoint is not None:
                stored = self.snapshot["vectors" if options.context is False else "contexts"]
                cosines = np.concatenate(
                    [unit(stored[s]) @ standpoint for s in fitting.chunks(rows)]
                )
                mixed = NEARNESS_SHARE * nearness + (1 - NEARNESS_SHARE) * cosines.clip(max=1)
                scores = np.where(nearness == 1, 1, mixed)
            ranking = self._best(query, rows, nearness, scores, files, options)
            if exhausted or len(ranking) == options.top:
                return ranking
            count *= 8  # A threshold turned too many away.

    def _best(
        self,
        query: Query,
        rows: Array,
        nearness: Array,
        scores: Array,
        among: range,
        options: Options,
    ) -> Ranking:
        files, places = self.paths.files_of(rows)
        passing = (files >= among.start) & (files < among.stop)
        passing &= nearness[places] >= (options.threshold or 0)
        if not options.include_self:
            passing &= files != query.file
        files, places = files[passing], places[passing]
        # Ties go by content hash, since the order of files and rows follows their names.
        ties = self.snapshot["keys"][rows[places]], files != query.file, rows[places] != query.row
        order = np.lexsort((*ties, -scores[places]))[: options.top]
        places = places[order]
        images = self.snapshot["ids"][rows[places]]
        return Ranking(self.paths, files[order], nearness[places], scores[places], images)

    def _file_at(self, path: str) -> int | None:
        folder, name = os.path.split(path)
        forms = (os.path.abspath(path), folders.absolute(folder) / name, folders.absolute(path))
        found = (self.paths.find(os.fsencode(form)) for form in forms)
        return next((file for file in found if file is not None), None)

    def _filter(self, options: Options) -> tuple[range, Array | None]:
        """The files that may be shown, and a mask of their rows unless that is every row."""
        if options.under is None:
            return range(len(self.paths)), self._visible
        forms = (os.path.abspath(options.under), folders.absolute(options.under))
        files = max((self.paths.under(os.fsencode(form)) for form in forms), key=len)
        if not files:
            raise NearpixError(f"no indexed image lies under {os.fspath(options.under)}")
        return files, self._rows_of(files)

    @cached_property
    def _visible(self) -> Array | None:
        visible = self._rows_of(range(len(self.paths)))
        return None if visible.all() else visible

    def _rows_of(self, files: range) -> Array:
        mask = np.zeros(len(self.snapshot["ids"]), bool)
        mask[self.paths.rows[files.start : files.stop]] = True
        return mask

    def _vector(self, query: Query, x: Sets) -> Array:
        if query.row is not None:
            return np.asarray(self.snapshot["vectors"][query.row])
        return Projection(self.snapshot["mean"], self.snapshot["axes"]).apply(x.vectors[0])

    def _context(self, query: Query, vector: Array, options: Options) -> Array:
        contexts = self.snapshot["contexts"]
        if query.row is not None:
            return unit(contexts[query.row])
        use_graph = False if options.exact else options.use_graph
        rows = self._candidates.nearest(vector, context.NEIGHBOURS, None, use_graph)
        links = Links.best_of(rows[None], (self.snapshot["vectors"][rows] @ vector)[None])
        archive = Links(self.snapshot["links"], self.snapshot["cosines"])
        return unit(context.of_newcomer(vector, links, archive, contexts))


def _load_sets(catalogue: Catalogue, snapshot: Snapshot, packed: bytes, probes: Probes) -> Sets:
    rows = np.frombuffer(packed, np.int64)
    if probes.plugin is None:
        return probes.sets(partial(fitting.read_rows, catalogue, snapshot, rows))
    return custom_sets([custom_parts(snapshot, probes.plugin, row) for row in rows])


def custom_parts(snapshot: Snapshot, plugin: Plugin, row: int) -> Array:
    """A researcher's probe on one indexed image: from the cache, or else from its file."""

    def rgb() -> Array:
        paths = PathTable(snapshot)
        for file in paths.files_of(np.array([row]))[0]:
            with suppress(OSError):
                data = formats.read_file(paths[file])
                if content_key(hashlib.sha256(data).hexdigest()) == snapshot["keys"][row]:
                    return Description(load(os.fsdecode(paths[file]), data), Settings()).rgb
            problem = os.fsdecode(paths[file])
        raise NearpixError(f"{plugin.name} needs {problem}, which is gone or changed; run ingest")

    return plugin.cached_probe(folders.cache() / "probes", int(snapshot["keys"][row]), rgb)
