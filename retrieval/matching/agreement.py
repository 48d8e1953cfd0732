"""The cascade's last test: laid one over the other, do two images show the same thing?"""

import math

import cv2
import numpy as np

from nearpix.index.arrays import Array
from nearpix.retrieval.matching import geometry

_WINDOW = (9, 9)
_FAINTEST_VARIANCE = 12.0
_LEAST_PIXELS = 40


def grey(jpeg: bytes) -> Array:
    return np.asarray(cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_GRAYSCALE))


def share(correlations: Array, least: float) -> float:
    """The share of windows that correlate this well. A handful of windows proves nothing."""
    return int((correlations > least).sum()) / max(len(correlations), _LEAST_PIXELS)


def correlations(
    ours: Array, theirs: Array, matrix: Array, within: Array, *, inner: bool = False
) -> Array:
    """The two images' correlation in each small window, in the polygon `within` of theirs.

    Windows that are flat in both are left out, so a shared plain backdrop is no evidence.
    `inner` also leaves out those beside a flat one, which show only a silhouette.
    """
    if len(within) < 3:
        return np.empty(0)
    ours, theirs = _alike_in_detail(ours, theirs, matrix, within)
    to_pixels = _pixels(theirs)
    moved = cv2.warpPerspective(
        ours,
        to_pixels @ matrix @ np.linalg.inv(_pixels(ours)),
        theirs.shape[::-1],
        borderMode=cv2.BORDER_REPLICATE,
    )
    inside = np.zeros(theirs.shape, np.uint8)
    cv2.fillConvexPoly(
        inside, np.rint(geometry.pairs(geometry.warp(to_pixels, within))).astype(np.int32), 1
    )
    a, b = (cv2.GaussianBlur(image.astype(np.float32), (0, 0), 0.7) for image in (moved, theirs))
    mean_a, mean_b = cv2.blur(a, _WINDOW), cv2.blur(b, _WINDOW)
    spread_a, spread_b = cv2.blur(a * a, _WINDOW) - mean_a**2, cv2.blur(b * b, _WINDOW) - mean_b**2
    joint = cv2.blur(a * b, _WINDOW) - mean_a * mean_b
    counted = cv2.erode(inside, np.ones((7, 7), np.uint8)) > 0
    detailed = (np.maximum(spread_a, spread_b) > _FAINTEST_VARIANCE).astype(np.uint8)
    counted &= (cv2.erode(detailed, np.ones((19, 19), np.uint8)) if inner else detailed) > 0
    return np.asarray((joint / np.sqrt(np.maximum(spread_a * spread_b, 1)))[counted])


def polished(ours: Array, theirs: Array, matrix: Array, within: Array) -> Array:
    """The homography nearby under which the pixels correlate best. Far corners gain the most."""
    ours, theirs = _alike_in_detail(ours, theirs, matrix, within)
    back = _pixels(ours) @ np.linalg.inv(matrix) @ np.linalg.inv(_pixels(theirs))
    until = cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 12, 1e-3
    try:
        _, found = cv2.findTransformECC(
            theirs, ours, (back / back[2, 2]).astype(np.float32), cv2.MOTION_HOMOGRAPHY, until
        )
    except cv2.error:  # It did not converge.
        return matrix
    better = np.linalg.inv(_pixels(theirs)) @ np.linalg.inv(found.astype(float)) @ _pixels(ours)
    return np.asarray(better * np.sign(np.linalg.det(better)))


def _alike_in_detail(
    ours: Array, theirs: Array, matrix: Array, within: Array
) -> tuple[Array, Array]:
    """Each reduced until it shows no more detail than the other."""
    centre = geometry.warp(np.linalg.inv(matrix), within.mean() + np.array([0, 0.01, 0.01j]))
    magnification = 0.01 / math.sqrt(2 * geometry.area(centre) + 1e-12)
    ratio = magnification * math.hypot(*theirs.shape) / math.hypot(*ours.shape)
    return _reduced(ours, ratio), _reduced(theirs, 1 / ratio)


def _reduced(image: Array, scale: float) -> Array:
    if scale > 0.9:
        return image
    size = [max(8, round(side * scale)) for side in image.shape[::-1]]
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA)


def _pixels(image: Array) -> Array:
    """From units of the diagonal to the indices of pixels."""
    diagonal = math.hypot(*image.shape)
    return np.array([[diagonal, 0, -0.5], [0, diagonal, -0.5], [0, 0, 1]])
