"""Whether one image is a copy of another: resized, recompressed, turned, cropped or marked."""

import cv2
import numpy as np

from nearpix.index.arrays import Array
from nearpix.retrieval.matching import geometry
from nearpix.retrieval.matching.agreement import correlations, share
from nearpix.retrieval.matching.views import View
from nearpix.retrieval.vectors import unit

THRESHOLD = 0.75
LEAST_OVERLAP = 0.4
# Thumbnails alone cannot tell two pages of text apart, so where there are keypoints, a share of
# them must agree too.
FEW_KEYPOINTS = 60
LEAST_SHARE_OF_KEYPOINTS = 0.1
_CORRELATION = 0.9
_MIRROR = np.diag([1.0, -1.0, 1.0])


def gist(grey: Array) -> Array:
    """A unit vector that quarter turns and mirrors leave alone."""
    small = cv2.resize(grey, (16, 16), interpolation=cv2.INTER_AREA).astype(np.float32)
    strengths = np.sqrt(np.abs(cv2.dct(small - small.mean())[:8, :8]))
    vector = (strengths + strengths.T)[np.triu_indices(8)][1:]
    return unit(vector - vector.mean())


def likeness(a: View, b: View) -> float:
    """The share of their detail on which the two agree, under the best map between them."""
    fewest, best = min(len(a.keypoints), len(b.keypoints)), 0.0
    maps = _turns(a, b) if fewest < FEW_KEYPOINTS else []
    for keypoints, flip in ((a.keypoints, np.eye(3)), (a.keypoints.mirrored(), _MIRROR)):
        least = max(geometry.LEAST_INLIERS, int(LEAST_SHARE_OF_KEYPOINTS * fewest))
        if (fit := geometry.align(keypoints, b.keypoints)) and len(fit.theirs) >= least:
            # A copy is only scaled, turned and shifted. A second shot of the scene needs more.
            x, y = keypoints.places[fit.ours], b.keypoints.places[fit.theirs]
            maps.append(_flat_map(x, y) @ flip)
            if len(fit.theirs) > 3 * least:
                break
    for matrix in maps:
        shared = geometry.overlap(matrix, a.frame, b.frame)
        largest = max(geometry.area(geometry.warp(matrix, a.frame)), geometry.area(b.frame))
        if geometry.area(shared) >= LEAST_OVERLAP * largest:
            best = max(best, share(correlations(a.grey, b.grey, matrix, shared), _CORRELATION))
    return best if best and not _recoloured(a, b) else 0.0


def _flat_map(x: Array, y: Array) -> Array:
    """The affine map of least squares."""
    source = np.column_stack([x.real, x.imag, np.ones(len(x))])
    matrix = np.vstack([np.linalg.lstsq(source, np.column_stack([y.real, y.imag]))[0].T, [0, 0, 1]])
    return matrix if abs(np.linalg.det(matrix)) > 1e-3 else np.eye(3)


def _turns(a: View, b: View) -> list[Array]:
    """The eight ways to lay one frame on the other."""
    orders = [np.roll(b.frame[::way], step) for way in (1, -1) for step in range(4)]
    return [_flat_map(a.frame, corners) for corners in orders]


def _recoloured(a: View, b: View) -> bool:
    """The same shapes in other hues, as with a red and a blue icon. Grey matches any hue."""
    histograms = []
    for view in (a, b):
        assert isinstance(view.look, bytes)
        colours = np.asarray(cv2.imdecode(np.frombuffer(view.look, np.uint8), cv2.IMREAD_COLOR))
        hue, saturation, value = cv2.cvtColor(colours, cv2.COLOR_BGR2HSV_FULL).reshape(-1, 3).T
        chroma = (saturation * (value / 255) - 25).clip(min=0)
        if chroma.mean() < 3:
            return False
        counts = np.bincount(hue // 16, chroma, 16)
        histograms.append(unit(2 * counts + np.roll(counts, 1) + np.roll(counts, -1)))
    return bool(histograms[0] @ histograms[1] < 0.4)
