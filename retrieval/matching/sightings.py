"""Geometric verification: where one image shows another, or a part of it.

Their keypoints must agree on one homography. The pixels must agree under it too: all over the
overlap, or between those keypoints, and in more than a silhouette.
"""

from dataclasses import dataclass

import numpy as np

from nearpix.index.arrays import Array
from nearpix.retrieval.matching import geometry
from nearpix.retrieval.matching.agreement import correlations, polished, share
from nearpix.retrieval.matching.views import View

MOST_OUTLINES = 4
PART_INLIERS = 12
CORRELATION = 0.6
# Above this, the two images agree wherever they overlap, and the outline is all of that.
WHOLE_OVERLAP = 0.4
# Two different things of like shape, on plain grounds, agree closely in less than this.
CLOSE_SHARE = 0.35


@dataclass(frozen=True)
class Sighting:
    nearness: float
    outline: Array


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
