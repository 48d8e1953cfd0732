"""Laying one picture exactly on another.

A map is a 3 × 3 affine matrix from places in `other` to places in `keeper`, each as shares of its
picture's width and height.
"""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from nearpix.index.arrays import Array
from nearpix.retrieval.duplicates import resizers
from nearpix.retrieval.duplicates.examined import WHOLE, Edges, Examined, grey
from nearpix.retrieval.matching import geometry

COARSE_PIXELS, MIDDLE_PIXELS = 12_000, 200_000
_GLANCE = 32  # The side of the thumbnails by which a turn is chosen.
_TIED_TURNS = 0.003  # A picture may be nearly symmetric.
_LEAST_GLANCE, _LEAST_MATCH, _SURE_MATCH = 0.5, 0.6, 0.93  # Correlations.
_SAMPLES = 2500
_STEPS = 7
_LEAST_GAIN = 0.1  # The share of the mismatch that a step must remove.
_SETTLED = 0.07  # A correction of fewer pixels than this is not made.
_SEAM = 3  # So many pixels beside a cut or a border are mixed with what lies beyond.
_SHORTEST_SIDE = 8

_FLIPS = [
    np.array([[1 - 2 * x, 0, x], [0, 1 - 2 * y, y], [0, 0, 1.0]]) for y in (0, 1) for x in (0, 1)
]
_TURNS = _FLIPS + [flip[[1, 0, 2]] for flip in _FLIPS]


@dataclass(frozen=True, eq=False)
class Overlay:
    """Two pictures in RGB on one grid, which is upright in `other` and covers what they share.

    Attributes:
        shared: 1 where both are known, and else 0.
        to_other: The map from the grid's pixels to places in `other`.
        scales: The grid's pixels to one of `keeper`'s as decoded, and to one of `other`'s.
        may_jitter: Whether one was resized in a way that could not be repeated for the other.
    """

    keeper: Array
    other: Array
    shared: Array
    to_other: Array
    scales: tuple[float, float]
    may_jitter: bool


def align(keeper: Examined, other: Examined) -> Array | None:
    """The map under which the two agree best, or None if there is no good one."""
    best, best_match = None, _LEAST_MATCH
    for guesses in (_frame_maps(keeper, other), _keypoint_maps(keeper, other)):
        for guess in guesses:
            matrix, match = refined(keeper, other, guess, COARSE_PIXELS)
            if match > best_match + _TIED_TURNS:
                best, best_match = matrix, match
            elif best is None and is_turn(guess) and _are_alike(keeper, other, guess):
                best = guess  # They have no detail to match.
        if best_match > _SURE_MATCH:
            break
    if best is None or (is_turn(best) and max(keeper.rgb.size, other.rgb.size) < COARSE_PIXELS):
        return best
    return refined(keeper, other, best, MIDDLE_PIXELS)[0]


def lay(keeper: Examined, other: Examined, matrix: Array, pixels: int) -> Overlay | None:
    """At the resolution of the coarser, and in at most `pixels`. None if they share too little."""
    spans = np.hypot(*(matrix[:2, :2] * np.array(keeper.size)[:, None]))
    left, top, right, bottom = shared_edges(keeper, other, matrix)
    if right <= left or bottom <= top:
        return None
    full = np.minimum(other.size, spans)
    full *= min(1, math.sqrt(pixels / (full.prod() * (right - left) * (bottom - top))))
    width, height = np.maximum(np.rint(full), 1).astype(int).tolist()
    x, y = round(left * width), round(top * height)
    size = round(right * width) - x, round(bottom * height) - y
    is_whole = is_turn(matrix) and keeper.known == other.known == WHOLE
    if min(size) < (1 if is_whole else _SHORTEST_SIDE):
        return None
    to_other = from_pixels((width, height)) @ np.array([[1, 0, x], [0, 1, y], [0, 0, 1]])
    across, down = np.rint(np.hypot(*np.linalg.inv(matrix @ to_other)[:2, :2])).astype(int).tolist()
    source_size = max(across, 1), max(down, 1)
    to_source = np.linalg.inv(from_pixels(source_size)) @ matrix @ to_other
    theirs = other.resized((width, height))[y : y + size[1], x : x + size[0]]
    scales = (
        math.sqrt(across * down / keeper.luma.size),
        math.sqrt(width * height / other.luma.size),
    )
    is_resized = not math.isclose(*scales, rel_tol=0.005)
    can_repeat = is_whole and scales[1] == 1 and keeper.rgb.shape[:2] == keeper.luma.shape
    if is_resized and can_repeat and pixels > COARSE_PIXELS:
        turned = warped(theirs, np.linalg.inv(to_source), source_size)
        source = resizers.reduced_like(keeper.rgb, turned)
    else:
        source = keeper.resized(source_size)
    shared = np.ones(size[::-1], np.uint8)
    if not is_whole:
        inside = np.zeros(source.shape[:2], np.uint8)
        inside[window(keeper.known, inside.shape)] = 1
        shared = cv2.warpAffine(inside, to_source[:2], size, flags=cv2.WARP_INVERSE_MAP)
        shared = cv2.erode(shared, np.ones((3, 3)), iterations=_SEAM, borderValue=(0,))
    ours = warped(source, to_source, size, cv2.INTER_CUBIC)
    return Overlay(ours, theirs, shared, to_other, scales, is_resized and not can_repeat)


def refined(keeper: Examined, other: Examined, matrix: Array, pixels: int) -> tuple[Array, float]:
    """The map after Gauss-Newton steps on a grid of `pixels`, and how their detail correlates."""
    best = matrix, 0.0
    for number in range(_STEPS):
        if (laid := lay(keeper, other, matrix, pixels)) is None:
            break
        step, match = _correction(laid)
        # On a smooth slope, noise asks for steps too, but they do not help.
        if match > best[1] + _LEAST_GAIN * (1 - best[1]) or not number:
            best = matrix, match
        elif match < best[1]:
            break
        height, width = laid.shared.shape
        moved = np.abs((step - np.eye(3)) @ corners((0, 0, width, height))).max()
        if not moved or moved > max(width, height) / 8:
            break
        matrix = matrix @ laid.to_other @ step @ np.linalg.inv(laid.to_other)
    return best


def _correction(laid: Overlay) -> tuple[Array, float]:
    """One step, in the grid's pixels. Gain and blur are fitted with it, lest they pull on it."""
    a, b = (_band(grey(rgb)) for rgb in (laid.keeper, laid.other))
    dx, dy = cv2.Sobel(a, -1, 1, 0, scale=1 / 8), cv2.Sobel(a, -1, 0, 1, scale=1 / 8)
    slopes = ((np.abs(dx) + np.abs(dy)) * laid.shared).ravel()
    # An odd stride does not keep to a few columns.
    places = np.flatnonzero(slopes > max(0.3, slopes.mean()))
    places = places[:: len(places) // _SAMPLES | 1]
    if len(places) < 30:
        return np.eye(3), 0.0
    height, width = a.shape
    y, x = np.divmod(places, width)
    u, v = x / width - 0.5, y / height - 0.5
    gx, gy, ours, theirs, curve = (p.take(places) for p in (dx, dy, a, b, cv2.Laplacian(a, -1)))
    terms = np.array([gx * u, gx * v, gx, gy * u, gy * v, gy, ours, curve])
    weights = np.ones(len(places))
    for _ in range(3):
        normal = (terms * weights) @ terms.T
        normal += np.eye(8) * (1e-4 * normal[:6, :6].trace() + 1e-9)
        fit = np.linalg.solve(normal, (terms * weights) @ theirs)
        errors = np.abs(theirs - fit @ terms)
        weights = 1 / (1 + (errors / (2 * errors.mean() + 1e-6)) ** 2) ** 2
    energy = float((weights * ours) @ ours * ((weights * theirs) @ theirs))
    match = float((weights * ours) @ theirs) / math.sqrt(energy + 1e-9)
    if fit[6] < 0.1:
        return np.eye(3), 0.0
    shift = fit[:6].reshape(2, 3) / fit[6]
    centred = np.array([[1 / width, 0, -0.5], [0, 1 / height, -0.5], [0, 0, 1]])
    # It is measured where there is detail. A few words on a page say little of its corners.
    moves = shift @ np.array([u, v, np.ones(len(u))])
    if np.sqrt(np.mean(moves**2) * 2) < _SETTLED:
        return np.eye(3), match
    return np.eye(3) + np.vstack([shift @ centred, np.zeros(3)]), match


def _band(luma: Array) -> Array:
    """Without the finest detail, which resampling changes, or the coarsest, which toning does."""
    values = cv2.GaussianBlur(luma.astype(np.float32), (7, 7), 1.2)
    return np.asarray(values - cv2.blur(values, (11, 11)))


def _frame_maps(keeper: Examined, other: Examined) -> Iterator[Array]:
    """Frame on frame, turned in the likeliest ways. If those are poor, also without borders."""
    scored = list(_turns(keeper, WHOLE, other, WHOLE))
    if max(score for score, _ in scored) < 0.98:
        boxes = itertools.product(
            *(dict.fromkeys((WHOLE, one.inside_border)) for one in (keeper, other))
        )
        for ours, theirs in list(boxes)[1:]:
            scored += _turns(keeper, ours, other, theirs)
    least = max(score for score, _ in scored) - _TIED_TURNS
    if least < _LEAST_GLANCE:
        yield scored[0][1]
    else:
        yield from [matrix for score, matrix in scored if score >= least][:8]


def _turns(
    keeper: Examined, ours: Edges, other: Examined, theirs: Edges
) -> Iterator[tuple[float, Array]]:
    """Each way to lay one box on the other, after the correlation of their thumbnails."""
    (a, known_a), (b, known_b) = _glance(keeper, ours), _glance(other, theirs)
    grid, sides = from_pixels((_GLANCE, _GLANCE)), _onto(ours)
    for turn in _TURNS:
        turned = np.linalg.inv(grid) @ turn @ grid
        both = known_b & warped(known_a, turned, a.shape) > 0
        x, y = warped(a, turned, a.shape)[both], b[both]
        matrix, score = sides @ turn @ np.linalg.inv(_onto(theirs)), 0.0
        if len(x):
            x, y = x - x.mean(), y - y.mean()
            score = float(x @ y / math.sqrt((x @ x) * (y @ y) + 1e-6))
        yield score - 2 * _TIED_TURNS * (squeeze(keeper, other, matrix) > 0.1), matrix


def _glance(one: Examined, edges: Edges) -> tuple[Array, Array]:
    """A thumbnail of a box, and a mask of what is known of it."""
    size = _GLANCE, _GLANCE
    if edges == WHOLE:
        small = one.resized(size)
    else:
        small = cv2.resize(
            one.rgb[window(edges, one.rgb.shape)], size, interpolation=cv2.INTER_AREA
        )
    known = np.zeros(size, np.uint8)
    known[window(one.known if edges == WHOLE else WHOLE, size)] = 1
    return grey(small).astype(np.float32), known


def _are_alike(keeper: Examined, other: Examined, matrix: Array) -> bool:
    laid = lay(keeper, other, matrix, _GLANCE**2)
    return laid is not None and bool(cv2.absdiff(laid.keeper, laid.other).mean() < 6)


def _keypoint_maps(keeper: Examined, other: Examined) -> Iterator[Array]:
    ours, theirs = keeper.keypoints, other.keypoints
    in_keeper, in_other = (
        np.diag([*np.hypot(*one.size) / np.array(one.size), 1]) for one in (keeper, other)
    )
    for keypoints, flip in ((theirs, 1), (theirs.mirrored(), -1)):
        if fit := geometry.align(keypoints, ours):
            x, y = (
                geometry.pairs(keypoints.places[fit.ours]),
                geometry.pairs(ours.places[fit.theirs]),
            )
            affine, _ = cv2.estimateAffinePartial2D(x, y, ransacReprojThreshold=0.01)
            if affine is not None and np.linalg.det(affine[:, :2]) > 1e-3:
                matrix = np.vstack([affine, [0, 0, 1]]) @ np.diag([1, flip, 1])
                yield in_keeper @ matrix @ np.linalg.inv(in_other)
                if len(x) > 3 * geometry.LEAST_INLIERS:
                    return


def squeeze(keeper: Examined, other: Examined, matrix: Array) -> float:
    """By what share one direction is stretched more than another."""
    linear = np.diag(keeper.size) @ matrix[:2, :2] / other.size
    most, least = np.linalg.svd(linear, compute_uv=False)
    return float(most / least - 1)


def shared_edges(keeper: Examined, other: Examined, matrix: Array) -> Edges:
    """The box in `other` around what both show."""
    theirs = (np.linalg.inv(matrix) @ corners(keeper.known))[:2]
    left, top = np.maximum(theirs.min(axis=1), other.known[:2])
    right, bottom = np.minimum(theirs.max(axis=1), other.known[2:])
    return left, top, right, bottom


def corners(edges: Edges) -> Array:
    """One in each column, as a map takes them."""
    left, top, right, bottom = edges
    return np.array([[left, right, right, left], [top, top, bottom, bottom], [1, 1, 1, 1]], float)


def window(edges: Edges, shape: tuple[int, ...]) -> tuple[slice, slice]:
    """The rows and columns of an array that a box covers."""
    left, top, right, bottom = np.rint(np.multiply(edges, shape[1::-1] * 2)).astype(int)
    return slice(top, bottom), slice(left, right)


def from_pixels(size: tuple[int, ...]) -> Array:
    """The map from a pixel's column and row to the place of its centre."""
    width, height = size
    return np.array([[1 / width, 0, 0.5 / width], [0, 1 / height, 0.5 / height], [0, 0, 1]])


def warped(values: Array, to_source: Array, size: tuple[int, ...], method: int = 0) -> Array:
    """`values` on a grid of `size`, given the map from that grid's pixels to theirs."""
    is_exact = np.abs(to_source - np.rint(to_source)).max() < 1e-6
    flags = cv2.WARP_INVERSE_MAP | (cv2.INTER_NEAREST if is_exact else method)
    return cv2.warpAffine(values, to_source[:2], size, flags=flags, borderMode=cv2.BORDER_REPLICATE)


def _onto(edges: Edges) -> Array:
    left, top, right, bottom = edges
    return np.array([[right - left, 0, left], [0, bottom - top, top], [0, 0, 1]])


def is_turn(matrix: Array) -> bool:
    """Whether a map lays frame on frame."""
    return bool(np.abs(matrix - np.array(_TURNS)).max(axis=(1, 2)).min() < 1e-9)
