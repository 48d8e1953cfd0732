"""Whether one image is a copy of another: resized, recompressed, turned, cropped or marked."""

import cv2
import numpy as np

from nearpix.index.arrays import Array
from nearpix.retrieval.matching import geometry
from nearpix.retrieval.matching.agreement import correlations, share
from nearpix.retrieval.matching.views import View
from nearpix.retrieval.vectors import unit

THRESHOLD = 0.75  # The least `likeness` of a copy, by default.
LEAST_OVERLAP = 0.4  # As a share of the larger image.
# Thumbnails alone cannot tell two pages of text apart, so where there are keypoints, a share of
# them must agree too.
FEW_KEYPOINTS = 60
LEAST_SHARE_OF_KEYPOINTS = 0.1
_DECISIVE_MULTIPLE = 3  # With this many times the inliers needed, no mirror image is tried.
_LEAST_CORRELATION = 0.9  # Of a window that agrees.
_LEAST_DETERMINANT = 1e-3
_GIST_SIDE, _GIST_FREQUENCIES = 16, 8
# Chroma runs to 255. Under the floor it is noise, and an image with little above it is grey.
_CHROMA_FLOOR, _LEAST_MEAN_CHROMA = 25, 3
_HUE_BINS = 16
_LEAST_HUE_COSINE = 0.4
_MIRROR = np.diag([1.0, -1.0, 1.0])


def gist(grey: Array) -> Array:
    """A unit vector for the image `grey`, which quarter turns and mirrors do not change.

    It holds the magnitudes of the lowest DCT coefficients, each added to its transpose's.
    """
    small = cv2.resize(grey, (_GIST_SIDE, _GIST_SIDE), interpolation=cv2.INTER_AREA).astype(
        np.float32
    )
    strengths = np.sqrt(
        np.abs(cv2.dct(small - small.mean())[:_GIST_FREQUENCIES, :_GIST_FREQUENCIES])
    )
    vector = (strengths + strengths.T)[np.triu_indices(_GIST_FREQUENCIES)][1:]
    return unit(vector - vector.mean())


def likeness(a: View, b: View) -> float:
    """The share of their detail on which `a` and `b` agree, under the best affine map.

    It is 0 if they overlap too little, or differ in hue.
    """
    fewest, best = min(len(a.keypoints), len(b.keypoints)), 0.0
    maps = _frame_to_frame_maps(a, b) if fewest < FEW_KEYPOINTS else []
    for keypoints, flip in ((a.keypoints, np.eye(3)), (a.keypoints.mirrored(), _MIRROR)):
        least = max(geometry.LEAST_INLIERS, int(LEAST_SHARE_OF_KEYPOINTS * fewest))
        if (fit := geometry.align(keypoints, b.keypoints)) and len(fit.theirs) >= least:
            # An affine map fits a copy. A homography would also fit a second shot of the scene.
            x, y = keypoints.places[fit.ours], b.keypoints.places[fit.theirs]
            maps.append(_affine_map(x, y) @ flip)
            if len(fit.theirs) > _DECISIVE_MULTIPLE * least:
                break
    for matrix in maps:
        shared = geometry.overlap(matrix, a.frame, b.frame)
        largest = max(geometry.area(geometry.warp(matrix, a.frame)), geometry.area(b.frame))
        if geometry.area(shared) >= LEAST_OVERLAP * largest:
            best = max(
                best, share(correlations(a.grey, b.grey, matrix, shared), _LEAST_CORRELATION)
            )
    return best if best and not _recoloured(a, b) else 0.0


def _affine_map(x: Array, y: Array) -> Array:
    """The least-squares affine map from points `x` to `y`, or the identity if it is singular."""
    source = np.column_stack([x.real, x.imag, np.ones(len(x))])
    matrix = np.vstack([np.linalg.lstsq(source, np.column_stack([y.real, y.imag]))[0].T, [0, 0, 1]])
    return matrix if abs(np.linalg.det(matrix)) > _LEAST_DETERMINANT else np.eye(3)


def _frame_to_frame_maps(a: View, b: View) -> list[Array]:
    """The eight ways to lay one frame on the other."""
    orders = [np.roll(b.frame[::way], step) for way in (1, -1) for step in range(4)]
    return [_affine_map(a.frame, corners) for corners in orders]


def _recoloured(a: View, b: View) -> bool:
    """The same shapes in other hues, as with a red and a blue icon. Grey matches any hue."""
    histograms = []
    for view in (a, b):
        assert isinstance(view.look, bytes)
        colours = np.asarray(cv2.imdecode(np.frombuffer(view.look, np.uint8), cv2.IMREAD_COLOR))
        hue, saturation, value = cv2.cvtColor(colours, cv2.COLOR_BGR2HSV_FULL).reshape(-1, 3).T
        chroma = (saturation * (value / 255) - _CHROMA_FLOOR).clip(min=0)
        if chroma.mean() < _LEAST_MEAN_CHROMA:
            return False
        counts = np.bincount(hue // (256 // _HUE_BINS), chroma, _HUE_BINS)
        histograms.append(unit(2 * counts + np.roll(counts, 1) + np.roll(counts, -1)))
    return bool(histograms[0] @ histograms[1] < _LEAST_HUE_COSINE)
