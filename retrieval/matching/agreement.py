"""Photometric verification: once one image is warped onto another, do their pixels correlate?"""

import math

import cv2
import numpy as np

from nearpix.index.arrays import Array
from nearpix.retrieval.matching import geometry

_WINDOW = (9, 9)
_BLUR_SIGMA = 0.7  # Enough to forgive a misalignment of under a pixel.
_FAINTEST_VARIANCE = 12.0  # In grey levels squared. A window with less is flat.
_LEAST_WINDOWS = 40
# Eroding by these drops the windows at the polygon's edge, and those near a flat window.
_EDGE_MARGIN, _FLAT_MARGIN = np.ones((7, 7), np.uint8), np.ones((19, 19), np.uint8)
_ECC_STOP = cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 12, 1e-3
_TEST_STEP = 0.01  # The legs of the triangle that measures a homography's local scale.
_LARGEST_REDUCTION_SCALE = 0.9  # An image is not resized for less of a change.
_SMALLEST_SIDE = 8


def grey(jpeg: bytes) -> Array:
    """The grey pixels of the file whose bytes are `jpeg`."""
    return np.asarray(cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_GRAYSCALE))


def share(correlations: Array, least: float) -> float:
    """The share of `correlations` that are over `least`.

    A handful of windows proves nothing, so the share is of at least `_LEAST_WINDOWS`.
    """
    return int((correlations > least).sum()) / max(len(correlations), _LEAST_WINDOWS)


def correlations(
    ours: Array, theirs: Array, matrix: Array, within: Array, *, inner: bool = False
) -> Array:
    """The normalised cross-correlation of two images, in a small window round each pixel.

    Windows that are flat in both are left out, so a shared plain backdrop is no evidence.

    Args:
        ours, theirs: The two images, in grey.
        matrix: The homography from `ours` into `theirs`.
        within: The convex polygon of `theirs` to compare.
        inner: Also leave out the windows beside a flat one, which show only a silhouette.
    """
    if len(within) < 3:
        return np.empty(0)
    ours, theirs = at_equal_resolution(ours, theirs, matrix, within)
    their_pixels = _to_pixels(theirs)
    moved = cv2.warpPerspective(
        ours,
        in_pixels(matrix, ours, theirs),
        theirs.shape[::-1],
        borderMode=cv2.BORDER_REPLICATE,
    )
    inside = np.zeros(theirs.shape, np.uint8)
    cv2.fillConvexPoly(
        inside, np.rint(geometry.pairs(geometry.warp(their_pixels, within))).astype(np.int32), 1
    )
    a, b = (
        cv2.GaussianBlur(image.astype(np.float32), (0, 0), _BLUR_SIGMA) for image in (moved, theirs)
    )
    mean_a, mean_b = cv2.blur(a, _WINDOW), cv2.blur(b, _WINDOW)
    variance_a = cv2.blur(a * a, _WINDOW) - mean_a**2
    variance_b = cv2.blur(b * b, _WINDOW) - mean_b**2
    covariance = cv2.blur(a * b, _WINDOW) - mean_a * mean_b
    counted = cv2.erode(inside, _EDGE_MARGIN) > 0
    detailed = (np.maximum(variance_a, variance_b) > _FAINTEST_VARIANCE).astype(np.uint8)
    counted &= (cv2.erode(detailed, _FLAT_MARGIN) if inner else detailed) > 0
    return np.asarray((covariance / np.sqrt(np.maximum(variance_a * variance_b, 1)))[counted])


def polished(ours: Array, theirs: Array, matrix: Array, within: Array) -> Array:
    """`matrix`, refined to maximise the pixels' enhanced correlation coefficient (ECC).

    This most improves the corners that are far from any keypoint. The parameters are those of
    `correlations`.
    """
    ours, theirs = at_equal_resolution(ours, theirs, matrix, within)
    inverse = _to_pixels(ours) @ np.linalg.inv(matrix) @ np.linalg.inv(_to_pixels(theirs))
    try:
        _, found = cv2.findTransformECC(
            theirs,
            ours,
            (inverse / inverse[2, 2]).astype(np.float32),
            cv2.MOTION_HOMOGRAPHY,
            _ECC_STOP,
        )
    except cv2.error:  # It did not converge.
        return matrix
    better = (
        np.linalg.inv(_to_pixels(theirs)) @ np.linalg.inv(found.astype(float)) @ _to_pixels(ours)
    )
    return np.asarray(better * np.sign(np.linalg.det(better)))


def at_equal_resolution(
    ours: Array, theirs: Array, matrix: Array, within: Array
) -> tuple[Array, Array]:
    """Both images, with the finer one reduced to the resolution of the other."""
    triangle = within.mean() + _TEST_STEP * np.array([0, 1, 1j])
    source = geometry.warp(np.linalg.inv(matrix), triangle)
    magnification = _TEST_STEP / math.sqrt(2 * geometry.area(source) + 1e-12)
    ratio = magnification * math.hypot(*theirs.shape) / math.hypot(*ours.shape)
    return _reduced(ours, ratio), _reduced(theirs, 1 / ratio)


def in_pixels(matrix: Array, ours: Array, theirs: Array) -> Array:
    """The homography `matrix`, from the indices of the pixels of `ours` to those of `theirs`."""
    return np.asarray(_to_pixels(theirs) @ matrix @ np.linalg.inv(_to_pixels(ours)))


def _reduced(image: Array, scale: float) -> Array:
    if scale > _LARGEST_REDUCTION_SCALE:
        return image
    size = [max(_SMALLEST_SIDE, round(side * scale)) for side in image.shape[::-1]]
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA)


def _to_pixels(image: Array) -> Array:
    """From units of the diagonal to the indices of pixels."""
    diagonal = math.hypot(*image.shape)
    return np.array([[diagonal, 0, -0.5], [0, diagonal, -0.5], [0, 0, 1]])
