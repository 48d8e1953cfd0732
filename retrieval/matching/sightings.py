"""Where one image shows another, or a part of it.

Their keypoints must agree on one homography. If that is not enough to verify them, the pixels
must agree under it too: all over the overlap, and in more than a silhouette.
"""

from dataclasses import dataclass

import numpy as np

from nearpix.index.arrays import Array
from nearpix.retrieval.matching import geometry, verification
from nearpix.retrieval.matching.agreement import correlations, polished, share
from nearpix.retrieval.matching.verification import Match
from nearpix.retrieval.matching.views import View

MOST_OUTLINES = 4
LEAST_INLIERS_TO_POLISH = 12
CORRELATION = 0.6
# Above this, the two images agree wherever they overlap, and the outline is all of that.
WHOLE_OVERLAP = 0.4
# The share of the overlap that must agree with the fewest inliers, and less for each one more.
_NEEDED, _NEEDED_PER_INLIER, _LEAST_NEEDED = 0.85, 0.05, 0.6
_NEEDED_OF_A_FRAME = 0.95
SURE_EVIDENCE = 2 * verification.LEAST_EVIDENCE
_NEEDED_BETWEEN_INLIERS = 0.5
_MOST_BACKDROP = 0.33
_LEAST_INNER_WINDOWS, _LEAST_EVIDENCE_UNSEEN = 200, 7.5
# Two different things of like shape, on plain grounds, agree closely in less than this.
CLOSE_SHARE = 0.5


@dataclass(frozen=True)
class Sighting:
    """`strength` is from 0 to 1. `outline` is in the image that was searched."""

    strength: float
    outline: Array


def sightings(query: View, image: View) -> list[Sighting]:
    """Each place where `image` shows the query or a part of it, the surest first."""
    seen: list[Sighting] = []
    left = image.keypoints
    while len(seen) < MOST_OUTLINES and (match := verification.match(query.keypoints, left)):
        fit = match.fit
        inliers, core = fit.evidence, match.outline
        matrix, (shared, windows) = fit.matrix, _overlaid(query, image, fit.matrix)
        if inliers >= LEAST_INLIERS_TO_POLISH and 0.2 < share(windows, CORRELATION) < 0.98:
            other = polished(query.grey, image.grey, matrix, shared)
            if share((tried := _overlaid(query, image, other))[1], 0.8) > share(windows, 0.8):
                matrix, (shared, windows) = other, tried
        whole = share(windows, CORRELATION)
        if not (
            _keypoints_suffice(query, image, match)
            or _pixels_agree(query, image, match, windows, core)
        ):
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
    return sorted(seen, key=lambda one: -one.strength)


def _keypoints_suffice(query: View, image: View, match: Match) -> bool:
    """A query has many keypoints and many tries here, so the pixels may veto a marginal match.

    They may also veto a drawn one, as between screenshots whose frames took all the keypoints.
    """
    if not match.verified:
        return False
    if match.evidence >= SURE_EVIDENCE and not match.drawn:
        return True
    if not match.drawn and verification.backdrop_share(match.query, match.image) > _MOST_BACKDROP:
        return False
    between = correlations(query.grey, image.grey, match.fit.matrix, match.outline, inner=True)
    if len(between) < _LEAST_INNER_WINDOWS:  # The thumbnail shows too little of it to judge.
        return match.evidence >= _LEAST_EVIDENCE_UNSEEN
    return share(between, CORRELATION) >= _NEEDED_BETWEEN_INLIERS


def _pixels_agree(query: View, image: View, match: Match, windows: Array, core: Array) -> bool:
    """Few keypoints need much from the pixels, and so does what may be only a shared frame."""
    spare = match.fit.evidence - geometry.LEAST_INLIERS
    needed = max(_NEEDED - _NEEDED_PER_INLIER * spare, _LEAST_NEEDED)
    if match.drawn:
        needed = _NEEDED_OF_A_FRAME if match.only_frame else _NEEDED
    if share(windows, CORRELATION) < needed:
        return False
    if share(windows, 0.9) >= CLOSE_SHARE:
        return True
    inner = correlations(query.grey, image.grey, match.fit.matrix, core, inner=True)
    return len(inner) >= _LEAST_INNER_WINDOWS and share(inner, 0.7) >= 0.7


def _overlaid(query: View, image: View, matrix: Array) -> tuple[Array, Array]:
    shared = geometry.overlap(matrix, query.frame, image.frame)
    return shared, correlations(query.grey, image.grey, matrix, shared)
