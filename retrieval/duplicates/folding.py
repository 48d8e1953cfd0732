"""Showing the copies of one picture as one result. Thumbnails tell them, so it needs no files."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from nearpix.index.arrays import Array, chunks
from nearpix.retrieval.matching import copies
from nearpix.retrieval.matching.copies import Look
from nearpix.retrieval.search.results import Ranking
from nearpix.retrieval.search.stored import StoredImages

# A result is tested against only this many earlier ones: those with the nearest vectors.
SUSPECTS = 2
_SPARE, _WIDENING, _READ_ROWS = 4, 8, 512


def folded(images: StoredImages, rank: Callable[[int], Ranking], top: int) -> Ranking:
    """The best `top` pictures, from `rank(count)`. Each stands for its copies among the results.

    It has the score of the best of them, and is the file that `duplicates` would keep.
    """
    count, folder = 2 * top + _SPARE, _Folder(images)
    while True:
        if not len(ranking := rank(count)):
            return ranking
        shown = folder.fold(ranking.images, top)
        # While the last result is in a fold, more of that fold may follow, and its keeper too.
        last = len(ranking) - 1
        is_cut_off = last in shown or any(last in others for others in shown.values())
        if not is_cut_off or len(ranking) < count:
            break
        count *= _WIDENING
    folds = [[best, *others] for best, others in shown.items()]
    if any(shown.values()):
        from nearpix.retrieval.duplicates.fold_keepers import keepers_first

        folds = keepers_first(images, ranking, folds)
    under = [tuple(map(images.paths.path, ranking.files[fold[1:]])) for fold in folds]
    kept = ranking.only(np.array([fold[0] for fold in folds]))
    return replace(kept, scores=ranking.scores[list(shown)], copies=under)


class _Folder:
    """Remembers its verdicts, as the same results come again in each longer ranking."""

    def __init__(self, images: StoredImages) -> None:
        self._images, self._verdicts = images, dict[tuple[int, int], bool]()

    def fold(self, ids: Array, top: int) -> dict[int, list[int]]:
        """The places of the first `top` pictures, each with the places of its copies."""
        snapshot, shown, kept = self._images.snapshot, dict[int, list[int]](), dict[int, Look]()
        rows = snapshot.rows_of(ids)
        vectors = snapshot.vectors(rows)
        # Two videos or documents that share a frame or a page may differ in all the rest.
        is_part = (snapshot.facts["page"][rows] > 0) | ~np.isnan(snapshot.facts["seconds"][rows])
        for places in chunks(np.arange(len(ids)), _READ_ROWS):
            looks = copies.stored(self._images.catalogue, ids[places])
            for place, look in zip(places.tolist(), looks, strict=True):
                earlier = np.array(list(shown), int)
                nearest = earlier[np.argsort(-vectors[earlier] @ vectors[place])[:SUSPECTS]]
                for other in nearest.tolist():
                    pair = int(ids[other]), int(ids[place])
                    if pair not in self._verdicts:
                        self._verdicts[pair] = pair[0] == pair[1] or (
                            not (is_part[other] or is_part[place]) and _alike(kept[other], look)
                        )
                    if self._verdicts[pair]:
                        shown[other].append(place)
                        break
                else:
                    if len(shown) == top and place >= 2 * top:
                        return shown
                    if len(shown) < top:
                        shown[place], kept[place] = [], look
        return shown


def _alike(a: Look, b: Look) -> bool:
    return copies.plainly_alike(a, b) or copies.likeness(a, b) >= copies.THRESHOLD
