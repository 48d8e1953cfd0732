"""The patch grid: squares of p × p pixels, row by row."""

from dataclasses import dataclass
from functools import cached_property

import cv2

from nearpix.index.arrays import Array


@dataclass(frozen=True)
class Grid:
    """An RGB image cut into whole patches."""

    rgb: Array
    patch: int

    @cached_property
    def grey(self) -> Array:
        return cv2.cvtColor(self.rgb, cv2.COLOR_RGB2GRAY)

    @property
    def shape(self) -> tuple[int, int]:
        """How many rows and columns of patches there are."""
        return self.rgb.shape[0] // self.patch, self.rgb.shape[1] // self.patch


def cut(rgb: Array, patch: int) -> Grid:
    """Lay the grid from the top left corner, and drop the pixels that fill no whole patch."""
    height, width = (side - side % patch for side in rgb.shape[:2])
    return Grid(rgb[:height, :width].copy(), patch)
