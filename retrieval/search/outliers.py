"""The images that are least like any other."""

from dataclasses import replace

import numpy as np

from nearpix.retrieval.measures.comparison import Comparison
from nearpix.retrieval.search import filters, results
from nearpix.retrieval.search.queries import Options
from nearpix.retrieval.search.ranking import CANDIDATES, CANDIDATES_FOR_EACH_RESULT
from nearpix.retrieval.search.results import Ranking
from nearpix.retrieval.search.stored import IndexGallery

NEIGHBOURS_MEASURED = 32


def outliers(gallery: IndexGallery, comparison: Comparison, options: Options) -> Ranking:
    """Each one's nearness is that of its nearest other image. An exact copy is no other image."""
    snapshot, (files, allowed) = gallery.snapshot, filters.mask(gallery.source, options)
    rows = np.arange(len(snapshot)) if allowed is None else np.flatnonzero(allowed)
    # The stored links say which images are worth measuring.
    loneliest = np.argsort(snapshot.links.cosines[rows, 0])
    rows = rows[loneliest[: max(CANDIDATES, CANDIDATES_FOR_EACH_RESULT * options.top)]]
    nearness = np.zeros(len(rows))
    for place, row in enumerate(rows.tolist()):
        image = gallery.source.example(row)
        others = np.setdiff1d(gallery.nearest(image, NEIGHBOURS_MEASURED, None), [row])
        if len(others):
            nearness[place] = gallery.nearness(
                image.sets(comparison.probes), others, comparison
            ).max()
    ranking = results.best(snapshot, rows, nearness, -nearness, files, options)
    return replace(ranking, scores=ranking.nearness)
