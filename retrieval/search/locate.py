"""Where an object, a crop or a copy occurs in the archive: a cascade, cheap tests first.

1. Keypoints vote in the inverted file, and the whole-image vector adds its own nearest.
2. A candidate's keypoints must agree with the query's on one map.
3. The pixels must agree under that map too: all over the overlap, or between those keypoints,
   and in more than a silhouette.

If that finds nothing, the query may show its object at a slant, and is tried squeezed four ways.
"""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from nearpix.index.arrays import Array
from nearpix.index.snapshot import Snapshot
from nearpix.retrieval.matching import geometry, inverted_file, views
from nearpix.retrieval.matching.agreement import correlations, polished, share
from nearpix.retrieval.matching.views import View
from nearpix.retrieval.search.queries import Query
from nearpix.retrieval.search.ranking import Options, Result
from nearpix.retrieval.search.search import Search

BY_VOTES = 20
BY_VECTOR = 6
SLANTS = np.arange(4) * np.pi / 4
BY_SLANTED_VOTES = 8
MOST_OUTLINES = 4
PART_INLIERS = 12
CORRELATION = 0.6
# Above this, the two images agree wherever they overlap, and the outline is all of that.
WHOLE_OVERLAP = 0.4
# Two different things of like shape, on plain grounds, agree closely in less than this.
CLOSE_SHARE = 0.35

Outline = list[tuple[float, float]]


@dataclass(frozen=True)
class Located(Result):
    """Each outline is the corners of a shared part, in the pixels of the upright result."""

    outlines: list[Outline]
    width: int
    height: int


@dataclass(frozen=True)
class Sighting:
    nearness: float
    outline: Array


def locate(search: Search, filed: Snapshot, query: Query, options: Options) -> list[Located]:
    """`filed` is the snapshot with the inverted file."""
    if not len(search.paths):
        return []
    picture, (files, allowed) = query.picture(views.QUERY_PIXELS), search.filter(options.under)
    cascade = _Cascade(search, filed, allowed, query.row)
    with ThreadPoolExecutor(1) as helper:  # The model takes as long as the keypoints do.
        by_vector = helper.submit(search.near, query, BY_VECTOR, allowed)
        if not len((view := View.of(picture)).keypoints):
            return []
        cascade.follow_votes(view, BY_VOTES, options.top)
        cascade.test(view, by_vector.result())
    found = cascade.found
    for angle in SLANTS:
        if not found.keys() - {query.row}:
            cascade.follow_votes(view.squeezed(angle), BY_SLANTED_VOTES, options.top)
    nearness = np.array([seen[0].nearness for _, seen in found.values()])
    ranking = search.best(np.array(list(found), int), nearness, nearness, files, options, query)
    results = []
    for file, result in zip(ranking.files, ranking, strict=True):
        image, seen = found[int(search.paths.rows[file])]
        outlines = [geometry.in_pixels(one.outline, image.width, image.height) for one in seen]
        results.append(
            Located(**vars(result), outlines=outlines, width=image.width, height=image.height)
        )
    return results


class _Cascade:
    """Tests candidates, and keeps in `found` each row that passes, with its view and sightings."""

    def __init__(
        self, search: Search, filed: Snapshot, allowed: Array | None, own_row: int | None
    ) -> None:
        self._search, self._filed, self._allowed, self._own_row = search, filed, allowed, own_row
        self._tested: set[tuple[View, int]] = set()
        self.found: dict[int, tuple[View, list[Sighting]]] = {}

    def follow_votes(self, view: View, batch: int, top: int) -> None:
        """Go down the votes for as long as they keep being right."""
        ids = self._search.snapshot["ids"]
        voted = self._filed["ids"][inverted_file.vote(self._filed, view.keypoints)[0]]
        rows = np.searchsorted(ids, voted[np.isin(voted, ids)])
        rows = rows if self._allowed is None else rows[self._allowed[rows]]
        for start in range(0, 2 * top + 1, batch):
            if self.test(view, rows[start : start + batch]) < batch / 4:
                break

    def test(self, view: View, rows: Array) -> int:
        """Returns how many were newly found."""
        before, search = len(self.found), self._search
        new = [r for r in rows.tolist() if r not in self.found and (view, r) not in self._tested]
        images = views.stored(search.catalogue, search.snapshot["ids"][new])
        for row, image in zip(new, images, strict=True):
            self._tested.add((view, row))
            own = row == self._own_row
            if seen := [Sighting(1, image.frame)] if own else sightings(view, image):
                self.found[row] = image, seen
        return len(self.found) - before


def sightings(query: View, image: View) -> list[Sighting]:
    """Each place where `image` shows the query or a part of it, the surest first."""
    seen: list[Sighting] = []
    left = image.keypoints
    while len(seen) < MOST_OUTLINES and (fit := geometry.align(query.keypoints, left)):
        inliers, core = fit.evidence, geometry.hull(left.places[fit.theirs])
        matrix, (shared, windows) = fit.matrix, _overlaid(query, image, fit.matrix)
        if inliers >= PART_INLIERS and 0.2 < share(windows, CORRELATION) < 0.98:
            other = polished(query.grey, image.grey, matrix, shared)
            if share((tried := _overlaid(query, image, other))[1], 0.8) > share(windows, 0.8):
                matrix, (shared, windows) = other, tried
        whole = share(windows, CORRELATION)
        # Few keypoints need much from the pixels, and many need little.
        needed = max(0.85 - 0.05 * (inliers - geometry.LEAST_INLIERS), WHOLE_OVERLAP)
        if whole < needed and (
            inliers < PART_INLIERS
            or share(correlations(query.grey, image.grey, fit.matrix, core), CORRELATION) < 0.5
        ):
            break
        if share(windows, 0.9) < CLOSE_SHARE and not _agree_inside(query, image, matrix, core):
            break
        outline = shared if whole >= WHOLE_OVERLAP else core
        if len(outline) < 3 or any(geometry.iou(outline, other.outline) > 0.1 for other in seen):
            break
        # Of two true matches, the one that shares more of both images, and more exactly, is first.
        held = geometry.area(geometry.warp(np.linalg.inv(matrix), outline)) / geometry.area(
            query.frame
        )
        shown = geometry.area(outline) / geometry.area(image.frame)
        quality = (whole + share(windows, 0.9) + 2 * min(held, 1) ** 0.5 + min(shown, 1)) / 5
        seen.append(Sighting(inliers / (inliers + 2) * quality, outline))
        left = left.take(~geometry.inside(left.places, outline))
    return sorted(seen, key=lambda one: -one.nearness)


def _agree_inside(query: View, image: View, matrix: Array, core: Array) -> bool:
    windows = correlations(query.grey, image.grey, matrix, core, inner=True)
    return len(windows) >= 200 and share(windows, 0.7) >= 0.7


def _overlaid(query: View, image: View, matrix: Array) -> tuple[Array, Array]:
    shared = geometry.overlap(matrix, query.frame, image.frame)
    return shared, correlations(query.grey, image.grey, matrix, shared)
