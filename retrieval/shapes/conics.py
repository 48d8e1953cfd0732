"""The line, circle or conic along the one edge in a window, with no edge detection.

A window is grey, (..., height, width), and spans −1 to 1 both ways, with y downwards. A curve
is the six coefficients of 1, x, y, x², y² and x·y in its equation, as a unit vector.
"""

from functools import cache

import numpy as np

from nearpix.index.arrays import Array
from nearpix.retrieval.shapes import moments
from nearpix.retrieval.shapes.moments import monomial, product, upsilon

TERMS = ((0, 0), (1, 0), (0, 1), (2, 0), (0, 2), (1, 1))


def line(windows: Array) -> Array:
    """Theorem 4: three moments are the coefficients. A flat window gives zeros."""
    return _unit(_moments(windows) @ _line_functions())


def circle(windows: Array) -> Array:
    """Theorem 5, for curves that are round in pixels. A line is the limit of one."""
    height, width = windows.shape[-2:]
    terms = np.eye(6, 4)
    terms[4, 3] = (height / width) ** 2
    return _unit(_least_violating(terms.T @ equations(windows) @ terms) @ terms.T)


def conic(windows: Array) -> Array:
    """Theorem 5, for any conic. Of a straight edge it gives that line, and any other."""
    return _least_violating(equations(windows))


def equations(windows: Array) -> Array:
    """The Appendix's matrices A, B and C, as (..., 3, 6, 6). Each row times the curve is 0."""
    values = _moments(windows) @ _functions()
    return np.asarray(values.reshape(*windows.shape[:-2], 3, len(TERMS), len(TERMS)))


def _moments(windows: Array) -> Array:
    return moments.of_windows(windows).reshape(*windows.shape[:-2], moments.POWERS**2)


def _unit(curves: Array) -> Array:
    return np.asarray(curves / np.sqrt((curves * curves).sum(axis=-1, keepdims=True) + 1e-24))


@cache
def _line_functions() -> Array:
    """Those of three entries of A, and none for the squares."""
    a = _functions().reshape(-1, 3, len(TERMS), len(TERMS))[:, 0]
    return np.pad(a[:, [1, 2, 0], [2, 0, 1]], ((0, 0), (0, 3)))


@cache
def _functions() -> Array:
    """A column of coefficients for each entry of those matrices."""
    one, z = monomial(0, 0), [monomial(*powers) for powers in TERMS]
    f = product(one - monomial(2, 0), one - monomial(0, 2))
    return np.array([upsilon(product(f, g), s, t).ravel() for g in z[:3] for s in z for t in z]).T


def _least_violating(matrices: Array) -> Array:
    rows = matrices.reshape(*matrices.shape[:-3], -1, matrices.shape[-1])
    return np.asarray(np.linalg.eigh(rows.swapaxes(-1, -2) @ rows)[1][..., 0])
