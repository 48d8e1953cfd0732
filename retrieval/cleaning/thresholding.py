"""From grey to ink and paper, whatever the paper's shade and however unevenly it is lit."""

import numpy as np
from PIL import Image

from nearpix.index.arrays import Array

_STEP, _BLOCK = 4, 16  # Every fourth pixel is looked at, in blocks of 16 by 16 of those.
_MARK_LEVELS = 40  # A mark differs from the median of its block by more than this.
# A block that is darker than the first share of the page's paper is all ink, unless it has marks of
# its own, as text in a book's gutter does. One that is darker than the second is all ink anyway.
_DEEP_SHADE, _DEEPEST_SHADE = 0.5, 0.2
_PALEST_INK = 0.8  # As a share of the paper's brightness. Paler is the paper's own grain.


def ink_of(grey: Array) -> tuple[Array, bool]:
    """Where 8-bit `grey` has ink, and whether that ink is light on a dark ground."""
    sample = grey[::_STEP, ::_STEP]
    rows, columns = (-(-side // _BLOCK) for side in sample.shape)
    lacking = (0, rows * _BLOCK - sample.shape[0]), (0, columns * _BLOCK - sample.shape[1])
    blocks = np.pad(sample, lacking, "symmetric").reshape(rows, _BLOCK, columns, _BLOCK)
    # A stable sort of bytes is a radix sort.
    blocks = np.sort(blocks.swapaxes(1, 2).reshape(rows, columns, -1), kind="stable")
    if negative := _is_negative(blocks):
        grey, blocks = ~grey, ~blocks[..., ::-1]
    if not np.count_nonzero((sample > 0) & (sample < 255)):
        return grey < 128, negative
    paper = blocks[..., _BLOCK**2 * 3 // 4].astype(np.float32)
    usual = max(float(np.quantile(paper, 0.9)), 1)
    has_marks = blocks[..., _BLOCK**2 // 50] < paper - _MARK_LEVELS
    paper[paper < np.where(has_marks, _DEEPEST_SHADE, _DEEP_SHADE) * usual] = usual
    shares = np.minimum(blocks * (255 / paper[..., None]), 255).astype(np.uint8)
    share = min(_otsu(np.bincount(shares.ravel(), minlength=256)) / 255, _PALEST_INK)
    thresholds = Image.fromarray(np.rint(share * paper).astype(np.uint8))
    covered = 0, 0, grey.shape[1] / (_STEP * _BLOCK), grey.shape[0] / (_STEP * _BLOCK)
    thresholds = thresholds.resize(grey.shape[::-1], Image.Resampling.BILINEAR, covered)
    return grey < np.asarray(thresholds), negative


def _is_negative(blocks: Array) -> bool:
    """Whether the page is mostly dark, and its marks are light. Each block is sorted.

    Darkness alone would mislead where a small sheet lies in a wide black border.
    """
    medians = blocks[..., _BLOCK**2 // 2, None].astype(np.int16)
    lighter = np.count_nonzero(blocks > medians + _MARK_LEVELS)
    darker = np.count_nonzero(blocks < medians - _MARK_LEVELS)
    return bool(np.median(medians) < 128 and lighter >= darker)


def _otsu(histogram: Array) -> float:
    """The level that parts a histogram with most variance between the parts (Otsu, 1979).

    The libraries that have this take longer to import than a page takes to threshold.
    """
    below, moment = histogram.cumsum(dtype=float), (histogram * np.arange(256.0)).cumsum()
    sizes = np.maximum(below * (below[-1] - below), 1)
    between = (moment[-1] * below - moment * below[-1]) ** 2 / sizes
    return float(np.flatnonzero(between == between.max()).mean()) + 0.5
