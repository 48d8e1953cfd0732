"""Whether two thumbnails show one picture: resized, turned, cropped, toned, framed or marked."""

import math
from collections.abc import Iterator
from functools import cached_property

import cv2
import numpy as np

from nearpix.index.arrays import Array
from nearpix.index.catalogue import Catalogue
from nearpix.retrieval.descriptors.mops import Keypoints
from nearpix.retrieval.matching import agreement, geometry, gists
from nearpix.retrieval.matching.agreement import at_equal_resolution, in_pixels
from nearpix.retrieval.vectors import unit

VERSION = 1  # Raise it when `likeness` or a gist changes, as both are cached.
THRESHOLD = 0.75  # The least `likeness` of a copy, by default.
LEAST_OVERLAP = 0.4  # As a share of the larger image.
LEAST_INSET = 0.15  # The same, for an image that lies whole within the other.
_WHOLE = 0.95
# Windows alone cannot tell two pages of text apart. So where there are keypoints, a share of them
# must agree too, or else the grain: the finest detail, less all that runs along rows and columns.
FEW_KEYPOINTS = 60
LEAST_SHARE_OF_KEYPOINTS = 0.1
LEAST_SHARE_OF_GRAIN = 0.72
_GRAIN_WINDOW, _FAINTEST_GRAIN, _LEAST_GRAIN_COSINE = (9, 9), 9.0, 0.2
_FEWEST = 0.08  # A share is of at least this part of an image, as a handful proves nothing.
# Under a watermark few windows agree, but the grain does, and many pixels are as they were. Two
# photos that share only the watermark have no such pixels.
_LEAST_UNTOUCHED, _EDGE_LEVELS, _NEIGHBOURS = 0.48, 12, np.ones((3, 3), np.uint8)
# Where tones have been changed too, the grain must agree nearly everywhere, and half the windows.
_TONED_GRAIN, _TONED_SHARE = 0.88, 0.5
_DECISIVE_MULTIPLE = 3  # With this many times the inliers needed, no mirror image is tried.
_DECISIVE_LIKENESS = 0.97
_LEAST_CORRELATION = 0.9  # Of a window that agrees.
_LEAST_GIST_COSINE, _GIST_MARGIN, _MOST_LAYOUTS = 0.7, 0.05, 3
# Plain images have no windows to compare. Their levels must differ nowhere by more than this.
_PLAIN_LEVELS, _PLAIN_GIST_COSINE, _PLAIN_SQUEEZE = 8, 0.9, 0.15
_SAME_LEVELS, _SAME_GRAIN_COSINE = 5, 0.8
_LEAST_DETERMINANT = 1e-3
# Chroma runs to 255. Under the floor it is noise, and an image with little above it is grey.
_CHROMA_FLOOR, _LEAST_MEAN_CHROMA = 25, 3
_MOST_SIMPLE_EDGES = 0.12  # As a share of the pixels.
_HUE_BINS = 16
_LEAST_HUE_COSINE = 0.4
_MIRROR = np.diag([1.0, -1.0, 1.0])
_EVERYTHING = slice(None), slice(None)


class Look:
    """An item's stored thumbnail and keypoints, each unpacked when it is first needed."""

    def __init__(self, width: int, height: int, keypoints: bytes, jpeg: bytes) -> None:
        self.width, self.height, self._keypoints, self._jpeg = width, height, keypoints, jpeg

    @cached_property
    def keypoints(self) -> Keypoints:
        return Keypoints.unpack(self._keypoints)

    @cached_property
    def colours(self) -> Array:
        return np.asarray(cv2.imdecode(np.frombuffer(self._jpeg, np.uint8), cv2.IMREAD_COLOR))

    @cached_property
    def grey(self) -> Array:
        return cv2.cvtColor(self.colours, cv2.COLOR_BGR2GRAY)

    @cached_property
    def grain(self) -> Array:
        return unit(_grain(self.grey).ravel())

    @cached_property
    def parts(self) -> tuple[list[gists.Window], Array]:
        """The whole and any inner picture, and the gist of each."""
        windows = list(filter(None, [_EVERYTHING, gists.inner(self.grey)]))
        return windows, np.array([gists.gist(self.grey[window]) for window in windows])

    @cached_property
    def hues(self) -> Array | None:
        """A unit histogram, or None for an image that is about grey."""
        hsv = cv2.cvtColor(self.colours[::2, ::2], cv2.COLOR_BGR2HSV_FULL)
        hue, saturation, value = hsv.reshape(-1, 3).T
        chroma = (saturation * (value / 255) - _CHROMA_FLOOR).clip(min=0)
        if chroma.mean() < _LEAST_MEAN_CHROMA:
            return None
        counts = np.bincount(hue // (256 // _HUE_BINS), chroma, _HUE_BINS)
        return unit(2 * counts + np.roll(counts, 1) + np.roll(counts, -1))


def stored(catalogue: Catalogue, ids: Array) -> list[Look]:
    """The looks of these items."""
    return [
        Look(item.width, item.height, keypoints, jpeg)
        for item, keypoints, jpeg in catalogue.read_items(ids, ("keypoints", "thumbnail"))
    ]


def plainly_alike(a: Look, b: Look) -> bool:
    """A quick test that passes two frames from a fixed camera. Failing it proves nothing."""
    return (
        a.colours.shape == b.colours.shape
        and cv2.norm(a.colours, b.colours, cv2.NORM_L1) <= _SAME_LEVELS * a.colours.size
        and bool(a.grain @ b.grain >= _SAME_GRAIN_COSINE)
    )


def likeness(a: Look, b: Look) -> float:
    """The share of their detail on which `a` and `b` agree, under the best affine map.

    It is 0 if they overlap too little, or are simple shapes in different hues. A picture that
    shows through marks all over it counts as just reaching `THRESHOLD`.
    """
    best = 0.0
    for attempt in (_frame_to_frame, _by_keypoints):
        for found in attempt(a, b):
            if (best := max(best, found)) >= _DECISIVE_LIKENESS:
                return 0.0 if _recoloured(a, b) else best
    return best if best and not _recoloured(a, b) else 0.0


def _frame_to_frame(a: Look, b: Look) -> Iterator[float]:
    """The likeness under each way of stretching one over the other that their gists allow."""
    (our_windows, ours), (their_windows, theirs) = a.parts, b.parts
    cosines = gists.cosines(ours[:, None], theirs[None])
    least = max(_LEAST_GIST_COSINE, cosines.max() - _GIST_MARGIN)
    for place in np.argsort(-cosines, axis=None, kind="stable")[:_MOST_LAYOUTS]:
        if cosines.flat[place] < least:
            return
        our, their, orientation = map(int, np.unravel_index(place, cosines.shape))
        pair = (
            gists.oriented(a.colours[our_windows[our]], orientation),
            b.colours[their_windows[their]],
        )
        size = np.minimum(pair[0].shape, pair[1].shape)[1::-1].tolist()
        x, y = (cv2.resize(one, size, interpolation=cv2.INTER_AREA) for one in pair)
        blurred = [cv2.blur(one, (2, 2)) for one in (x, y)]
        if (
            cosines.flat[place] >= _PLAIN_GIST_COSINE
            and abs(math.log(_aspect(pair[0]) / _aspect(pair[1]))) <= _PLAIN_SQUEEZE
            and cv2.norm(blurred[0], blurred[1], cv2.NORM_INF) <= _PLAIN_LEVELS
        ):
            yield 1.0
        x, y = (cv2.cvtColor(one, cv2.COLOR_BGR2GRAY) for one in (x, y))
        is_simple = min(len(a.keypoints), len(b.keypoints)) < FEW_KEYPOINTS
        yield _agreement(x, y, geometry.frame(*size), is_simple)


def _by_keypoints(a: Look, b: Look) -> Iterator[float]:
    """The likeness under the map that their keypoints agree on, and under the mirrored one."""
    fewest = min(len(a.keypoints), len(b.keypoints))
    least = max(geometry.LEAST_INLIERS, int(LEAST_SHARE_OF_KEYPOINTS * fewest))
    ours, theirs = (geometry.frame(one.width, one.height) for one in (a, b))
    for mirrored in (False, True):
        keypoints = a.keypoints.mirrored() if mirrored else a.keypoints
        if not (fit := geometry.align(keypoints, b.keypoints)):
            continue
        # An affine map fits a copy. A homography would also fit a second shot of the scene.
        matrix = _affine_map(keypoints.places[fit.ours], b.keypoints.places[fit.theirs])
        matrix = matrix @ _MIRROR if mirrored else matrix
        shared = geometry.overlap(matrix, ours, theirs)
        small, large = sorted(map(geometry.area, (geometry.warp(matrix, ours), theirs)))
        area = geometry.area(shared)
        if area >= (LEAST_INSET if area >= _WHOLE * small else LEAST_OVERLAP) * large:
            x, y = _laid_over(a.grey, b.grey, matrix, shared)
            yield _agreement(x, y, shared, len(fit.theirs) >= least)
        if len(fit.theirs) > _DECISIVE_MULTIPLE * least:
            return


def _agreement(x: Array, y: Array, within: Array, is_trusted: bool) -> float:
    """Of two aligned images. Unless the alignment `is_trusted`, their grain must bear it out."""
    grain = _share_of_grain(x, y)
    if grain < LEAST_SHARE_OF_GRAIN and not is_trusted:
        return 0.0
    share = agreement.share(agreement.correlations(x, y, np.eye(3), within), _LEAST_CORRELATION)
    if share < THRESHOLD and grain >= LEAST_SHARE_OF_GRAIN:
        is_toned = grain >= _TONED_GRAIN and share >= _TONED_SHARE
        if is_toned or _share_untouched(x, y) >= _LEAST_UNTOUCHED:
            return THRESHOLD
    return share


def _laid_over(ours: Array, theirs: Array, matrix: Array, within: Array) -> tuple[Array, Array]:
    """Both in the frame of `theirs`. Where `ours` does not reach, its edge is drawn out."""
    ours, theirs = at_equal_resolution(ours, theirs, matrix, within)
    matrix = in_pixels(matrix, ours, theirs)
    size, border = theirs.shape[::-1], cv2.BORDER_REPLICATE
    return cv2.warpAffine(ours, matrix[:2], size, None, cv2.INTER_LINEAR, border), theirs


def _share_of_grain(x: Array, y: Array) -> float:
    """Of the windows where both have some grain, the share in which it agrees."""
    x, y = _grain(x), _grain(y)
    ours, theirs, both = (cv2.blur(product, _GRAIN_WINDOW) for product in (x * x, y * y, x * y))
    counted = np.minimum(ours, theirs) > _FAINTEST_GRAIN
    cosines = both[counted] / np.sqrt(ours[counted] * theirs[counted])
    return np.count_nonzero(cosines > _LEAST_GRAIN_COSINE) / max(len(cosines), _FEWEST * x.size)


def _share_untouched(x: Array, y: Array) -> float:
    """Of the pixels at an edge in both, the share whose levels are about equal."""
    differences = cv2.absdiff(x, y)[np.minimum(_edges(x), _edges(y)) > _EDGE_LEVELS]
    return np.count_nonzero(differences <= _PLAIN_LEVELS) / max(len(differences), _FEWEST * x.size)


def _aspect(pixels: Array) -> float:
    return float(pixels.shape[1] / pixels.shape[0])


def _edges(grey: Array) -> Array:
    return cv2.morphologyEx(grey, cv2.MORPH_GRADIENT, _NEIGHBOURS)


def _grain(grey: Array) -> Array:
    return cv2.Sobel(grey, cv2.CV_32F, 1, 1)


def _affine_map(x: Array, y: Array) -> Array:
    """The least-squares affine map from points `x` to `y`, or the identity if it is singular."""
    source = np.column_stack([x.real, x.imag, np.ones(len(x))])
    matrix = np.vstack([np.linalg.lstsq(source, np.column_stack([y.real, y.imag]))[0].T, [0, 0, 1]])
    return matrix if abs(np.linalg.det(matrix)) > _LEAST_DETERMINANT else np.eye(3)


def _recoloured(a: Look, b: Look) -> bool:
    """The same simple shapes in other hues, as with a red and a blue icon.

    Grey matches any hue. So does a detailed picture, which has then been toned.
    """
    if all(np.mean(_edges(one.grey) > _EDGE_LEVELS) > _MOST_SIMPLE_EDGES for one in (a, b)):
        return False
    return a.hues is not None and b.hues is not None and bool(a.hues @ b.hues < _LEAST_HUE_COSINE)
