"""Showing the copies of one picture as one result."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from nearpix.retrieval.matching import copies, views
from nearpix.retrieval.search.results import Ranking
from nearpix.retrieval.search.stored import StoredImages

# A result is tested against only this many earlier ones: those with the nearest vectors.
SUSPECTS = 2


def folded(images: StoredImages, rank: Callable[[int], Ranking], top: int) -> Ranking:
    """The best `top` pictures, from `rank(count)`. Each stands for its copies among the results."""
    count, verdicts = 2 * top, dict[tuple[int, int], bool]()
    while True:
        ranking = rank(count)
        rows, ids = images.snapshot.rows_of(ranking.images), ranking.images.tolist()
        if not len(rows):
            return ranking
        seen = views.stored(images.catalogue, ranking.images)
        vectors = images.snapshot.vectors(rows)
        shown: dict[int, list[Path]] = {}
        for place, result in enumerate(ranking):
            for other in sorted(shown, key=lambda other: -vectors[other] @ vectors[place])[
                :SUSPECTS
            ]:
                pair = ids[other], ids[place]
                if pair not in verdicts:
                    verdicts[pair] = (
                        pair[0] == pair[1]
                        or copies.likeness(seen[other], seen[place]) >= copies.THRESHOLD
                    )
                if verdicts[pair]:
                    shown[other].append(result.path)
                    break
            else:
                shown[place] = []
        if len(shown) >= top or len(ranking) < count:
            kept = np.array(list(shown)[:top])
            return replace(ranking.only(kept), copies=[tuple(shown[place]) for place in kept])
        count *= 2
