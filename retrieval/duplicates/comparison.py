"""All that is measured of one picture against another, each thing once and only when asked."""

from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np

from nearpix.index.arrays import Array
from nearpix.retrieval.duplicates import detail, difference, overlay, toning
from nearpix.retrieval.duplicates.difference import Difference
from nearpix.retrieval.duplicates.examined import JUDGED_PIXELS, Examined

_SAME_EDGE = 1.0  # In pixels of the coarser picture. Resizing rounds a frame by less.
_PLAIN_ERROR = 6
_RIPPLE_PIXELS = 16  # JPEG spreads an edge's ripples and colour this far.


@dataclass(frozen=True)
class Content:
    """How what two pictures share differs, and whether their tones had to be matched first."""

    difference: Difference
    toned: bool
    other_grain: bool = False


@dataclass(frozen=True, eq=False)
class Comparison:
    """Two pictures, and the map from places in `other` to places in `keeper`."""

    keeper: Examined
    other: Examined
    matrix: Array

    @cached_property
    def reverse(self) -> "Comparison":
        """The same pair in the other order."""
        return Comparison(self.other, self.keeper, np.linalg.inv(self.matrix))

    @cached_property
    def zoom(self) -> float:
        """How many of `keeper`'s pixels lie along one of `other`'s."""
        return detail.zoom(self.keeper, self.other, self.matrix)

    @cached_property
    def finer(self) -> int:
        """+1 if `keeper` has more real detail, −1 if `other` has, and else 0."""
        return detail.finer(self.keeper, self.other, self.matrix)

    @cached_property
    def margins(self) -> Array:
        """How far `other` reaches past `keeper` at its left, top, right and bottom, or else 0.

        Each is a share of `other`'s width or height.
        """
        matrix, known = self.matrix, self.other.known
        beyond = (matrix @ overlay.corners(known))[:2].T
        beyond = np.maximum(self.keeper.known[:2] - beyond, beyond - self.keeper.known[2:])
        pixel = np.maximum(1 / np.array(self.keeper.size), np.abs(matrix[:2, :2]) @ self._pixel)
        if (beyond <= _SAME_EDGE * pixel).all():
            return np.zeros(4)
        shared = overlay.shared_edges(self.keeper, self.other, matrix)
        margins = np.abs(np.subtract(shared, known))
        wide = margins > _SAME_EDGE * np.tile(self._pixel, 2)
        # Of a tilted picture, only the corners may stick out.
        return np.asarray(margins * wide if wide.any() else np.tile(self._pixel, 2))

    @property
    def _pixel(self) -> Array:
        return np.asarray(1 / np.array(self.other.size))

    @cached_property
    def bordered(self) -> bool:
        """Whether `other` reaches past `keeper`, with nothing there but one plain colour."""
        if not self.margins.any():
            return False
        rgb = self.other.rgb
        outline = np.linalg.inv(overlay.from_pixels(self.other.size)) @ np.linalg.inv(self.matrix)
        outline = (outline @ overlay.corners(self.keeper.known))[:2].T
        inside = np.zeros(rgb.shape[:2], np.uint8)
        cv2.fillConvexPoly(inside, np.rint(outline).astype(np.int32), (1,))
        seam = 3 + round(1 / min(self.zoom, 1))
        outside, far = (
            1 - cv2.dilate(inside, np.ones((2 * reach + 1,) * 2, np.uint8))
            for reach in (seam, seam + _RIPPLE_PIXELS)
        )
        if not outside.any():
            return False
        smooth = cv2.blur(rgb, (3, 3))
        colour = cv2.mean(smooth, far if far.any() else outside)
        errors = cv2.absdiff(smooth, np.array(colour))
        ripples = _PLAIN_ERROR + 8 + 1.5 * self.other.traits.compression
        return (
            cv2.norm(errors, cv2.NORM_INF, far) <= _PLAIN_ERROR
            and cv2.norm(errors, cv2.NORM_INF, outside) <= ripples
            and max(cv2.mean(errors, outside)) <= ripples / 6
        )

    @cached_property
    def content(self) -> Content | None:
        """None if they share too little to say. Clear differences are found at a small size."""
        keeper, other, matrix = self.keeper, self.other, self.matrix
        if (laid := overlay.lay(keeper, other, matrix, overlay.MIDDLE_PIXELS)) is None:
            return None
        slack = max(keeper.traits.compression, other.traits.compression) / 10
        slack += 4 * (keeper.traits.palette or other.traits.palette)
        tone = toning.between(laid, slack, other.traits.grey and not keeper.traits.grey)
        if laid.shared.size > 0.95 * overlay.MIDDLE_PIXELS:
            toned = replace(laid, keeper=tone(laid.keeper)) if tone else laid
            if (found := difference.greatest(keeper, other, toned)).excess > 2:
                return Content(found, tone is not None)
            if min(laid.scales) < 0.5 and max(laid.scales) < 0.7:
                matrix, _ = overlay.refined(keeper, other, matrix, JUDGED_PIXELS)
            if (laid := overlay.lay(keeper, other, matrix, JUDGED_PIXELS)) is None:
                return None
        toned = replace(laid, keeper=tone(laid.keeper)) if tone else laid
        found = difference.greatest(keeper, other, toned)
        may_be_shots = abs(self.zoom - 1) < 0.02 and not (
            keeper.traits.palette or other.traits.palette
        )
        other_grain = found.excess <= 1 and may_be_shots and difference.has_other_grain(toned)
        return Content(found, tone is not None, other_grain)
