"""Whether keypoints alone show that two images hold the same object or place.

Many inliers of one homography are not enough. Two things of one kind share their silhouette, and
two screenshots share their app's frame, so those inliers count for little or nothing.
"""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from nearpix.index.arrays import Array
from nearpix.retrieval.descriptors.mops import Keypoints
from nearpix.retrieval.matching import geometry
from nearpix.retrieval.matching.geometry import Alignment

LEAST_EVIDENCE = 6.5
# An inlier counts for nothing at the first cosine, and for 1 at the second.
_WORTHLESS_COSINE, _GOOD_COSINE, _MOST_WORTH = 0.7, 0.9, 1.3
# With this share of its keypoints on a backdrop, an image is a cut-out: its outline says nothing.
_CUT_OUT_SHARE = 0.5
_LEAST_USUAL_SIZE = 0.026
# But between these median cosines, an outline goes from a like one to the very same one,
# if it has this many distinct inliers. Any two plain corners are as alike as that.
_LIKE_OUTLINE, _SAME_OUTLINE, _LEAST_IN_OUTLINE = 0.91, 0.95, 20

# Pixels that a program drew twice are related by a shift and a scale alone, to within this share
# of a keypoint's size. No two photos are.
_DRAWN_ERROR = 0.08
_CELLS_PER_SIDE, _LEAST_IN_CELL = 6, 2
_FEW_DIFFERING_PER_AGREEING, _WIDELY_DIFFERING_PER_AGREEING = 0.2, 0.55
_BLOCK, _HOLE_CELLS = (2, 3), 3  # A block with no inlier is a hole if so many of its cells differ.
_CENTRE_SIGMA = 0.25  # As a share of an image's width and height.
_HALF_STRENGTH = 12  # The central evidence that gives a strength of one half.
# This share of the strength is for showing just what the query does, as a copy and no crop does.
_FRAMING_SHARE, _FRAMING_POWER = 0.2, 4


@dataclass(frozen=True)
class Match:
    """The best alignment of two images' keypoints, and what it is worth."""

    query: Keypoints
    image: Keypoints
    fit: Alignment
    worths: Array
    """What each inlier adds to the evidence."""
    drawn: bool
    """Whether a shift and a scale alone relate the inliers, as when a program drew both."""
    only_frame: bool
    """Whether the two share a drawn frame, a logo or a caption, and differ in the rest."""

    @property
    def evidence(self) -> float:
        return 0.0 if self.only_frame else float(self.worths.sum())

    @property
    def verified(self) -> bool:
        return self.evidence >= LEAST_EVIDENCE

    @property
    def outline(self) -> Array:
        """The convex hull of the inliers, in the image."""
        return geometry.hull(self.image.places[self.fit.theirs])

    @property
    def spread(self) -> float:
        """The outline's area, with the image's diagonal as the unit."""
        return geometry.area(self.outline)

    @property
    def strength(self) -> float:
        """From 0 to 1. An image's subject is near its centre, so a shared background is weaker."""
        ours = _centrality(self.query.places)[self.fit.ours]
        theirs = _centrality(self.image.places)[self.fit.theirs]
        central = float(self.worths @ (ours * np.sqrt(theirs)))
        extents = geometry.hull(self.query.places), geometry.hull(self.image.places)
        shared = geometry.area(geometry.overlap(self.fit.matrix, *extents))
        larger = max(map(geometry.area, (geometry.warp(self.fit.matrix, extents[0]), extents[1])))
        framing = min(shared / max(larger, 1e-9), 1) ** _FRAMING_POWER
        return central / (central + _HALF_STRENGTH) * (1 - _FRAMING_SHARE * (1 - framing))


def match(query: Keypoints, image: Keypoints) -> Match | None:
    """None if no homography fits at all."""
    if (fit := geometry.align(query, image)) is None:
        return None
    likeness = (fit.cosines - _WORTHLESS_COSINE) / (_GOOD_COSINE - _WORTHLESS_COSINE)
    worths = fit.weights * likeness.clip(0, _MOST_WORTH) * _silhouette_discounts(query, image, fit)
    drawn = _is_drawn(query, image, fit)
    return Match(query, image, fit, worths, drawn, drawn and _differ_elsewhere(query, image, fit))


def backdrop_share(query: Keypoints, image: Keypoints) -> float:
    """The share of keypoints on a backdrop, among those that are as large as any image stores."""
    marks = (one.on_backdrop[np.abs(one.frames) > _LEAST_USUAL_SIZE] for one in (query, image))
    return sum(np.count_nonzero(one) / max(len(one), 1) for one in marks) / 2


def _silhouette_discounts(query: Keypoints, image: Keypoints, fit: Alignment) -> Array:
    """For each inlier, 1 or less. A skyline keeps most of its worth, and a cut-out's edge none."""
    share = backdrop_share(query, image)
    on_outline = query.on_backdrop[fit.ours] | image.on_backdrop[fit.theirs]
    discounts = np.where(on_outline, max(0, 1 - share / _CUT_OUT_SHARE), 1) * (1 - share / 2)
    median = np.sort(fit.cosines)[len(fit.cosines) // 2]
    sameness = (median - _LIKE_OUTLINE) / (_SAME_OUTLINE - _LIKE_OUTLINE)
    return np.asarray(np.maximum(discounts, min(sameness, 1) * (fit.evidence >= _LEAST_IN_OUTLINE)))


def _is_drawn(query: Keypoints, image: Keypoints, fit: Alignment) -> bool:
    """Whether a shift and a scale, with no turn or slant, bring the inliers together."""
    ours, theirs = query.places[fit.ours], image.places[fit.theirs]
    ours, theirs = ours - ours.mean(), theirs - theirs.mean()
    scale = np.vdot(ours, theirs).real / (np.vdot(ours, ours).real + 1e-12)
    errors = np.abs((scale * ours - theirs) / image.frames[fit.theirs])
    return bool(2 * np.count_nonzero(errors < _DRAWN_ERROR) > len(errors))


def _differ_elsewhere(query: Keypoints, image: Keypoints, fit: Alignment) -> bool:
    """Whether a part of their overlap has keypoints in both images, and yet no inlier."""
    ours, theirs = (
        geometry.pairs(p) for p in (geometry.warp(fit.matrix, query.places), image.places)
    )
    low = np.maximum(ours.min(axis=0), theirs.min(axis=0))
    span = np.minimum(ours.max(axis=0), theirs.max(axis=0)) - low

    def counts(points: Array) -> Array:
        cells = np.floor((points - low) / np.maximum(span, 1e-6) * _CELLS_PER_SIDE).astype(int)
        cells = cells[((cells >= 0) & (cells < _CELLS_PER_SIDE)).all(axis=1)]
        flat = np.bincount(cells @ [_CELLS_PER_SIDE, 1], minlength=_CELLS_PER_SIDE**2)
        return flat.reshape(_CELLS_PER_SIDE, _CELLS_PER_SIDE)

    agreeing = counts(theirs[fit.theirs]) > 0
    differing = ~agreeing & (np.minimum(counts(ours), counts(theirs)) >= _LEAST_IN_CELL)
    inner = np.s_[1:-1, 1:-1]  # One picture may lie in two different frames.
    if differing[inner].sum() < _FEW_DIFFERING_PER_AGREEING * agreeing[inner].sum():
        return False
    # Cells that lack an inlier by chance are scattered. Other content makes a block of them.
    blocks = (
        sliding_window_view(differing.astype(int) - _HOLE_CELLS * agreeing, shape).sum(axis=(2, 3))
        for shape in (_BLOCK, _BLOCK[::-1])
    )
    widely = differing.sum() > _WIDELY_DIFFERING_PER_AGREEING * agreeing.sum()
    return bool(widely) or any(block.max() >= _HOLE_CELLS for block in blocks)


def _centrality(places: Array) -> Array:
    """For each of an image's keypoints, 1 in the middle of them all, and near 0 at their edge."""
    x, y = ((one - one.min()) / max(np.ptp(one), 1e-6) - 0.5 for one in (places.real, places.imag))
    return np.asarray(np.exp(-(x**2 + y**2) / (2 * _CENTRE_SIGMA**2)))
