"""Regions from lines and conics (Popovici and Withers, chapter 11): the two sides of each."""

from collections.abc import Sequence

import numpy as np

from nearpix.index.arrays import Array
from nearpix.retrieval.segmenters import renumbered
from nearpix.retrieval.shapes.curves import find
from nearpix.retrieval.shapes.equations import Curve


def by_curves(rgb: Array) -> Array:
    """Label each pixel of `rgb` by the side of its cell's curve on which it lies."""
    return sides(find(rgb), *rgb.shape[:2])


def sides(curves: Sequence[Curve], height: int, width: int) -> Array:
    """Two labels for each curve's box, in an image of this size, and one for all the rest."""
    labels = np.zeros((height, width), int)
    for number, curve in enumerate(curves):
        left, top, across, down = curve.box
        x, y = round(left + 0.5) + np.arange(across), round(top + 0.5) + np.arange(down)
        labels[np.ix_(y, x)] = 2 * number + 1 + (curve.values(x, y) > 0)
    return renumbered(labels)
