"""Which of two pictures of one size was made from the other, by the traces that JPEG leaves.

JPEG rounds each block's frequencies to steps. So a JPEG is within half a step of the picture that
it was made from, at every frequency, and a quarter of a step from it on average.
"""

from typing import NamedTuple

import cv2
import numpy as np

from nearpix.index.arrays import Array
from nearpix.retrieval.duplicates import detail, overlay
from nearpix.retrieval.duplicates.comparison import Comparison
from nearpix.retrieval.duplicates.examined import grey

_FEWEST_FREQUENCIES, _FEWEST_BLOCKS = 50, 30
_SAME_PIXELS = 0.1
_ROUNDING = 0.8  # Pixels are rounded too, which moves a frequency by less than this.
_FEW_STRAYS, _MANY_STRAYS = 0.004, 0.15
_NEARER = 0.85
_NEAR_A_STEP = 0.17
_RICHER = 1.03


class _Fit(NamedTuple):
    """How another picture lies among the steps of a JPEG's frequencies."""

    strays: float
    """The share that are more than half a step away."""
    distance: float
    """The median, in steps."""


def source(pair: Comparison) -> int:
    """+1 if `other` was made from `keeper`, −1 if the reverse, or 0 if that cannot be told."""
    a, b, ours, theirs = pair.keeper, pair.other, _fit(pair.reverse), _fit(pair)
    if ours and theirs:
        coarser = int(np.sign(a.traits.compression - b.traits.compression))
        coarse, fine = (ours, theirs)[:: coarser or 1]
        # Clipping and toning make strays on both sides.
        fine_fits = fine.strays < _MANY_STRAYS and (
            coarse.distance < _NEAR_A_STEP or fine.strays < 5 * (_FEW_STRAYS + coarse.strays)
        )
        # Both are near their steps if they share an earlier JPEG's.
        is_fresh = fine.distance > max(_NEAR_A_STEP, coarse.distance / _NEARER)
        if coarser and fine_fits and is_fresh:
            return coarser
        low, high = sorted((ours.strays, theirs.strays))
        if low < min((high - _FEW_STRAYS) / 1.4, _MANY_STRAYS):
            return 1 if ours.strays == high else -1
        if high < 5 * _FEW_STRAYS:
            return coarser
    elif fit := ours or theirs:
        sign, other = (1, b) if ours else (-1, a)
        if fit.distance < _NEAR_A_STEP:
            return sign
        if other.encoding.table is None and other.traits.compression:
            return -sign if fit.strays < _FEW_STRAYS / 2 else sign
    return 0


def richer(pair: Comparison) -> int:
    """+1 if `keeper` has clearly more left of its frequencies, −1 if `other` has, and else 0."""
    ratio = 0.0
    # A picture is the poorer on its own grid of blocks, so both grids are heard.
    for sign, way in ((1, pair), (-1, pair.reverse)):
        if (blocks := _blocks(way)) is None:
            return 0
        ours, theirs = np.sqrt(np.abs(blocks)).sum(axis=(1, 2)) + 1
        ratio += sign * np.log(ours / theirs) / 2
    return int(np.sign(ratio)) if abs(ratio) > np.log(_RICHER) else 0


def _fit(pair: Comparison) -> _Fit | None:
    """Of `keeper`, among the steps of `other`. None if that is no JPEG, or has too little."""
    if (table := pair.other.encoding.table) is None or (blocks := _blocks(pair)) is None:
        return None
    ours, theirs = blocks
    if ours.any() and np.array_equal(ours, theirs):
        return _Fit(0, 0)
    steps = table.ravel()[1:]
    held = np.abs(theirs) > np.maximum(steps / 2, 2 * _ROUNDING)
    errors = np.abs(ours - theirs)
    # A mark or a retouched spot says nothing of which came first.
    worst = (errors / steps).max(axis=1, keepdims=True)
    held &= worst < 1 + 2 * np.median(worst)
    if held.sum() < _FEWEST_FREQUENCIES:
        return None
    strays = (errors > steps / 2 + _ROUNDING)[held].mean()
    return _Fit(float(strays), float(np.median((errors / steps)[held])))


def _blocks(pair: Comparison) -> Array | None:
    """For each picture, the 63 frequencies of some of the JPEG `other`'s blocks."""
    keeper, other = pair.keeper, pair.other
    place = detail.busy_window(keeper, other, pair.matrix)
    if other.encoding.table is None or place is None:
        return None
    x, y, width, height = place
    values = keeper.luma if pair.tone is None else keeper.rgb
    to_source = detail.in_pixels(values, other.luma, pair.matrix) @ [
        [1, 0, x],
        [0, 1, y],
        [0, 0, 1],
    ]
    if np.abs(to_source - np.rint(to_source)).max() < _SAME_PIXELS:
        to_source = np.rint(to_source)
    ours = overlay.warped(values, to_source, (width, height), cv2.INTER_CUBIC)
    ours = ours if pair.tone is None else grey(pair.tone(ours))
    part = np.s_[y : y + height, x : x + width]
    theirs = other.luma[part]
    # Clipping a channel to 0 or 255, as the decoder does, changes the block's frequencies.
    shown = other.rgb[part] if other.rgb.shape[:2] == other.luma.shape else theirs[..., None]
    clipped = ((shown == 0) | (shown == 255)).reshape(height // 8, 8, width // 8, -1)
    whole = ~np.any(clipped, axis=(1, 3)).ravel()
    blocks = np.array([detail.block_spectra(one.astype(np.float32)) for one in (ours, theirs)])
    return blocks[:, whole] if whole.sum() >= _FEWEST_BLOCKS else blocks
