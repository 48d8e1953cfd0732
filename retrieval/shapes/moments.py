"""Moment functions, after Popovici and Withers (chapter 11).

A window is the square −1 ≤ x, y ≤ 1. A polynomial is an array whose [a, b] multiplies xᵃ·yᵇ.
"""

from functools import lru_cache

import numpy as np
from numpy.polynomial.polynomial import polyder

from nearpix.index.arrays import Array

POWERS = 8  # No function here has a higher power of x or of y than 7.


def monomial(a: int, b: int) -> Array:
    """xᵃ·yᵇ."""
    result = np.zeros((POWERS, POWERS))
    result[a, b] = 1
    return result


def product(p: Array, q: Array) -> Array:
    """Of two polynomials."""
    result = np.zeros((2 * POWERS, 2 * POWERS))
    for a, b in np.argwhere(p):
        result[a : a + POWERS, b : b + POWERS] += p[a, b] * q
    return result[:POWERS, :POWERS]


def upsilon(f: Array, s: Array, z: Array) -> Array:
    """Theorem 5's moment function: ([s·z_y − z·s_y]·F)_x − ([s·z_x − z·s_x]·F)_y.

    If F is 0 at the window's border and the edge obeys Σ pₙ·zₙ = 0, then for any s the moments
    uₙ of these functions obey Σ pₙ·uₙ = 0.
    """

    def term(inner: int, outer: int) -> Array:
        cross = product(s, _derivative(z, inner)) - product(z, _derivative(s, inner))
        return _derivative(product(cross, f), outer)

    return term(1, 0) - term(0, 1)


def of_windows(windows: Array) -> Array:
    """For grey windows (..., height, width), the integrals of brightness times each xᵃ·yᵇ.

    Each pixel counts as a square of one brightness, so a flat window has no edge at all.
    """
    along_y, along_x = map(_pixel_integrals, windows.shape[-2:])
    return np.asarray(along_x @ windows.swapaxes(-1, -2) @ along_y.T)


@lru_cache
def _pixel_integrals(pixels: int) -> Array:
    exponents = np.arange(1, POWERS + 1)[:, None]
    return np.diff(np.linspace(-1, 1, pixels + 1) ** exponents / exponents)


def _derivative(p: Array, axis: int) -> Array:
    return np.insert(polyder(p, axis=axis), POWERS - 1, 0, axis=axis)
