"""Texture of each patch, from its grey-level co-occurrence matrix (Ramanna, eqs. 2 to 6).

p(i, j) is the share of a patch's n pixel pairs that have level i on the left and j on the right,
among L = 32 levels. Each probe is scaled to [0, 1]:

    entropy      −Σ p·log p / log n
    contrast     √(Σ (i − j)²·p) / (L − 1); without the root, most values would round to 0
    correlation  (1 + Σ (i − mᵣ)(j − m꜀)·p / σᵣσ꜀) / 2, and 1 where a deviation is 0
    energy       Σ p²
    homogeneity  Σ p / (1 + |i − j|)
"""

import numpy as np

from nearpix.index.arrays import Array
from nearpix.retrieval.descriptors.grid import Grid
from nearpix.retrieval.jit import kernel

LEVELS = 32


def probe(grid: Grid) -> Array:
    return _texture(grid.grey_patches // (256 // LEVELS), grid.patch)


@kernel
def _texture(patches: Array, patch: int) -> Array:
    n = patch * (patch - 1)
    # A matrix is mostly empty, so the sums run over the pixel pairs and not over its cells.
    # `real` is 0 for the pairs that would wrap from the end of one row to the start of the next.
    real = (np.arange(1, patch * patch) % patch != 0).astype(np.float32)
    places = np.flatnonzero(real).astype(np.uint32)
    sizes = np.arange(n + 1)
    growth = np.diff(sizes * np.log(np.maximum(sizes, 1)))
    counts = np.zeros(LEVELS * LEVELS, np.uint16)
    cells = np.empty(len(real), np.uint16)
    out = np.empty((len(patches), 5))
    for index in range(len(patches)):
        levels = patches[index]
        si = sj = sii = sjj = sij = alike = np.float32(0)
        for at in range(len(real)):
            i, j = real[at] * np.float32(levels[at]), real[at] * np.float32(levels[at + 1])
            si, sj, sii, sjj, sij = si + i, sj + j, sii + i * i, sjj + j * j, sij + i * j
            alike += real[at] / (np.float32(1) + abs(i - j))
        for at in range(len(real)):
            cells[at] = levels[at] * LEVELS + levels[at + 1]
        counts[:] = 0
        squares, information = 0, 0.0
        for place in places:
            seen = counts[cells[place]]
            counts[cells[place]] = seen + 1
            squares += 2 * seen + 1
            information += growth[seen]
        left, right = np.float64(si), np.float64(sj)
        spread = (n * np.float64(sii) - left**2) * (n * np.float64(sjj) - right**2)
        correlation = (n * np.float64(sij) - left * right) / np.sqrt(spread) if spread else 1.0
        out[index, 0] = max(0.0, 1 - information / (n * np.log(n)))
        out[index, 1] = np.sqrt((np.float64(sii) + sjj - 2.0 * sij) / n) / (LEVELS - 1)
        out[index, 2] = (1 + correlation) / 2
        out[index, 3] = squares / n**2
        out[index, 4] = alike / n
    return out
