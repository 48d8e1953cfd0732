"""Two entropies of the shares p of a patch's grey values.

Shannon's is −Σ p·log₂ p / 8. Pal's is Σ p·e^(1 − p), which runs from 1 to nearly e, and is scaled
from that range to [0, 1].
"""

import numpy as np

from nearpix.index.arrays import Array
from nearpix.retrieval.descriptors.grid import Grid


def probe(grid: Grid) -> Array:
    """A row for each patch of `grid`: Shannon's entropy and Pal's."""
    patches = grid.grey_patches
    cells = patches + 256 * np.arange(len(patches))[:, None]
    # Each pixel's own share: a sum over grey values, weighted by p, is a mean over the pixels.
    shares = np.bincount(cells.ravel())[cells] / patches.shape[1]
    return np.column_stack(
        [-np.log2(shares).mean(axis=1) / 8, (np.exp(1 - shares).mean(axis=1) - 1) / (np.e - 1)]
    )
