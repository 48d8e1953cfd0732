"""The ranking: candidates, then a set measure, then context, then the score."""

from collections.abc import Sequence

import numpy as np

from nearpix.index.arrays import Array, chunks
from nearpix.index.errors import UsageError
from nearpix.retrieval.measures.comparison import Comparison
from nearpix.retrieval.search import context, results, steering
from nearpix.retrieval.search.context import Links
from nearpix.retrieval.search.filters import Mask
from nearpix.retrieval.search.gallery import Example, Gallery, RowSource
from nearpix.retrieval.search.queries import Options
from nearpix.retrieval.search.results import Ranking
from nearpix.retrieval.vectors import unit

CANDIDATES = 200
# A named measure agrees less with the vectors that choose its candidates.
CANDIDATES_FOR_A_MEASURE = 2000
CANDIDATES_FOR_EACH_RESULT = 5
# When a threshold has turned too many candidates away, this many times as many are tried.
_WIDENING = 8
NEARNESS_SHARE = 1 / 4


def rank(
    gallery: Gallery[RowSource],
    comparison: Comparison,
    options: Options,
    good: Sequence[Example],
    bad: Sequence[Example] = (),
    mask: Mask | None = None,
) -> Ranking:
    """The gallery's best files for some examples. The first `good` one is the query."""
    snapshot, (files, allowed) = gallery.snapshot, mask or Mask()
    has_vectors = comparison.probes.space is not None
    if options.context and not has_vectors:
        raise UsageError("context needs --probes learned or classic; leave out --context")
    if not len(snapshot) or (allowed is not None and not allowed.any()):
        return Ranking(snapshot.paths, *np.empty((4, 0), int))
    examples = [*good, *bad]
    sets = [example.sets(comparison.probes) for example in examples]
    target, positions, count = np.empty(0), None, len(snapshot)
    if has_vectors:
        vectors = np.array([gallery.vector(example) for example in examples])
        positions = _positions(gallery, examples, vectors, options)
        target = unit((vectors + (0 if positions is None else positions))[: len(good)].sum(axis=0))
        count = count if options.exact else _candidate_count(options)
    own = np.array([example.row for example in good if example.row is not None], int)
    own = own if allowed is None else own[allowed[own]]
    while True:
        rows = gallery.candidates.nearest(target, count, allowed, options.use_graph)
        exhausted = len(rows) < count or count >= len(snapshot)
        rows = np.append(rows, own[~np.isin(own, rows)])
        nearness = np.array([gallery.nearness(x, rows, comparison) for x in sets])
        nearness[rows == np.array([[example.row] for example in examples])] = 1
        scores = nearness
        if positions is not None:
            stored = snapshot.vectors if options.context is False else snapshot.contexts
            cosines = [positions @ unit(stored(some)).T for some in chunks(rows)]
            scores = score(nearness, np.hstack(cosines))
        if len(examples) > 1:
            mutual = np.array([[comparison.nearness(x, y)[0] for y in sets] for x in sets])
            mutual = mutual if positions is None else score(mutual, positions @ positions.T)
            scores = steering.combine(scores, mutual, len(good))[None]
        ranking = results.best(snapshot, rows, nearness[0], scores[0], files, options, good[0])
        if exhausted or len(ranking) == options.top:
            return ranking
        count *= _WIDENING


def score(nearness: Array, cosines: Array) -> Array:
    """Nearness mixed with the cosine of two contexts. An equal image scores 1 whatever that is."""
    mixed = NEARNESS_SHARE * nearness + (1 - NEARNESS_SHARE) * cosines.clip(max=1)
    return np.where(nearness == 1, 1, mixed)


def _candidate_count(options: Options) -> int:
    usual = CANDIDATES if options.measure is None else CANDIDATES_FOR_A_MEASURE
    count = options.candidates or max(usual, CANDIDATES_FOR_EACH_RESULT * options.top)
    return max(count, options.top + 1)


def _positions(
    gallery: Gallery[RowSource], examples: list[Example], vectors: Array, options: Options
) -> Array | None:
    """Where each example lies in the archive: its context, or without context, its vector.

    None where the score is the nearness alone, as it is by default for a named measure.
    """
    if options.context or (options.context is None and options.measure is None):
        use_graph = False if options.exact else options.use_graph
        pairs = zip(examples, vectors, strict=True)
        return np.array([_context(gallery, one.row, vector, use_graph) for one, vector in pairs])
    return vectors if options.measure is None else None


def _context(
    gallery: Gallery[RowSource], row: int | None, vector: Array, use_graph: bool | None
) -> Array:
    snapshot = gallery.snapshot
    if row is not None:
        return unit(snapshot.contexts(np.array([row]))[0])
    rows = gallery.candidates.nearest(vector, context.NEIGHBOURS, None, use_graph)
    links = Links.best_of(rows[None], (snapshot.vectors(rows) @ vector)[None])
    theirs = snapshot.contexts(links.rows[0])
    return unit(context.of_newcomer(vector, links, snapshot.links, theirs))
