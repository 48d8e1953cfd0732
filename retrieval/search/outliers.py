"""The images that are least like any other."""

import numpy as np

from nearpix.retrieval.comparison import Method
from nearpix.retrieval.search.ranking import Options, Ranking
from nearpix.retrieval.search.search import CANDIDATES, Search


def outliers(search: Search, method: Method, options: Options) -> Ranking:
    """Each one's nearness is that of its nearest other image. An exact copy is no other image."""
    files, allowed = search.filter(options.under)
    _, visible = search.filter(None)
    rows = np.arange(len(search.snapshot["ids"])) if allowed is None else np.flatnonzero(allowed)
    if len(rows):
        # The stored links say which images are worth measuring.
        present = True if visible is None else visible[search.snapshot["links"][rows]]
        loneliest = np.argsort(np.where(present, search.snapshot["cosines"][rows], -1).max(axis=1))
        rows = rows[loneliest[: max(CANDIDATES, 5 * options.top)]]
    nearness = np.zeros(len(rows))
    for place, row in enumerate(rows.tolist()):
        query = search.stored(row, None)
        others = np.setdiff1d(search.near(query, 32, visible), [row])
        if len(others):
            nearness[place] = search.measure(query.sets(method.probes), others, method).max()
    ranking = search.best(rows, nearness, -nearness, files, options)
    return Ranking(ranking.paths, ranking.files, ranking.nearness, ranking.nearness, ranking.images)
