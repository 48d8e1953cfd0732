"""All that is measured of one picture against another, each thing once and only when asked."""

from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np

from nearpix.index.arrays import Array
from nearpix.retrieval.duplicates import detail, difference, overlay, surround, toning, traits
from nearpix.retrieval.duplicates.difference import Difference
from nearpix.retrieval.duplicates.examined import JUDGED_PIXELS, Examined
from nearpix.retrieval.duplicates.overlay import Overlay
from nearpix.retrieval.duplicates.toning import Toning

_SAME_EDGE = 1.0  # In pixels of the coarser picture. Resizing rounds a frame by less.
_PLAIN_ERROR = 6
_PALETTE_SHIFT = 4
_LIKE_STEPS = 1.3
_WORTH_A_GLANCE = 0.6  # A first look is taken if it is this much smaller than the last.
_SEAM = 3  # So many pixels beside an edge are mixed with what lies beyond it.
_RIPPLE_PIXELS = 16  # JPEG spreads an edge's ripples and colour this far.


@dataclass(frozen=True)
class Content:
    """How what two pictures share differs, once their tones are matched."""

    difference: Difference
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
        seam = _SEAM + round(1 / min(self.zoom, 1))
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
    def made_grey(self) -> bool:
        """Whether only `keeper` has colour. That of a border does not count, nor does a tint."""
        return self._lost_colours is not None and not self.tinted

    @cached_property
    def tinted(self) -> bool:
        """Whether `other` is grey, and `keeper` is too but for a tint, such as sepia."""
        return (rgb := self._lost_colours) is not None and rgb.size > 0 and toning.is_tinted(rgb)

    @cached_property
    def _lost_colours(self) -> Array | None:
        """`keeper` within any border, if it has colour there and `other` has none."""
        if self.keeper.traits.grey or not self.other.traits.grey:
            return None
        rgb = self.keeper.rgb
        if self.reverse.bordered:
            inside = overlay.shared_edges(self.other, self.keeper, self.reverse.matrix)
            rgb = rgb[overlay.window(inside, rgb.shape)]
            rgb = rgb[_RIPPLE_PIXELS:-_RIPPLE_PIXELS, _RIPPLE_PIXELS:-_RIPPLE_PIXELS]
        # With a margin, or two copies of a faintly coloured picture might fall on either side.
        return rgb if not rgb.size or traits.colourfulness(rgb) > 2 * traits.GREY_CHROMA else None

    @cached_property
    def inset(self) -> bool:
        """Whether `other` shows `keeper` on a plain ground, as a frame or a screenshot does.

        If their margins are even, the picture's own edge may be as plain as the ground.
        """
        left, top, right, bottom = self.margins
        if self.bordered and max(abs(left - right), abs(top - bottom)) < 0.01:
            return True
        luma = self.other.luma
        shared = overlay.shared_edges(self.keeper, self.other, self.matrix)
        rows, columns = overlay.window(shared, luma.shape)
        if self.margins.any() and surround.is_drawn(luma, (rows, columns), _SEAM):
            return True
        outwards = (
            luma[rows, : columns.start + _SEAM].T[::-1],
            luma[: rows.start + _SEAM, columns][::-1],
            luma[rows, max(columns.stop - _SEAM, 0) :].T,
            luma[max(rows.stop - _SEAM, 0) :, columns],
        )
        plain, steps = [], []
        for lines, margin in zip(outwards, self.margins, strict=True):
            if margin and len(lines) >= 2 * _SEAM and lines.size:
                inner, outer = lines[0], lines[2 * _SEAM - 1]
                ground = float(np.median(outer))
                plain.append(np.mean(np.abs(outer - ground) <= 2 * _PLAIN_ERROR))
                steps.append(np.mean(np.abs(inner - ground) > 2 * _PLAIN_ERROR))
        is_small = luma[rows, columns].size < luma.size / 2
        return bool(plain and min(plain) > 0.9 and (max(steps) > 0.5 or is_small))

    @cached_property
    def _middle(self) -> Overlay | None:
        return overlay.lay(self.keeper, self.other, self.matrix, overlay.MIDDLE_PIXELS)

    @property
    def _coarseness(self) -> float:
        """By how much, of 255, the way that either is stored may shift a tone."""
        both = self.keeper.traits, self.other.traits
        return max(one.compression / 10 + _PALETTE_SHIFT * one.palette for one in both)

    @cached_property
    def tone(self) -> Toning | None:
        """What turns the tones of `keeper` into those of `other`, if they were changed."""
        laid = self._middle
        return toning.between(laid, self._coarseness, self.made_grey) if laid else None

    @cached_property
    def content(self) -> Content | None:
        """None if they share too little to say. Clear differences are found at a small size."""
        keeper, other, matrix = self.keeper, self.other, self.matrix
        if (laid := self._middle) is None:
            return None
        if laid.shared.size > 0.95 * overlay.MIDDLE_PIXELS:
            if max(laid.scales) < _WORTH_A_GLANCE:
                if (found := difference.greatest(keeper, other, self._toned(laid))).excess > 2:
                    return Content(found)
                if not overlay.is_turn(matrix):
                    matrix, _ = overlay.refined(keeper, other, matrix, JUDGED_PIXELS)
            if (laid := overlay.lay(keeper, other, matrix, JUDGED_PIXELS)) is None:
                return None
        found = difference.greatest(keeper, other, laid := self._toned(laid))
        # Resizing or coarse compression gives a picture a grain of its own too.
        may_be_shots = found.excess <= 1 and abs(self.zoom - 1) < 0.02 and self._coarseness < 1
        return Content(found, may_be_shots and self._has_other_grain(laid))

    def _has_other_grain(self, laid: Overlay) -> bool:
        steps = self.keeper.traits.compression, self.other.traits.compression
        is_exact = self.tone is None and overlay.is_turn(self.matrix) and self.zoom == 1
        is_one_make = max(steps) <= _LIKE_STEPS * min(steps)  # As two files of one camera are.
        return difference.has_other_grain(laid) or (
            is_exact and is_one_make and difference.has_other_noise(laid, steps)
        )

    def _toned(self, laid: Overlay) -> Overlay:
        return replace(laid, keeper=self.tone(laid.keeper)) if self.tone else laid
