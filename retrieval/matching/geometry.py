"""Whether two images' keypoints agree on one map between them, and what the two then share.

Points are complex numbers, in units of their own image's diagonal.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from nearpix.index.arrays import Array
from nearpix.retrieval.descriptors.mops import Keypoints

LEAST_COSINE = 0.65
LEAST_INLIERS = 4
_MOST_PAIRS = 150
_FOR_AFFINE, _FOR_PERSPECTIVE = 8, 20


@dataclass(frozen=True)
class Alignment:
    """A homography from a query into an image, and the keypoints of each that agree with it."""

    matrix: Array
    ours: Array
    theirs: Array
    evidence: float
    """How many of them look different from each other. A long plain edge counts once."""


def align(query: Keypoints, image: Keypoints, least: int = LEAST_INLIERS) -> Alignment | None:
    """Each pair of like keypoints proposes a turn, a scale and a shift. The best one is refined."""
    if min(len(query), len(image)) < least:
        return None
    cosines = image.vectors @ query.vectors.T
    mates = cosines.argmax(axis=1)
    best = cosines[np.arange(len(image)), mates]
    theirs = np.argsort(-best)[: min(_MOST_PAIRS, np.count_nonzero(best > LEAST_COSINE))]
    if len(theirs) < least:
        return None
    ours = mates[theirs]
    a, b = query.places[ours].astype(np.complex64), image.places[theirs].astype(np.complex64)
    poses = (image.frames[theirs] / query.frames[ours]).astype(np.complex64)
    reach = b - b[:, None]
    close = np.abs(poses[:, None] * (a - a[:, None]) - reach) < 0.25 * np.abs(reach) + 0.01
    support = close & (np.abs(poses - poses[:, None]) < 0.4 * np.abs(poses[:, None]))
    agreeing = support[support.sum(axis=1).argmax()]
    ours, theirs = ours[agreeing], theirs[agreeing]
    if _evidence(image.vectors[theirs]) < least - 1:
        return None
    matrix, alike = None, np.divmod(np.flatnonzero(cosines > LEAST_COSINE), len(query))
    for _ in range(3):
        count = len(theirs)
        matrix = _fit(query.places[ours], image.places[theirs]) if count >= least else None
        if matrix is None:
            return None
        ours, theirs = _guided(query, image, cosines, alike, matrix)
        if len(theirs) <= count and count < _FOR_AFFINE:
            break
    assert matrix is not None
    evidence = _evidence(image.vectors[theirs])
    return (
        Alignment(matrix, ours, theirs, evidence)
        if len(theirs) >= least and evidence >= least - 1
        else None
    )


def _evidence(vectors: Array) -> float:
    return float((1 / np.maximum((vectors @ vectors.T > 0.8).sum(axis=1), 1)).sum())


def _fit(ours: Array, theirs: Array) -> Array | None:
    """The more points there are, the freer the map that they can be trusted with."""
    a, b, tolerance = pairs(ours) * 1000, pairs(theirs) * 1000, 8.0
    if len(a) >= _FOR_PERSPECTIVE:
        matrix, _ = cv2.findHomography(a, b, cv2.RANSAC, tolerance, maxIters=200)
    else:
        fit = cv2.estimateAffine2D if len(a) >= _FOR_AFFINE else cv2.estimateAffinePartial2D
        matrix, _ = fit(a, b, ransacReprojThreshold=tolerance, maxIters=100)
        matrix = None if matrix is None else np.vstack([matrix, [0, 0, 1]])
    if matrix is None or not np.isfinite(matrix).all() or np.linalg.det(matrix) < 1e-4:
        return None
    return np.asarray(np.diag([1e-3, 1e-3, 1]) @ matrix @ np.diag([1e3, 1e3, 1]))


def _guided(
    query: Keypoints, image: Keypoints, cosines: Array, alike: tuple[Array, Array], matrix: Array
) -> tuple[Array, Array]:
    """One-to-one pairs that look alike, and that the map brings together in place and frame."""
    theirs, ours = alike
    places = warp(matrix, query.places)
    frames = warp(matrix, query.places + query.frames) - places
    size = np.abs(image.frames[theirs])
    fits = np.abs(places[ours] - image.places[theirs]) < 0.004 + 0.1 * size
    fits &= np.abs(frames[ours] - image.frames[theirs]) < 0.45 * size
    ours, theirs = ours[fits], theirs[fits]
    order = np.argsort(-cosines[theirs, ours])
    # One corner found on several levels is one piece of evidence.
    spots = np.round(image.places[theirs[order]] * 60)
    first = order[np.unique(spots, return_index=True)[1]]
    return ours[first], theirs[first]


def warp(matrix: Array, points: Array) -> Array:
    x, y, depth = matrix @ np.array([points.real, points.imag, np.ones(len(points))])
    return np.asarray((x + 1j * y) / np.where(np.abs(depth) < 1e-9, 1e-9, depth))


def pairs(points: Array) -> Array:
    return np.column_stack([points.real, points.imag]).astype(np.float32)


def frame(width: float, height: float) -> Array:
    """An image's corners."""
    return np.asarray(
        np.array([0, width, width + 1j * height, 1j * height]) / np.hypot(width, height)
    )


def hull(points: Array) -> Array:
    return np.asarray(cv2.convexHull(pairs(points)).reshape(-1, 2) @ np.array([1, 1j]))


def area(polygon: Array) -> float:
    return abs(float((polygon.conj() * np.roll(polygon, -1)).imag.sum())) / 2


def clip(polygon: Array, sides: Array) -> Array:
    """The part of a convex polygon where a·x + b·y + c ≥ 0, for each row (a, b, c) of `sides`."""
    for a, b, c in sides:
        heights, kept = a * polygon.real + b * polygon.imag + c, []
        for i in range(len(polygon)):
            if (heights[i - 1] >= 0) != (heights[i] >= 0):
                share = heights[i - 1] / (heights[i - 1] - heights[i])
                kept.append(polygon[i - 1] + share * (polygon[i] - polygon[i - 1]))
            if heights[i] >= 0:
                kept.append(polygon[i])
        polygon = np.array(kept, complex)
    return polygon


def overlap(matrix: Array, ours: Array, theirs: Array) -> Array:
    """What of the convex polygon `theirs` the map covers with `ours`. Safe past the horizon."""
    along = np.roll(ours, -1) - ours
    sides = np.column_stack(
        [-along.imag, along.real, (along.imag * ours.real - along.real * ours.imag)]
    )
    inward = np.sign(sides[0] @ [ours.mean().real, ours.mean().imag, 1])
    return clip(theirs, inward * sides @ np.linalg.inv(matrix))


def shared_area(a: Array, b: Array) -> float:
    """Of two convex polygons."""
    return area(overlap(np.eye(3), a, b)) if min(len(a), len(b)) >= 3 else 0.0


def iou(a: Array, b: Array) -> float:
    shared = shared_area(a, b)
    return shared / max(area(a) + area(b) - shared, 1e-12)


def inside(points: Array, polygon: Array) -> Array:
    turns = ((np.roll(polygon, -1) - polygon).conj() * (points[:, None] - polygon)).imag
    return np.asarray((turns >= -1e-6).all(axis=1) | (turns <= 1e-6).all(axis=1))


def in_pixels(polygon: Array, width: int, height: int) -> list[tuple[float, float]]:
    corners = (polygon * np.hypot(width, height)).tolist()
    return [(round(corner.real, 1) + 0.0, round(corner.imag, 1) + 0.0) for corner in corners]
