"""Where keypoints are taken: an image's corners, and whether each stands on a plain backdrop.

Points are x + iy, in pixels.
"""

import cv2
import numpy as np

from nearpix.index.arrays import Array

MARGIN = 10  # No corner is taken within this many pixels of an image's edge.
_WINDOW, _FAINTEST_RESPONSE = 5, 2e-5
_CELL_SIDE = 56  # At the working size, this gives about 7 × 5 cells.

# A backdrop is looked for on about this many pixels. It is a connected stretch in which no
# neighbours differ by more than a few grey levels, and which covers a share of the image.
_BACKDROP_PIXELS, _BACKDROP_RANGE, _LEAST_BACKDROP_SHARE = 128 * 96, 8, 0.06
_LEAST_SHARE_OF_PATCH = 0.08
_NEIGHBOURS = np.ones((3, 3), np.uint8)


def strongest(grey: Array, most: int) -> tuple[Array, Array]:
    """The places, to a fraction of a pixel, and the responses of the `most` salient corners."""
    response = cv2.cornerMinEigenVal(cv2.GaussianBlur(grey, (3, 3), 0), _WINDOW)
    peaks = (response == cv2.dilate(response, _NEIGHBOURS)) & (response > _FAINTEST_RESPONSE)
    peaks[:MARGIN], peaks[-MARGIN:], peaks[:, :MARGIN], peaks[:, -MARGIN:] = (False,) * 4
    flat, width, at = response.ravel(), grey.shape[1], np.flatnonzero(peaks)
    if len(at) > most:
        at = at[most_salient(at % width + 1j * (at // width), flat[at], most)]

    def offset(stride: int) -> Array:
        """How far from each peak a parabola through it and its two neighbours is highest."""
        before, after = flat[at - stride], flat[at + stride]
        return np.asarray((after - before) / np.maximum(4 * flat[at] - 2 * (before + after), 1e-12))

    places = at % width + offset(1) + 1j * (at // width + offset(width))
    return places.astype(np.complex64), flat[at]


def most_salient(places: Array, strengths: Array, count: int) -> Array:
    """The indices of the `count` strongest, once each is divided by its rank in its own cell.

    Strong corners are those that another view finds again. The division leaves some for the faint
    parts of the image, which a crop may show.
    """
    cells = (places.real // _CELL_SIDE * 256 + places.imag // _CELL_SIDE).astype(np.uint16)
    order = np.argsort(-strengths, kind="stable")
    order = order[np.argsort(cells[order], kind="stable")]
    ranks = np.arange(1, len(order) + 1) - np.searchsorted(cells[order], cells[order])
    return np.asarray(order[np.argsort(-strengths[order] / ranks, kind="stable")[:count]])


def on_backdrop(grey: Array, places: Array, reaches: Array) -> Array:
    """Whether a plain backdrop shows within each of `reaches` of each of `places`.

    Such a patch holds mostly a thing's silhouette, which it has in common with others of its kind.
    """
    step = max(1, round((grey.size / _BACKDROP_PIXELS) ** 0.5))
    small = cv2.blur(grey, (step, step))[step // 2 :: step, step // 2 :: step]
    plain = cv2.morphologyEx(small, cv2.MORPH_GRADIENT, _NEIGHBOURS) <= _BACKDROP_RANGE
    _, labels = cv2.connectedComponents(plain.view(np.uint8), connectivity=4)
    large = np.bincount(labels.ravel()) > _LEAST_BACKDROP_SHARE * small.size
    sums = cv2.integral((large.take(np.asarray(labels)) & plain).view(np.uint8))
    (left, right), (top, bottom) = (
        np.rint(np.array([middle - reaches, middle + reaches]) / step).astype(int).clip(0, side)
        for middle, side in ((places.real, small.shape[1]), (places.imag, small.shape[0]))
    )
    covered = sums[bottom, right] - sums[top, right] - sums[bottom, left] + sums[top, left]
    return np.asarray(covered > _LEAST_SHARE_OF_PATCH * (right - left) * (bottom - top))
