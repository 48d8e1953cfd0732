"""The objects that two otherwise different images share (Paradowski and Śluzek, chapter 9).

Each triangle of matched keypoints gives an affine map. One object's triangles give the same map,
so the maps, decomposed into turns, scales and a shift, pile up in one place of a histogram.
"""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import cv2
import numpy as np

from nearpix.index.arrays import Array
from nearpix.retrieval.matching import geometry
from nearpix.retrieval.sources.decoding import Picture

# SIFT's time goes with the area. A narrower first blur than its usual 1.6 finds in these pixels
# what that would in 800 × 600. Fewer pixels than these lose small objects.
PIXELS, _FIRST_BLUR = 600 * 450, 1.2
# Lengths are shares of an image's diagonal.
_MOST_KEYPOINTS, _LEAST_CONTRAST = 4000, 0.03
_SAME_PLACE = 0.005
NEIGHBOURS = 24  # A match forms triangles with this many of the nearest.
SHORTEST_SIDE, LONGEST_SIDE = 0.01, 0.4
LEAST_SINE = 0.25  # Of a triangle's smallest angle.
LEAST_TRIANGLES = 6  # In a bin that counts as full.
_LEAST_PEAK_MATCHES = 5
_LEAST_SHARED_MATCHES = 3  # Between two peaks that are one object.
LEAST_MATCHES = 7  # In a fragment.
_LEAST_ANISOTROPY = 0.04
_REPROJECTION_PIXELS = 15
# A match is isolated if its second neighbour is farther than this, and than so many medians.
_ISOLATED_GAP, _ISOLATED_MEDIANS = 0.03, 4
_MOST_ELONGATION = 2
# The bins of γ, θ, the two linearised scales and the shift.
BINS = np.array([np.pi / 45, np.pi / 6, 0.1, 0.1, 0.02, 0.02])
# How many bins each axis has before it wraps round. Only the two angles get that far.
_BIN_COUNTS = np.array([90, 6, 1024, 1024, 1024, 1024])


@dataclass(frozen=True)
class Fragment:
    """A shared object's outline in each image's pixels, and its number of keypoint matches."""

    outline_a: list[tuple[float, float]]
    outline_b: list[tuple[float, float]]
    matches: int


def shared_fragments(a: Picture, b: Picture) -> list[Fragment]:
    """Each object that the pictures `a` and `b` both show, the most matches first."""
    ours, theirs = _mutual_matches(a, b)
    corners = _triangles(ours, theirs)
    if not len(corners):
        return []
    centre = geometry.frame(a.width, a.height).mean()
    peaks = _peaks(
        np.rint(decompose(*affine_maps(ours[corners] - centre, theirs[corners])) / BINS).astype(int)
    )
    groups = [np.unique(corners[peaks == peak]) for peak in np.unique(peaks[peaks >= 0])]
    fragments = []
    for group in _merged([g for g in groups if len(g) >= _LEAST_PEAK_MATCHES], ours, theirs):
        group = _without_outliers(group, ours, theirs)
        if len(group) >= LEAST_MATCHES and not _is_sliver(geometry.hull(ours[group])):
            outlines = [
                geometry.in_pixels(geometry.hull(points[group]), p.width, p.height)
                for points, p in ((ours, a), (theirs, b))
            ]
            fragments.append(Fragment(outlines[0], outlines[1], len(group)))
    return sorted(fragments, key=lambda fragment: -fragment.matches)


def affine_maps(ours: Array, theirs: Array) -> tuple[Array, Array]:
    """The linear parts and the shifts of the affine maps from triangles `ours` to `theirs`.

    Each row of either is one triangle's three corners, as complex numbers.
    """
    (u, v), (s, t) = ((points[:, 1:] - points[:, :1]).T for points in (ours, theirs))
    # Cramer's rule, for the map that takes the sides u and v to s and t.
    determinant = _cross(u, v)
    of_x, of_y = (s * v.imag - t * u.imag) / determinant, (t * u.real - s * v.real) / determinant
    shift = theirs[:, 0] - of_x * ours[:, 0].real - of_y * ours[:, 0].imag
    linear = np.array([[of_x.real, of_y.real], [of_x.imag, of_y.imag]]).transpose(2, 0, 1)
    return linear, np.column_stack([shift.real, shift.imag])


def decompose(linear: Array, shift: Array) -> Array:
    """γ, θ, zx, zy and the shift, where linear = Rot(γ)·Rot(−θ)·S·Rot(θ) (eqs. 17 to 21).

    This is the SVD of a 2 × 2 matrix in closed form: the map is z → p·z + q·z̄, and its singular
    values are |p| ± |q|.
    """
    (a, b), (c, d) = linear.transpose(1, 2, 0)
    p, q = (a + d + 1j * (c - b)) / 2, (a - d + 1j * (c + b)) / 2
    scales = np.array([np.abs(p) + np.abs(q), np.abs(np.abs(p) - np.abs(q))]).clip(1e-3, 1e3)
    # Equal scales have no axis, and noise would scatter θ over all its bins.
    theta = np.where(
        np.abs(q) > _LEAST_ANISOTROPY * np.abs(p), np.angle(p * q.conj()) / 2 % np.pi, 0
    )
    return np.column_stack(
        [np.angle(p), theta, *np.where(scales >= 1, scales - 1, 1 - 1 / scales), shift]
    )


def _mutual_matches(a: Picture, b: Picture) -> tuple[Array, Array]:
    """The places, in `a` and in `b`, of keypoints that are each other's nearest neighbours."""
    with ThreadPoolExecutor(2) as pool:
        (ours, x), (theirs, y) = pool.map(_sift, (a, b))
    if not len(ours) or not len(theirs):
        return np.empty(0, complex), np.empty(0, complex)
    cosines = x @ y.T
    nearest = cosines.argmax(axis=1)
    # An argmax down the columns would first copy the whole matrix.
    mutual = np.flatnonzero(cosines[np.arange(len(ours)), nearest] == cosines.max(axis=0)[nearest])
    mutual = mutual[np.unique(nearest[mutual], return_index=True)[1]]  # Of equals, the first.
    # SIFT gives one place several keypoints, whose matches would support each other. The chapter
    # divides a weight among them; here only one is kept.
    cells = np.round(np.column_stack([ours[mutual], theirs[nearest[mutual]]]) / _SAME_PLACE)
    mutual = mutual[np.unique(cells.view(float), axis=0, return_index=True)[1]]
    return ours[mutual], theirs[nearest[mutual]]


def _sift(picture: Picture) -> tuple[Array, Array]:
    """The keypoints' places, and their RootSIFT descriptors."""
    grey = picture.working_grey(PIXELS)
    sift = cv2.SIFT.create(_MOST_KEYPOINTS, contrastThreshold=_LEAST_CONTRAST, sigma=_FIRST_BLUR)
    points, vectors = sift.detectAndCompute(grey, None)
    if not points:
        return np.empty(0, complex), np.empty((0, 128))
    places = np.array([complex(*point.pt) for point in points]) / np.hypot(*grey.shape)
    return places, np.sqrt(vectors / np.maximum(vectors.sum(axis=1, keepdims=True), 1))


def _triangles(ours: Array, theirs: Array) -> Array:
    """Triples of matches that are neighbours in both images, and well shaped in both."""
    if len(ours) < LEAST_MATCHES:
        return np.empty((0, 3), int)
    both = np.hstack([geometry.pairs(ours), geometry.pairs(theirs)])
    near = _nearest(both, min(NEIGHBOURS, len(both) - 1))[1]
    second, third = np.triu_indices(near.shape[1], 1)
    windings = []
    for points in (ours.astype(np.complex64), theirs.astype(np.complex64)):
        spokes = points[near] - points[:, None]
        u, v = spokes.take(second, axis=1), spokes.take(third, axis=1)
        a, b, c, twice_area = np.abs(u), np.abs(v), np.abs(u - v), _cross(u, v)
        shortest, longest = np.minimum(np.minimum(a, b), c), np.maximum(np.maximum(a, b), c)
        well_sized = (shortest > SHORTEST_SIDE) & (longest < LONGEST_SIDE)
        # The smallest angle lies between the two longer sides.
        well_shaped = np.abs(twice_area) * shortest > LEAST_SINE * a * b * c
        windings.append(np.sign(twice_area) * (well_sized & well_shaped))
    first, pair = np.nonzero(windings[0] * windings[1] > 0)
    corners = np.sort(np.column_stack([first, near[first, second[pair]], near[first, third[pair]]]))
    return corners[np.unique(corners @ len(both) ** np.arange(3), return_index=True)[1]]


def _cross(u: Array, v: Array) -> Array:
    return np.asarray(u.real * v.imag - u.imag * v.real)


def _nearest(points: Array, count: int) -> tuple[Array, Array]:
    """The distances to each point's `count` nearest others, and their indices.

    For a few thousand points, trying every pair takes less time than importing a k-d tree.
    """
    gaps, indices = cv2.batchDistance(points, points, cv2.CV_32F, K=count + 1)
    return gaps[:, 1:], indices[:, 1:]


def _peaks(cells: Array) -> Array:
    """For each map, its group of full bins that touch along an axis, or −1.

    Only the bins in use exist, each under a key that its six indices hash to.
    """

    def keys(indices: Array) -> Array:
        return np.asarray(np.ravel_multi_index(tuple(indices.T), _BIN_COUNTS, mode="wrap"))

    used, first, members, counts = np.unique(
        keys(cells), return_index=True, return_inverse=True, return_counts=True
    )
    full = np.flatnonzero(counts >= LEAST_TRIANGLES)
    labels = np.full(len(used), -1)
    if len(full):
        beside = np.array([keys(cells[first[full]] + step) for step in np.eye(6, dtype=int)])
        places = np.searchsorted(used[full], beside).clip(max=len(full) - 1)
        touching = used[full][places] == beside
        labels[full] = _components(len(full), np.nonzero(touching)[1], places[touching])
    return np.asarray(labels[members])


def _components(nodes: int, starts: Array, ends: Array) -> Array:
    """For each node of an undirected graph, the least node that it is connected to."""
    least = np.arange(nodes)
    while (least[starts] != least[ends]).any():
        np.minimum.at(least, starts, least[ends])
        np.minimum.at(least, ends, least[starts])
    return least


def _merged(groups: list[Array], ours: Array, theirs: Array) -> list[Array]:
    """Join groups that share matches, or whose outlines overlap by half in both images."""

    def one_object(g: Array, h: Array) -> bool:
        if len(np.intersect1d(g, h)) >= _LEAST_SHARED_MATCHES:
            return True
        hulls = [(geometry.hull(points[g]), geometry.hull(points[h])) for points in (ours, theirs)]
        return all(
            geometry.shared_area(x, y) >= min(geometry.area(x), geometry.area(y)) / 2
            for x, y in hulls
        )

    objects: list[Array] = []
    for group in sorted(groups, key=len, reverse=True):
        while (
            same := next((i for i, o in enumerate(objects) if one_object(o, group)), None)
        ) is not None:
            group = np.union1d(group, objects.pop(same))
        objects.append(group)
    return objects


def _without_outliers(group: Array, ours: Array, theirs: Array) -> Array:
    """One wrong match that chanced into a full bin would stretch the whole outline."""
    a, b = (geometry.pairs(one[group]) * geometry.NOMINAL_DIAGONAL for one in (ours, theirs))
    _, agreeing = cv2.estimateAffine2D(a, b, ransacReprojThreshold=_REPROJECTION_PIXELS)
    group = group[agreeing.ravel() > 0]
    if len(group) < LEAST_MATCHES:
        return group
    gaps = _nearest(geometry.pairs(ours[group]), 2)[0][:, 1]
    return np.asarray(group[gaps < max(_ISOLATED_MEDIANS * np.median(gaps), _ISOLATED_GAP)])


def _is_sliver(outline: Array) -> bool:
    """Whether Malinowska's shape coefficient, 0 for a disc, is over `_MOST_ELONGATION`."""
    perimeter = cv2.arcLength(geometry.pairs(outline), closed=True)
    disc_perimeter = 2 * np.sqrt(np.pi * geometry.area(outline))
    return bool(perimeter > (1 + _MOST_ELONGATION) * disc_perimeter)
