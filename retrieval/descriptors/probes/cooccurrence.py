"""Texture of each patch, from its grey-level co-occurrence matrix (Ramanna, eqs. 2 to 6).

p(i, j) is the share of a patch's n pixel pairs that have level i on the left and j on the right,
among L = 32 levels. Each probe is scaled to [0, 1]:

    entropy      −Σ p·log p / log n
    contrast     √(Σ (i − j)²·p) / (L − 1); without the root, most values would round to 0
    correlation  (1 + Σ (i − mᵣ)(j − m꜀)·p / σᵣσ꜀) / 2, and 1 where a deviation is 0
    energy       Σ p²
    homogeneity  Σ p / (1 + |i − j|)
"""

import math
from functools import cache

import numpy as np

from nearpix.index.arrays import Array
from nearpix.retrieval.descriptors.grid import Grid
from nearpix.retrieval.jit import kernel

LEVELS = 32


def probe(grid: Grid) -> Array:
    """A row for each patch of `grid`, with the five probes in the order above."""
    return _texture(grid.grey_patches // (256 // LEVELS), *_tables(grid.patch))


@cache
def _tables(patch: int) -> tuple[Array, Array, Array]:
    """Which pixels start a pair, as a mask and as places, and each count's rise in n·log n."""
    # `is_pair` is 0 where a pair would wrap from the end of one row to the start of the next.
    is_pair = (np.arange(1, patch * patch) % patch != 0).astype(np.float32)
    places = np.flatnonzero(is_pair).astype(np.uint32)
    # NumPy's logarithm can differ in its last bit between CPUs.
    n_log_n = [count * math.log(max(count, 1)) for count in range(len(places) + 1)]
    return is_pair, places, np.diff(n_log_n)


@kernel
def _texture(patches: Array, is_pair: Array, places: Array, n_log_n_steps: Array) -> Array:
    # A matrix is mostly empty, so the sums run over the pixel pairs and not over its cells.
    n = len(places)
    counts = np.zeros(LEVELS * LEVELS, np.uint16)
    cells = np.empty(len(is_pair), np.uint16)
    out = np.empty((len(patches), 5))
    for index in range(len(patches)):
        levels = patches[index]
        sum_i = sum_j = sum_ii = sum_jj = sum_ij = homogeneity = np.float32(0)
        for at in range(len(is_pair)):
            i, j = is_pair[at] * np.float32(levels[at]), is_pair[at] * np.float32(levels[at + 1])
            sum_i, sum_j = sum_i + i, sum_j + j
            sum_ii, sum_jj, sum_ij = sum_ii + i * i, sum_jj + j * j, sum_ij + i * j
            homogeneity += is_pair[at] / (np.float32(1) + abs(i - j))
        for at in range(len(is_pair)):
            cells[at] = levels[at] * LEVELS + levels[at + 1]
        # Σ count² and Σ count·log count are updated as each pair raises its cell's count by one.
        counts[:] = 0
        squares, sum_n_log_n = 0, 0.0
        for place in places:
            seen = counts[cells[place]]
            counts[cells[place]] = seen + 1
            squares += 2 * seen + 1
            sum_n_log_n += n_log_n_steps[seen]
        left, right = np.float64(sum_i), np.float64(sum_j)
        variances = (n * np.float64(sum_ii) - left**2) * (n * np.float64(sum_jj) - right**2)
        correlation = (
            (n * np.float64(sum_ij) - left * right) / np.sqrt(variances) if variances else 1.0
        )
        out[index, 0] = max(0.0, 1 - sum_n_log_n / (n * np.log(n)))
        out[index, 1] = np.sqrt((np.float64(sum_ii) + sum_jj - 2.0 * sum_ij) / n) / (LEVELS - 1)
        out[index, 2] = (1 + correlation) / 2
        out[index, 3] = squares / n**2
        out[index, 4] = homogeneity / n
    return out
