"""Where an object, a crop or a copy occurs in the archive: a cascade, cheap tests first.

1. Keypoints vote in the inverted file, and the whole-image vector adds its own nearest.
2. A candidate's keypoints must agree with the query's on one map.
3. The pixels must agree under that map too: all over the overlap, or between those keypoints.
"""

from dataclasses import dataclass

import numpy as np

from nearpix.index.arrays import Array
from nearpix.index.snapshot import Snapshot
from nearpix.retrieval.local import geometry, postings, views
from nearpix.retrieval.local.agreement import correlations, polished, share
from nearpix.retrieval.local.views import View
from nearpix.retrieval.queries import Query
from nearpix.retrieval.ranking import Options, Result
from nearpix.retrieval.search import Search

BY_VOTES = 20
BY_VECTOR = 6
MOST_OUTLINES = 4
PART_INLIERS = 12
CORRELATION = 0.6
# Above this, the two images agree wherever they overlap, and the outline is all of that.
WHOLE_OVERLAP = 0.4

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
    view = View.of(query.picture(views.QUERY_PIXELS))
    if not len(view.keypoints) or not len(search.paths):
        return []
    files, allowed = search.filter(options.under)
    ids = search.snapshot["ids"]
    voted = filed["ids"][postings.vote(filed, view.keypoints)[0]]
    rows = np.searchsorted(ids, voted[np.isin(voted, ids)])
    rows = rows if allowed is None else rows[allowed[rows]]
    batch = np.union1d(rows[:BY_VOTES], search.near(query, BY_VECTOR, allowed))
    found: dict[int, tuple[View, list[Sighting]]] = {}
    asked = BY_VOTES
    # Go on down the votes for as long as they keep being right.
    while len(batch):
        before = len(found)
        for row, image in zip(
            batch.tolist(), views.stored(search.catalogue, ids[batch]), strict=True
        ):
            if seen := [Sighting(1, image.frame)] if row == query.row else sightings(view, image):
                found[row] = image, seen
        if len(found) - before < BY_VOTES // 4 or asked > 2 * options.top:
            break
        batch, asked = np.setdiff1d(rows[asked : asked + BY_VOTES], list(found)), asked + BY_VOTES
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
        outline = shared if whole >= WHOLE_OVERLAP else core
        if len(outline) < 3 or any(geometry.iou(outline, other.outline) > 0.1 for other in seen):
            break
        # Of two true matches, the one that holds all of the query, and more exactly, is first.
        held = geometry.area(geometry.warp(np.linalg.inv(matrix), outline)) / geometry.area(
            query.frame
        )
        quality = (1 + whole + share(windows, 0.9) + min(held, 1)) / 4
        seen.append(Sighting(inliers / (inliers + 2) * quality, outline))
        left = left.take(~geometry.inside(left.places, outline))
    return sorted(seen, key=lambda one: -one.nearness)


def _overlaid(query: View, image: View, matrix: Array) -> tuple[Array, Array]:
    shared = geometry.overlap(matrix, query.frame, image.frame)
    return shared, correlations(query.grey, image.grey, matrix, shared)
