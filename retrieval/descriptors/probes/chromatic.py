"""Each patch's mean colour as normalised RGB, and in CIELUV.

Normalised red is R / (R + G + B), and a third for black. L*, u* and v* are scaled to [0, 1]
from 0..100, −134..220 and −140..122.
"""

import cv2
import numpy as np

from nearpix.index.arrays import Array
from nearpix.retrieval.descriptors.grid import Grid
from nearpix.retrieval.descriptors.probes.colour import means

_LUV_LOWEST, _LUV_SPAN = np.array([0, -134, -140]), np.array([100, 354, 262])


def probe(grid: Grid) -> Array:
    """A row for each patch of `grid`: normalised red, green and blue, then L*, u* and v*."""
    rgb = means(grid.rgb, grid.patch)
    shares = (rgb + 1e-9) / (rgb + 1e-9).sum(axis=1, keepdims=True)
    luv = cv2.cvtColor(rgb[None].astype(np.float32), cv2.COLOR_RGB2Luv)[0]
    return np.column_stack([shares, (luv - _LUV_LOWEST) / _LUV_SPAN])
