"""Query expansion (Chum et al. 2007): a query's matches lend it their keypoints."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from nearpix.retrieval.descriptors.mops import Keypoints
from nearpix.retrieval.matching import geometry
from nearpix.retrieval.matching.verification import Match

MOST_LENDERS = 10
MOST_LENT = 1200  # At one time. More cost time, and make chance matches likelier.
# A keypoint is lent if an inlier lies within this many of that inlier's half widths. What lies
# farther off may be a background that the query does not show.
REACH = 1.5
# A match with this share of its keypoints among the inliers is a copy, which has nothing to add.
_COPY_SHARE = 0.5


def expanded(query: Keypoints, matches: Sequence[Match]) -> Keypoints | None:
    """`query` with the keypoints of its first `matches`, or None if they have none to lend.

    They all lie in the query's own plane.
    """
    lenders = [one for one in matches if len(one.fit.theirs) < _COPY_SHARE * len(one.image)]
    if not lenders:
        return None
    lent = Keypoints.joined(map(_lent, lenders[:MOST_LENDERS]))
    return Keypoints.joined([query, lent.take(np.s_[:: len(lent) // MOST_LENT + 1])])


def _lent(match: Match) -> Keypoints:
    image, inliers = match.image, match.image.take(match.fit.theirs)
    distances = np.abs(image.places[:, None] - inliers.places)
    near = image.take((distances < REACH * np.abs(inliers.frames)).any(axis=1))
    back = np.linalg.inv(match.fit.matrix)
    places = geometry.warp(back, near.places)
    frames = geometry.warp(back, near.places + near.frames) - places
    return replace(near, places=places, frames=frames)
