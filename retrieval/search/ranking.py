"""The ranking: candidates, a set measure, context, geometry and words, and then the score."""

from collections.abc import Callable, Sequence

import numpy as np

from nearpix.index import neighbours
from nearpix.index.arrays import Array
from nearpix.retrieval.measures.comparison import Comparison
from nearpix.retrieval.search import results
from nearpix.retrieval.search.filters import Mask
from nearpix.retrieval.search.gallery import Example, Gallery, RowSource
from nearpix.retrieval.search.likeness import Likeness
from nearpix.retrieval.search.queries import Options
from nearpix.retrieval.search.results import Ranking
from nearpix.retrieval.search.words import Words

CANDIDATES = 200
# A named measure agrees less with the vectors that choose its candidates.
CANDIDATES_FOR_A_MEASURE = 2000
CANDIDATES_FOR_EACH_RESULT = 5
CANDIDATES_FOR_GEOMETRY = 50
# When a threshold has turned too many candidates away, this many times as many are tried.
_WIDENING = 8
# What geometry has verified scores above this, and all else below it.
VERIFIED_SCORE = 0.9
# The cosines of words span about a tenth of what the scores of images do.
WEIGHT_BESIDE_WORDS = 0.1

Verify = Callable[[Array, Array | None], tuple[Array, Array]]
"""From the rows nearest to the query and a mask of the allowed ones, to `verified.matches`."""


def rank(
    gallery: Gallery[RowSource],
    comparison: Comparison,
    options: Options,
    good: Sequence[Example],
    bad: Sequence[Example] = (),
    mask: Mask | None = None,
    words: Words | None = None,
    verify: Verify | None = None,
) -> Ranking:
    """The gallery's best files for some examples and words. The first `good` one is the query."""
    snapshot, (files, allowed) = gallery.snapshot, mask or Mask()
    likeness = Likeness(gallery, comparison, options, good, bad)
    if not len(snapshot) or (allowed is not None and not allowed.any()):
        return Ranking(snapshot, *np.empty((4, 0), int))
    verified, reached, strengths = np.empty(0, int), np.empty(0, int), np.empty(0)
    if verify is not None:
        verified, strengths = verify(likeness.nearest(CANDIDATES_FOR_GEOMETRY, allowed), allowed)
        reached = likeness.follow(verified, strengths, allowed)
    certain = np.array([*verified, *(one.row for one in good if one.row is not None)], int)
    certain = certain if allowed is None else certain[allowed[certain]]
    count = _candidate_count(options) if likeness.has_vectors else len(snapshot)
    while True:
        if words is None:
            rows = gallery.candidates.nearest(likeness.target, count, allowed, options.use_graph)
        else:
            alike = snapshot.vectors() @ likeness.target if good else 0
            rough = words.fit + WEIGHT_BESIDE_WORDS * alike
            rows = neighbours.highest(rough[None], count, allowed)[0]
        exhausted = len(rows) < count or count >= len(snapshot)
        # Asked for no index, `unique` would spend 15 ms on importing masked arrays.
        rows, _ = np.unique(np.concatenate([rows, certain, reached[:count]]), return_index=True)
        nearness, scores, doubted = likeness.of(rows)
        if verify is not None:
            strength = np.zeros(len(rows))
            strength[np.searchsorted(rows, verified)] = strengths
            scores = verified_first(scores, np.where(doubted, 0, strength))
        if words is not None:
            scores = words.fit[rows] + WEIGHT_BESIDE_WORDS * scores
            nearness = nearness if good else words.cosines[rows].clip(min=0)
        query = good[0] if good else None
        ranking = results.best(snapshot, rows, nearness, scores, files, options, query)
        if exhausted or len(ranking) == options.top:
            return ranking
        count *= _WIDENING


def verified_first(scores: Array, strengths: Array) -> Array:
    """Scores in two bands, by whether a row has a strength. An equal image still scores 1."""
    lifted = VERIFIED_SCORE + (1 - VERIFIED_SCORE) * strengths
    return np.where(scores == 1, 1, np.where(strengths > 0, lifted, VERIFIED_SCORE * scores))


def _candidate_count(options: Options) -> int:
    if options.exact:
        return np.iinfo(np.int32).max
    usual = CANDIDATES if options.measure is None else CANDIDATES_FOR_A_MEASURE
    count = options.candidates or max(usual, CANDIDATES_FOR_EACH_RESULT * options.top)
    return max(count, options.top + 1)
