"""The patch grid: squares of p × p pixels, row by row."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from nearpix.index.arrays import Array


@dataclass(frozen=True)
class Grid:
    """The image `rgb`, which holds a whole number of patches of side `patch`."""

    rgb: Array
    patch: int

    @cached_property
    def grey(self) -> Array:
        return cv2.cvtColor(self.rgb, cv2.COLOR_RGB2GRAY)

    @cached_property
    def grey_patches(self) -> Array:
        """One row of grey values for each patch."""
        rows, columns = self.shape
        blocks = self.grey.reshape(rows, self.patch, columns, self.patch).swapaxes(1, 2)
        return np.ascontiguousarray(blocks.reshape(rows * columns, -1))

    @property
    def shape(self) -> tuple[int, int]:
        """How many rows and columns of patches there are."""
        return self.rgb.shape[0] // self.patch, self.rgb.shape[1] // self.patch


def cut(rgb: Array, patch: int) -> Grid:
    """Cut `rgb` into squares of side `patch` from the top left, and drop what is left over."""
    height, width = (side - side % patch for side in rgb.shape[:2])
    return Grid(rgb[:height, :width].copy(), patch)
