"""Ranking one snapshot's images: candidates, then a measure, then context."""

from collections.abc import Callable, Sequence

import numpy as np

from nearpix.index.arrays import Array
from nearpix.index.catalogue import Catalogue
from nearpix.index.errors import UsageError
from nearpix.index.snapshot import Snapshot
from nearpix.retrieval.comparison import Method, Probes
from nearpix.retrieval.measures.sets import Sets
from nearpix.retrieval.search import context, fitting, steering
from nearpix.retrieval.search.candidates import Candidates
from nearpix.retrieval.search.context import Links, Projection
from nearpix.retrieval.search.queries import Query
from nearpix.retrieval.search.ranking import Options, Ranking
from nearpix.retrieval.search.store import Store
from nearpix.retrieval.vectors import unit

CANDIDATES = 200
# A named measure agrees less with the vectors that choose its candidates.
CANDIDATES_FOR_A_MEASURE = 2000
NEARNESS_SHARE = 1 / 4


class Search(Store):
    def __init__(
        self, catalogue: Catalogue, snapshot: Snapshot, on_damage: Callable[[], None] = lambda: None
    ) -> None:
        super().__init__(catalogue, snapshot)
        self._candidates = Candidates(snapshot, on_damage)

    def rank(
        self,
        query: Query,
        method: Method,
        options: Options,
        also: Sequence[Query] = (),
        unlike: Sequence[Query] = (),
        among: Array | None = None,
    ) -> Ranking:
        """`among` is a mask of the rows that may be results."""
        if options.context and not method.probes.have_vectors:
            raise UsageError("context needs --probes learned or classic; leave out --context")
        files, allowed = self.filter(options.under)
        if among is not None:
            allowed = among if allowed is None else allowed & among
        if not files or (allowed is not None and not allowed.any()):
            return Ranking(self.paths, *np.empty((4, 0), int))
        examples, good = [query, *also, *unlike], 1 + len(also)
        sets = [example.sets(method.probes) for example in examples]
        usual = CANDIDATES if options.measure is None else CANDIDATES_FOR_A_MEASURE
        count = max(options.candidates or max(usual, 5 * options.top), options.top + 1)
        if options.exact or not method.probes.have_vectors:
            count = len(self.snapshot["ids"])
        aim, standpoints = np.empty(0), None
        if method.probes.have_vectors:
            vectors = np.array(list(map(self._vector, examples, sets)))
            standpoints = self._standpoints(examples, vectors, options)
            aim = unit((vectors + (0 if standpoints is None else standpoints))[:good].sum(axis=0))
        own = np.array([example.row for example in examples[:good] if example.row is not None], int)
        own = own if allowed is None else own[allowed[own]]
        while True:
            rows = self._candidates.nearest(aim, count, allowed, options.use_graph)
            exhausted = len(rows) < count or count >= len(self.snapshot["ids"])
            rows = np.union1d(rows, own)
            nearness = np.array([self.measure(x, rows, method) for x in sets])
            nearness[rows == np.array([[example.row] for example in examples])] = 1
            scores = self._scores(nearness, standpoints, rows, options)
            if len(examples) > 1:
                mutual = np.array([[method.nearness(x, y)[0] for y in sets] for x in sets])
                if standpoints is not None:
                    mutual = _mixed(mutual, standpoints @ standpoints.T)
                scores = steering.combine(scores, mutual, good)[None]
            ranking = self.best(rows, nearness[0], scores[0], files, options, query)
            if exhausted or len(ranking) == options.top:
                return ranking
            count *= 8  # A threshold turned too many away.

    def measure(self, x: Sets, rows: Array, method: Method) -> Array:
        batches = (self.kept_sets(some, method.probes) for some in fitting.chunks(rows))
        return np.concatenate([method.nearness(x, ys) for ys in batches])

    def near(
        self, query: Query, count: int, allowed: Array | None, use_graph: bool | None = None
    ) -> Array:
        """The rows with the nearest vectors, where this snapshot is of the index's own probes."""
        vector = self._vector(query, query.sets(Probes.parse(self.settings.probes)))
        return self._candidates.nearest(vector, count, allowed, use_graph)

    def best(
        self,
        rows: Array,
        nearness: Array,
        scores: Array,
        among: range,
        options: Options,
        query: Query | None = None,
    ) -> Ranking:
        """The files of these rows that pass the options' filters, by falling score."""
        own_row, own_file = (query.row, query.file) if query else (None, None)
        files, places = self.paths.files_of(rows)
        passing = (files >= among.start) & (files < among.stop)
        passing &= nearness[places] >= (options.threshold or 0)
        if not options.include_self:
            passing &= files != own_file
        files, places = files[passing], places[passing]
        # Ties go by content hash, since the order of files and rows follows their names.
        ties = self.snapshot["keys"][rows[places]], files != own_file, rows[places] != own_row
        order = np.lexsort((*ties, -scores[places]))[: options.top]
        places = places[order]
        images = self.snapshot["ids"][rows[places]]
        return Ranking(self.paths, files[order], nearness[places], scores[places], images)

    def _standpoints(self, examples: list[Query], vectors: Array, options: Options) -> Array | None:
        """What each example's score mixes with nearness: its context, its vector, or nothing."""
        if options.context or (options.context is None and options.measure is None):
            pairs = zip(examples, vectors, strict=True)
            return np.array([self._context(example, vector, options) for example, vector in pairs])
        return vectors if options.measure is None else None

    def _scores(
        self, nearness: Array, standpoints: Array | None, rows: Array, options: Options
    ) -> Array:
        if standpoints is None:
            return nearness
        stored = self.snapshot["vectors" if options.context is False else "contexts"]
        cosines = [standpoints @ unit(stored[some]).T for some in fitting.chunks(rows)]
        return _mixed(nearness, np.hstack(cosines))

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


def _mixed(nearness: Array, cosines: Array) -> Array:
    """The score. Whatever context says, an equal image has the highest."""
    mixed = NEARNESS_SHARE * nearness + (1 - NEARNESS_SHARE) * cosines.clip(max=1)
    return np.where(nearness == 1, 1, mixed)
