"""The magnitudes of a patch's Zernike moments up to order 4, which turning it leaves alone.

A(n, m) = (n + 1) · mean of (f − f̄)·R(n, m)(ρ)·e^(−imθ) over the inscribed disc, for grey f in
[0, 1]. The mean f̄ is taken out because, on whole pixels, a flat patch would not give 0. No
magnitude can pass √(n + 1) / 2, so that is the scale.
"""

from functools import cache
from math import comb

import numpy as np

from nearpix.index.arrays import Array
from nearpix.retrieval.descriptors.grid import Grid

ORDERS = ((1, 1), (2, 0), (2, 2), (3, 1), (3, 3), (4, 0), (4, 2), (4, 4))


def probe(grid: Grid) -> Array:
    """A row for each patch of `grid`, with a magnitude for each (n, m) of `ORDERS`."""
    return np.asarray(np.abs(grid.grey_patches @ _basis(grid.patch)).clip(max=1))


@cache
def _basis(patch: int) -> Array:
    """A column for each moment, which gives it when multiplied by a patch's grey values."""
    axis = (2 * np.arange(patch) + 1) / patch - 1
    points = np.add.outer(1j * axis, axis).ravel()
    disc, columns = np.abs(points) <= 1, []
    for n, m in ORDERS:
        half = (n - m) // 2
        terms = (
            (-1) ** k * comb(n - k, k) * comb(n - 2 * k, half - k) * np.abs(points) ** (n - 2 * k)
            for k in range(half + 1)
        )
        wave = sum(terms) * np.exp(-1j * m * np.angle(points))
        columns.append(disc * (wave - wave[disc].mean()) * 2 * np.sqrt(n + 1) / (255 * disc.sum()))
    return np.column_stack(columns)
