"""Compiled loops over L1 distances, for every measure on classic or custom probes.

A set is passed as (probes, parts), so that the inner loops run along the parts. Classic probes
are int16, which fits twice as many in a register as the float32 of custom ones. `periods` has the
length of each circular probe's circle, and 0 for the others, in the same type.

`x` and `y` are single sets, and `ys` is a stack of them, of shape (sets, probes, parts). Weights
have one value for each part. `epsilon` is the tolerance, in the probes' own units.
"""

import numpy as np

from nearpix.index.arrays import Array
from nearpix.retrieval.jit import kernel

_BLOCK = 64  # How many parts `within_self` takes at a time.


@kernel
def distances(x: Array, part: int, y: Array, periods: Array, out: Array) -> None:
    """Fill `out` with the distances from one part of x to the last `len(out)` parts of y."""
    # Numba widens small integers at each step. Casting them back lets SIMD take more at once, as
    # do unsigned indices, which need no test for a negative value.
    narrow, first = out.dtype.type, np.uint64(y.shape[1] - len(out))
    count = np.uint64(len(out))
    for j in range(count):
        out[j] = 0
    probe = 0
    while probe < len(periods):
        a, period = x[probe, part], periods[probe]
        if period:
            for j in range(count):
                gap = narrow(abs(narrow(a - y[probe, first + j])))
                out[j] += min(gap, narrow(period - gap))
        elif probe + 3 < len(periods) and not (
            periods[probe + 1] or periods[probe + 2] or periods[probe + 3]
        ):
            # Four plain probes in one pass save three reads and writes of `out`.
            b, c, d = x[probe + 1, part], x[probe + 2, part], x[probe + 3, part]
            for j in range(count):
                out[j] += (
                    abs(narrow(a - y[probe, first + j]))
                    + abs(narrow(b - y[probe + 1, first + j]))
                    + abs(narrow(c - y[probe + 2, first + j]))
                    + abs(narrow(d - y[probe + 3, first + j]))
                )
            probe += 3
        else:
            for j in range(count):
                out[j] += abs(narrow(a - y[probe, first + j]))
        probe += 1


@kernel
def all_distances(x: Array, y: Array, periods: Array) -> Array:
    """The distance from each part of `x` (the rows) to each part of `y` (the columns)."""
    out = np.empty((x.shape[1], y.shape[1]), y.dtype)
    for i in range(x.shape[1]):
        distances(x, i, y, periods, out[i])
    return out


@kernel
def nearest(x: Array, ys: Array, periods: Array) -> tuple[Array, Array]:
    """For each set y: how far each part of x is from y, and each part of y from x."""
    from_x = np.empty((len(ys), x.shape[1]), ys.dtype)
    from_y = np.empty((len(ys), ys.shape[2]), ys.dtype)
    row = np.empty(ys.shape[2], ys.dtype)
    for index in range(len(ys)):
        y, best = ys[index], from_y[index]
        distances(x, 0, y, periods, best)
        for i in range(x.shape[1]):
            distances(x, i, y, periods, row)
            least = row[0]
            for j in range(len(row)):
                least, best[j] = min(least, row[j]), min(best[j], row[j])
            from_x[index, i] = least
    return from_x, from_y


@kernel
def within(
    x: Array, x_weights: Array, ys: Array, y_weights: Array, periods: Array, epsilon: np.float32
) -> tuple[Array, Array]:
    """For each set y: its weight within ε of each part of x, and x's within ε of each of its."""
    around_x = np.empty((len(ys), x.shape[1]), np.float32)
    around_y = np.zeros((len(ys), ys.shape[2]), np.float32)
    row = np.empty(ys.shape[2], ys.dtype)
    for index in range(len(ys)):
        y, weights, sums = ys[index], y_weights[index], around_y[index]
        for i in range(x.shape[1]):
            distances(x, i, y, periods, row)
            around_x[index, i] = _weigh_neighbours(row, epsilon, x_weights[i], weights, sums)
    return around_x, around_y


@kernel
def within_self(ys: Array, y_weights: Array, periods: Array, epsilon: np.float32) -> Array:
    """For each set: its own weight within ε of each of its parts."""
    parts = ys.shape[2]
    around = np.zeros((len(ys), parts), np.float32)
    others = np.zeros((len(ys), parts), np.float32)
    row = np.empty(parts, ys.dtype)
    for index in range(len(ys)):
        y = ys[index]
        # Distance is symmetric, so a block of parts meets only itself and the later blocks.
        for start in range(0, parts, _BLOCK):
            tail, weights, sums = row[start:], y_weights[index, start:], others[index, start:]
            for i in range(start, min(start + _BLOCK, parts)):
                distances(y, i, y, periods, tail)
                around[index, i] += _weigh_neighbours(
                    tail, epsilon, y_weights[index, i], weights, sums
                )
            for j in range(start + _BLOCK, parts):
                around[index, j] += others[index, j]
                others[index, j] = 0
    return around


@kernel
def _weigh_neighbours(
    row: Array, epsilon: np.float32, own: float, weights: Array, sums: Array
) -> np.float32:
    """Add `own` to the sums of the parts within ε, and return their weight."""
    total = np.float32(0)
    for j in range(len(row)):
        near = np.float32(1) if np.float32(row[j]) <= epsilon else np.float32(0)
        total += near * weights[j]
        sums[j] += near * own
    return total
