"""An image's layout in 64 bytes: its lowest DCT coefficients.

Resizing, squeezing and toning hardly change them. Turning and mirroring only swap them and their
signs, so one gist serves for all eight orientations.
"""

import cv2
import numpy as np

from nearpix.index.arrays import Array
from nearpix.retrieval.vectors import unit

FREQUENCIES = 8
_SIDE = 32
# Coarse coefficients dwarf fine ones, so each is raised by its frequency.
_GAINS = np.hypot.outer(*[np.arange(FREQUENCIES, dtype=np.float32)] * 2)
# This stands in the place of the mean. It outweighs noise, so all flat images have one gist.
_FLOOR = 60.0
_FLIP = (-1) ** np.arange(FREQUENCIES)
_SIGNS = np.array(
    [np.outer(down, across) for down in (_FLIP**2, _FLIP) for across in (_FLIP**2, _FLIP)]
)
# A line of a border differs from the corner by less than this many grey levels on average.
_BORDER_DEVIATION = 6
_INNER_SHARES = 0.15, 0.97

Window = tuple[slice, slice]


def gist(grey: Array) -> Array:
    """The gist of an image, as 8 × 8 of int8."""
    small = cv2.resize(grey.astype(np.float32), (_SIDE, _SIDE), interpolation=cv2.INTER_AREA)
    coefficients = cv2.dct(small)[:FREQUENCIES, :FREQUENCIES] * _GAINS
    coefficients[0, 0] = _FLOOR
    return np.asarray(np.rint(coefficients * (127 / np.abs(coefficients).max())), np.int8)


def whole_and_inner(grey: Array) -> Array:
    """The gists of an image and of its `inner` picture, which are equal if it has none."""
    whole, window = gist(grey), inner(grey)
    return np.array([whole, whole if window is None else gist(grey[window])])


def is_flat(gists: Array) -> Array:
    """For each gist, whether its image is of about one level all over."""
    return np.asarray(gists[:, 0, 0] == np.iinfo(np.int8).max)


def inner(grey: Array) -> Window | None:
    """The largest block that stands on a plain ground, as in a frame or a screenshot."""
    deviations = cv2.absdiff(grey, np.full_like(grey, grey[0, 0]))
    rows = _longest_run(deviations.mean(axis=1) > _BORDER_DEVIATION)
    if rows.start == rows.stop:
        return None
    window = rows, _longest_run(deviations[rows].mean(axis=0) > _BORDER_DEVIATION)
    least, most = _INNER_SHARES
    return window if least < grey[window].size / grey.size < most else None


def cosines(a: Array, b: Array) -> Array:
    """For gists in pairs, the cosine in each orientation of `a`, as `oriented` numbers them."""
    a, b = (unit(one.reshape(-1, FREQUENCIES**2)).reshape(one.shape) for one in (a, b))
    products = np.stack([a * b, a.swapaxes(-1, -2) * b], axis=-3)
    found = products.reshape(-1, FREQUENCIES**2) @ _SIGNS.reshape(4, -1).T.astype(np.float32)
    return np.asarray(found.reshape(*products.shape[:-3], 8))


def oriented(grid: Array, orientation: int) -> Array:
    """A grid in one of its eight orientations, of which 0 is its own."""
    grid = grid.swapaxes(0, 1) if orientation & 4 else grid
    return grid[:: -1 if orientation & 2 else 1, :: -1 if orientation & 1 else 1]


def invariants(gists: Array) -> Array:
    """For each gist, a unit vector that is the same in every orientation."""
    sizes = np.abs(gists.astype(np.float32))
    above = np.triu(np.ones(gists.shape[1:], bool))
    swapped = sizes.swapaxes(1, 2)
    ordered = np.where(above, np.maximum(sizes, swapped), np.minimum(sizes, swapped))
    return unit(ordered.reshape(-1, FREQUENCIES**2))


def _longest_run(mask: Array) -> slice:
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2)
    return slice(*max(edges.tolist(), key=lambda run: run[1] - run[0], default=(0, 0)))
