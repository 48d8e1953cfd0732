"""Whether two images' keypoints agree on one map between them, and what the two then share.

Points are complex numbers, in units of their own image's diagonal.
"""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np

from nearpix.index.arrays import Array
from nearpix.retrieval.descriptors.mops import Keypoints

LEAST_COSINE = 0.65  # Between the descriptors of two keypoints that may match.
LEAST_INLIERS = 4
_MOST_MATCHES = 100
_SAME_LOOK_COSINE = 0.85  # Inliers more alike than this share one unit of evidence.
_REFINEMENTS = 4
_LEAST_GROWTH = 1.1  # Refining stops once the inliers grow by less than this factor.

# A match supports another's pose if that predicts its place to within a share of their distance
# plus a constant, and if its own turn and scale differ by less than a share.
_SUPPORT_DISTANCE_SHARE, _SUPPORT_DISTANCE, _SUPPORT_POSE_SHARE = 0.25, 0.01, 0.4
# An inlier's place and frame are predicted to within these shares of its keypoint's size.
_INLIER_DISTANCE_SHARE, _INLIER_DISTANCE, _INLIER_FRAME_SHARE = 0.1, 0.004, 0.45
_CELLS_PER_DIAGONAL = 60  # Each cell of this grid gives at most one inlier.

_LEAST_FOR_AFFINE, _LEAST_FOR_PERSPECTIVE = 7, 14
NOMINAL_DIAGONAL = 1000  # OpenCV's estimators expect coordinates of the order of pixels.
_REPROJECTION_PIXELS = 8.0
_TRIALS = 100
_LEAST_DETERMINANT = 1e-4  # Under this, a map collapses the image or mirrors it.

_GRID_STEPS = 2**22  # float32 holds whole numbers of this size, and their differences, exactly.
_ON_THE_SIDE = 1e-6  # A cross product this small puts a point on a polygon's side.
_TINY = 1e-9
_NOTHING = np.empty(0, complex)
_IDENTITY, _RIDGE = np.eye(3), _TINY * np.eye(8)


@dataclass(frozen=True)
class Alignment:
    """A homography from a query into an image, and its inliers.

    The query's keypoint `ours[i]` matches the image's keypoint `theirs[i]`.
    """

    matrix: Array
    ours: Array
    theirs: Array
    cosines: Array
    weights: Array
    """Each inlier's evidence. Those that look alike, as along one edge, share a weight of 1."""

    @property
    def evidence(self) -> float:
        return float(self.weights.sum())


def align(query: Keypoints, image: Keypoints, least: int = LEAST_INLIERS) -> Alignment | None:
    """The homography from `query` into `image`, or None if it has under `least` inliers.

    Each match of two keypoints proposes a pose: a turn, a scale and a shift. The matches that
    support the best pose give a first map, which is refined by guided matching.
    """
    if min(len(query), len(image)) < least:
        return None
    cosines = image.coarse @ query.coarse.T
    nearest = cosines.argmax(axis=1)
    best = cosines[np.arange(len(image)), nearest]
    theirs = np.argsort(-best)[: min(_MOST_MATCHES, np.count_nonzero(best > LEAST_COSINE))]
    if len(theirs) < least:
        return None
    theirs = theirs[_best_supported(query, image, nearest[theirs], theirs)]
    if len(theirs) < least or _weights(image.coarse[theirs]).sum() < least - 1:
        return None
    if (matrix := _robust_fit(query.places[nearest[theirs]], image.places[theirs])) is None:
        return None
    guided_matches, count = _guide(query, image, cosines), 0
    for _ in range(_REFINEMENTS):
        ours, theirs = guided_matches(matrix)
        if len(theirs) < least:
            return None
        if (matrix := _least_squares(query.places[ours], image.places[theirs])) is None:
            return None
        if len(theirs) < _LEAST_GROWTH * count:
            break
        count = len(theirs)
    weights = _weights(image.coarse[theirs])
    if weights.sum() < least - 1:
        return None
    return Alignment(matrix, ours, theirs, cosines[theirs, ours], weights)


def _best_supported(query: Keypoints, image: Keypoints, ours: Array, theirs: Array) -> Array:
    """A mask of the matches that support the pose that most of them do."""
    a, b = query.places[ours].astype(np.complex64), image.places[theirs].astype(np.complex64)
    poses = (image.frames[theirs] / query.frames[ours]).astype(np.complex64)
    offsets = b - b[:, None]
    errors = np.abs(poses[:, None] * (a - a[:, None]) - offsets)
    support = errors < _SUPPORT_DISTANCE_SHARE * np.abs(offsets) + _SUPPORT_DISTANCE
    support &= np.abs(poses - poses[:, None]) < _SUPPORT_POSE_SHARE * np.abs(poses[:, None])
    return np.asarray(support[support.sum(axis=1).argmax()])


def _weights(vectors: Array) -> Array:
    """For each descriptor, 1 / the number that look like it."""
    return np.asarray(1 / np.maximum((vectors @ vectors.T > _SAME_LOOK_COSINE).sum(axis=1), 1))


def _robust_fit(ours: Array, theirs: Array) -> Array | None:
    """An affine map by RANSAC, or from few points, a similarity."""
    fit = cv2.estimateAffine2D if len(ours) >= _LEAST_FOR_AFFINE else cv2.estimateAffinePartial2D
    a, b, error = pairs(ours), pairs(theirs), _REPROJECTION_PIXELS / NOMINAL_DIAGONAL
    matrix, _ = fit(a, b, ransacReprojThreshold=error, maxIters=_TRIALS, refineIters=0)
    return None if matrix is None else _if_proper(np.concatenate([matrix, _IDENTITY[2:]]))


def _least_squares(ours: Array, theirs: Array) -> Array | None:
    """A similarity, an affine map or a homography: the more points, the freer."""
    if len(ours) < _LEAST_FOR_AFFINE:
        a, b = ours - ours.mean(), theirs - theirs.mean()
        pose = np.vdot(a, b) / (np.vdot(a, a) + _TINY)
        shift = theirs.mean() - pose * ours.mean()
        rows = [pose.real, -pose.imag, shift.real], [pose.imag, pose.real, shift.imag], [0, 0, 1]
        return _if_proper(np.array(rows, float))
    # The direct linear transform: two equations for each point, in the matrix's first 8 entries.
    unknowns = 8 if len(ours) >= _LEAST_FOR_PERSPECTIVE else 6
    source, target = pairs(ours), pairs(theirs)
    terms = np.zeros((len(ours), 2, 8))
    terms[:, 0, :2] = terms[:, 1, 3:5] = source
    terms[:, 0, 2] = terms[:, 1, 5] = 1
    terms[:, :, 6:] = -target[:, :, None] * source[:, None]
    terms, entries = terms.reshape(-1, 8)[:, :unknowns], _IDENTITY.flatten()
    normal = terms.T @ terms + _RIDGE[:unknowns, :unknowns]
    entries[:unknowns] = np.linalg.solve(normal, terms.T @ target.ravel())
    return _if_proper(entries.reshape(3, 3))


def _if_proper(matrix: Array) -> Array | None:
    """An entry that is not finite makes the determinant so too."""
    return matrix if _LEAST_DETERMINANT <= cv2.determinant(matrix) < np.inf else None


def _guide(
    query: Keypoints, image: Keypoints, cosines: Array
) -> Callable[[Array], tuple[Array, Array]]:
    """From a map, to one-to-one pairs that look alike and that it joins in place and frame."""
    alike = _sparse_nonzero(cosines > LEAST_COSINE)
    rows = alike // len(query)
    columns, sizes = alike - rows * len(query), np.abs(image.frames)
    targets = image.places.take(rows)
    tolerances = (_INLIER_DISTANCE + _INLIER_DISTANCE_SHARE * sizes).take(rows)
    starts, tips = query.places.astype(complex), query.places + query.frames
    # One corner found on several levels is one piece of evidence.
    cells = np.round(image.places * _CELLS_PER_DIAGONAL)

    def guided_matches(matrix: Array) -> tuple[Array, Array]:
        places = warp(matrix, starts).astype(np.complex64)
        (near,) = (np.abs(places.take(columns) - targets) < tolerances).nonzero()
        ours, theirs = columns[near], rows[near]
        frames = warp(matrix, tips[ours]) - places[ours]
        near = near[np.abs(frames - image.frames[theirs]) < _INLIER_FRAME_SHARE * sizes[theirs]]
        near = near[(-cosines.take(alike[near])).argsort()]
        near = near[np.unique(cells[rows[near]], return_index=True)[1]]
        return columns[near], rows[near]

    return guided_matches


def _sparse_nonzero(mask: Array) -> Array:
    """As `np.flatnonzero`, but quicker where about one in a hundred is true: it skips by eights."""
    eights = np.packbits(mask)
    (used,) = (eights != 0).nonzero()
    (bits,) = np.unpackbits(eights.take(used)).view(bool).nonzero()
    return np.asarray(8 * used.take(bits >> 3) + (bits & 7))


def warp(matrix: Array, points: Array) -> Array:
    """Where the 3 × 3 homography `matrix` takes each of `points`. One on its horizon goes to 0."""
    if not len(points):
        return _NOTHING
    coordinates = np.ascontiguousarray(points, complex).view(float).reshape(1, -1, 2)
    return cv2.perspectiveTransform(coordinates, matrix).view(complex).ravel()


def pairs(points: Array) -> Array:
    """Complex `points` as float32 rows of (x, y), which OpenCV takes."""
    return points.astype(np.complex64).view(np.float32).reshape(-1, 2)


def frame(width: float, height: float) -> Array:
    """The corners of an image of `width` × `height`, clockwise from the top left."""
    return np.asarray(
        np.array([0, width, width + 1j * height, 1j * height]) / np.hypot(width, height)
    )


def hull(points: Array) -> Array:
    """The corners of the convex hull of `points`."""
    return _points(cv2.convexHull(pairs(points)))


def area(polygon: Array) -> float:
    """The area of a simple polygon, or 0 if it has under three corners."""
    return cv2.contourArea(pairs(polygon)) if len(polygon) >= 3 else 0.0


def overlap(matrix: Array, ours: Array, theirs: Array) -> Array:
    """The corners of what the convex polygon `theirs` shares with `ours`, once that is warped.

    `matrix` is a homography from the plane of `ours` to that of `theirs`. Any part of `ours` past
    its horizon, where a point's depth (its third homogeneous coordinate) is negative, is left out.
    """
    inverse_depth = _depths(np.linalg.inv(matrix), theirs).max()
    if inverse_depth <= 0:
        return _NOTHING
    # No point at a depth under 1 / inverse_depth lands in `theirs`, so a cut at half of that
    # loses nothing, and leaves a polygon whose image is bounded and convex.
    return _intersection(warp(matrix, _deeper_than(0.5 / inverse_depth, matrix, ours)), theirs)


def shared_area(a: Array, b: Array) -> float:
    """The area that the convex polygons `a` and `b` have in common."""
    return area(_intersection(a, b))


def _depths(matrix: Array, points: Array) -> Array:
    return np.asarray(matrix[2, 0] * points.real + matrix[2, 1] * points.imag + matrix[2, 2])


def _deeper_than(least: float, matrix: Array, polygon: Array) -> Array:
    """The part of a convex polygon whose depth under a homography is at least `least`."""
    margins = _depths(matrix, polygon) - least
    if margins.min() >= 0:
        return polygon
    if margins.max() <= 0:
        return _NOTHING
    # A rectangle that stands on the cut, and is larger than the polygon, serves as the half-plane.
    gradient = complex(*matrix[2, :2])
    on_cut = polygon[0] - margins[0] / gradient.conjugate()
    deeper = gradient / abs(gradient) * 2 * np.abs(polygon - polygon[0]).max()
    return _intersection(polygon, on_cut + deeper * np.array([-1j, 1 - 1j, 1 + 1j, 1j]))


def _intersection(a: Array, b: Array) -> Array:
    """The corners of what two convex polygons share.

    OpenCV often goes wrong where two sides nearly coincide, as a copy's do with its original's.
    On whole numbers its tests of orientation are exact, so the corners are rounded to a fine grid.
    """
    if min(len(a), len(b)) < 3:
        return _NOTHING
    scale = _GRID_STEPS / max(np.abs(a).max(), np.abs(b).max(), _TINY)
    first, second = (cv2.convexHull(np.rint(pairs(one * scale))) for one in (a, b))
    if min(len(first), len(second)) < 3:
        return _NOTHING
    shared, corners = cv2.intersectConvexConvex(first, second)
    return _points(corners) / scale if shared > 0 else _NOTHING


def _points(coordinates: Array) -> Array:
    return coordinates.astype(float).reshape(-1, 2).view(complex).ravel()


def iou(a: Array, b: Array) -> float:
    """Intersection over union, of the convex polygons `a` and `b`."""
    shared = shared_area(a, b)
    return shared / max(area(a) + area(b) - shared, 1e-12)


def inside(points: Array, polygon: Array) -> Array:
    """A mask of the `points` that lie in or on the convex `polygon`."""
    turns = ((np.roll(polygon, -1) - polygon).conj() * (points[:, None] - polygon)).imag
    return np.asarray((turns >= -_ON_THE_SIDE).all(axis=1) | (turns <= _ON_THE_SIDE).all(axis=1))


def in_pixels(polygon: Array, width: int, height: int) -> list[tuple[float, float]]:
    """The corners of `polygon` as (x, y), in an image of `width` × `height` pixels."""
    corners = (polygon * np.hypot(width, height)).tolist()
    # Adding 0.0 turns −0.0 into 0.0.
    return [(round(corner.real, 1) + 0.0, round(corner.imag, 1) + 0.0) for corner in corners]
