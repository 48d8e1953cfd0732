"""How like some good examples each image is, and how unlike some bad ones.

Against one example, the score mixes a set measure's nearness with the cosine of two contexts.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from nearpix.index.arrays import Array, chunks
from nearpix.index.errors import UsageError
from nearpix.retrieval.measures.comparison import Comparison
from nearpix.retrieval.measures.sets import Sets
from nearpix.retrieval.search import context, diffusion, linking, projection, steering
from nearpix.retrieval.search.context import Links
from nearpix.retrieval.search.gallery import Example, Gallery, RowSource
from nearpix.retrieval.search.queries import Options
from nearpix.retrieval.vectors import unit

# Above this cosine between vectors, a verified image is a copy, and not another view.
COPY_COSINE = 0.9
# Beside the verified rows, diffusion starts from those nearest to their mean, with less weight.
SEEDS_BY_VECTOR, SEED_WEIGHT = 5, 0.3
SPREAD_SHARE = 0.95


class Likeness:
    """The first `good` example is the query. There may be none, if words say what is wanted."""

    def __init__(
        self,
        gallery: Gallery[RowSource],
        comparison: Comparison,
        options: Options,
        good: Sequence[Example],
        bad: Sequence[Example],
    ) -> None:
        self._gallery, self._comparison = gallery, comparison
        self._examples, self._good = [*good, *bad], len(good)
        self.has_vectors = comparison.probes.space is not None
        if options.context and not self.has_vectors:
            raise UsageError(
                "context needs --probes learned, classic or shape; leave out --context"
            )
        self._in_context = options.measure is None if options.context is None else options.context
        self._nearness_alone = not self.has_vectors or bool(options.measure and not options.context)
        self._use_graph = False if options.exact else options.use_graph
        self._spread: tuple[Array, Array] | None = None

    @property
    def target(self) -> Array:
        """The vector whose nearest rows are the candidates."""
        if not (self.has_vectors and self._good):
            return np.zeros(projection.DIMENSIONS, np.float32)
        return unit((self._vectors + self._positions)[: self._good].sum(axis=0))

    def nearest(self, count: int, allowed: Array | None) -> Array:
        """The allowed rows among those whose vectors are nearest to the query's, best first."""
        snapshot, vector = self._gallery.snapshot, self._vectors[0]
        rows = self._gallery.candidates.nearest(vector, count, None, self._use_graph)
        rows = rows if allowed is None else rows[allowed[rows]]
        return np.asarray(rows[np.lexsort((snapshot.keys[rows], -snapshot.vectors(rows) @ vector))])

    def follow(self, verified: Array, strengths: Array, allowed: Array | None) -> Array:
        """Let other views of the query's object give its context. Returns the rows they reach.

        A mere copy says nothing new, and leaves the query with the context of its like subjects.
        """
        snapshot = self._gallery.snapshot
        views = snapshot.vectors(verified)
        alone = self._in_context and self.has_vectors and len(self._examples) == 1
        if not (alone and (views @ self._vectors[0] < COPY_COSINE).any()):
            return verified[:0]
        expanded = unit(self._vectors[0] + strengths @ views)
        near = self._gallery.candidates.nearest(expanded, SEEDS_BY_VECTOR, None, self._use_graph)
        amounts = SEED_WEIGHT * (snapshot.vectors(near) @ expanded).clip(min=0) ** 3
        seeds = np.append(verified, near), np.append(strengths, amounts)
        self._spread, self._positions = diffusion.spread(snapshot.links, *seeds), expanded[None]
        rows, reach = self._spread
        rows = rows[np.argsort(-reach)]
        return rows if allowed is None else rows[allowed[rows]]

    def of(self, rows: Array) -> tuple[Array, Array, Array]:
        """Each row's nearness to the query, its score, and whether a bad example is nearer."""
        if not self._examples:
            return np.zeros(len(rows)), np.zeros(len(rows)), np.zeros(len(rows), bool)
        gallery, comparison, good = self._gallery, self._comparison, self._good
        nearness = np.array([gallery.nearness(x, rows, comparison) for x in self._sets])
        nearness[rows == np.array([[example.row] for example in self._examples])] = 1
        scores = nearness
        if not self._nearness_alone:
            scores = self._score(nearness, self._cosines(rows))
        doubted = (nearness[good:] > nearness[0]).any(axis=0)
        return nearness[0], self._steered(scores), doubted

    def _cosines(self, rows: Array) -> Array:
        """Of each example's position with each row's, or after `follow`, how much reached it."""
        snapshot = self._gallery.snapshot
        stored = snapshot.contexts if self._in_context and not self._spread else snapshot.vectors
        cosines = np.hstack([self._positions @ unit(stored(some)).T for some in chunks(rows)])
        if not self._spread:
            return cosines
        reached, reach = self._spread
        places = np.searchsorted(reached, rows).clip(max=len(reached) - 1)
        reach = np.where(reached[places] == rows, reach[places], 0)
        return np.asarray(SPREAD_SHARE * reach + (1 - SPREAD_SHARE) * cosines)

    def _score(self, nearness: Array, cosines: Array) -> Array:
        """An equal image scores 1, whatever its context."""
        share = self._gallery.space.nearness_share
        return np.where(nearness == 1, 1, share * nearness + (1 - share) * cosines.clip(max=1))

    def _steered(self, scores: Array) -> Array:
        if not self._good:
            return np.asarray(-scores.max(axis=0).clip(min=0))
        if len(scores) == 1:
            return np.asarray(scores[0])
        sets = self._sets
        mutual = np.array([[self._comparison.nearness(x, y)[0] for y in sets] for x in sets])
        if not self._nearness_alone:
            mutual = self._score(mutual, self._positions @ self._positions.T)
        return steering.combine(scores, mutual, self._good)

    @cached_property
    def _sets(self) -> list[Sets]:
        return [example.sets(self._comparison.probes) for example in self._examples]

    @cached_property
    def _vectors(self) -> Array:
        return np.array([self._gallery.vector(example) for example in self._examples])

    @cached_property
    def _positions(self) -> Array:
        """Where each example lies in the archive: its context, or without context, its vector."""
        if not self._in_context:
            return self._vectors
        pairs = zip(self._examples, self._vectors, strict=True)
        return np.array([self._context(example, vector) for example, vector in pairs])

    def _context(self, example: Example, vector: Array) -> Array:
        gallery, snapshot, rule = self._gallery, self._gallery.snapshot, self._gallery.space.linking
        if example.row is not None:
            return unit(snapshot.contexts(np.array([example.row]))[0])
        rows = gallery.candidates.nearest(vector, linking.candidates(rule), None, self._use_graph)
        cosines = snapshot.vectors(rows) @ vector
        if rule.sets and example.vector is None:
            cosines = linking.by_sets(rule.sets, example.read, partial(gallery.source.read, rows))
        links = Links.best_of(rows[None], cosines[None], rule)
        theirs = snapshot.contexts(links.rows[0])
        return unit(context.of_newcomer(vector, links, replace(snapshot.links, rule=rule), theirs))
