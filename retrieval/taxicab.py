"""Compiled loops over L1 distances, for every measure on classic or custom probes.

A set is passed as (probes, parts) in float32, so that the inner loops run along the parts.
`periods` has the length of each circular probe's circle, and 0 for the others.
"""

import numpy as np

from nearpix.index.arrays import Array
from nearpix.retrieval.jit import kernel


@kernel
def distances(x: Array, part: int, y: Array, periods: Array, out: Array) -> None:
    """Fill `out` with the distances from one part of x to every part of y."""
    out[:] = 0
    for probe in range(len(periods)):
        value, period, others = x[probe, part], periods[probe], y[probe]
        if period:
            for j in range(len(out)):
                gap = abs(value - others[j])
                out[j] += min(gap, period - gap)
        else:
            for j in range(len(out)):
                out[j] += abs(value - others[j])


@kernel
def nearest(x: Array, ys: Array, periods: Array) -> tuple[Array, Array]:
    """For each set y: how far each part of x is from y, and each part of y from x."""
    from_x = np.empty((len(ys), x.shape[1]), np.float32)
    from_y = np.full((len(ys), ys.shape[2]), np.inf, np.float32)
    row = np.empty(ys.shape[2], np.float32)
    # Floats that are not negative sort as their bits do, and an integer minimum vectorises.
    bits, from_x_bits = row.view(np.int32), from_x.view(np.int32)
    for index in range(len(ys)):
        best = from_y[index]
        for i in range(x.shape[1]):
            distances(x, i, ys[index], periods, row)
            least = bits[0]
            for j in range(len(row)):
                least = min(least, bits[j])
            for j in range(len(row)):
                best[j] = min(best[j], row[j])
            from_x_bits[index, i] = least
    return from_x, from_y


@kernel
def within(
    xs: Array, x_weights: Array, ys: Array, y_weights: Array, periods: Array, epsilon: np.float32
) -> tuple[Array, Array]:
    """For each pair: y's weight within ε of each part of x, and x's within ε of each part of y.

    `xs` has one set for each y, or one for all.
    """
    around_x = np.empty((len(ys), xs.shape[2]), np.float32)
    around_y = np.zeros((len(ys), ys.shape[2]), np.float32)
    row = np.empty(ys.shape[2], np.float32)
    for index in range(len(ys)):
        mate = index % len(xs)
        weights, sums = y_weights[index], around_y[index]
        for i in range(xs.shape[2]):
            distances(xs[mate], i, ys[index], periods, row)
            total, own = np.float32(0), x_weights[mate, i]
            for j in range(len(row)):
                near = np.float32(row[j] <= epsilon)
                total += near * weights[j]
                sums[j] += near * own
            around_x[index, i] = total
    return around_x, around_y
