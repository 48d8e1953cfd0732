"""Whether what lies around a picture was drawn there, as in a meme or a screenshot."""

import cv2
import numpy as np

from nearpix.index.arrays import Array

# These are ranges of luma, among a pixel and its neighbours.
_FLAT, _RIPPLED, _MARK = 1, 16, 48
_LEAST_FLAT, _LEAST_RIPPLED = 0.25, 0.5  # As shares of the surround.
_FEWEST_MARKS, _SMALLEST_MARK = 2, 24
_FEW_CUT = 0.02  # As a share of the marks' pixels.
_MOST_GROUND = 0.6  # With more of the surround's ground in it, the picture is a part of a page.


def is_drawn(luma: Array, inner: tuple[slice, slice], seam: int) -> bool:
    """Whether all outside `inner` is flat ground with text or widgets on it.

    What a crop has cut from a photo is not flat, or else its marks run on into the crop.
    `seam` is how many pixels beside `inner` may be mixed with it.
    """
    inside = np.zeros(luma.shape, np.uint8)
    inside[inner] = 1
    outside, far = (
        cv2.dilate(inside, np.ones((2 * reach + 1,) * 2, np.uint8)) == 0
        for reach in (seam, seam + 1)
    )
    if not (far.any() and inside.any()):
        return False
    ranges = cv2.morphologyEx(luma, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
    around = ranges[outside]
    if np.mean(around <= _FLAT) < _LEAST_FLAT or np.mean(around <= _RIPPLED) < _LEAST_RIPPLED:
        return False
    # A mark's faint parts count for what it touches, but only its strong parts for its size.
    count, marks = cv2.connectedComponents(((ranges > _RIPPLED) & outside).astype(np.uint8))
    sizes = np.bincount(marks[(ranges > _MARK) & outside], minlength=count)
    is_cut = np.isin(np.arange(count), marks[outside & ~far])
    free, cut = sizes[~is_cut], sizes[is_cut].sum()
    if np.sum(free >= _SMALLEST_MARK) < _FEWEST_MARKS and free.sum() < 8 * _SMALLEST_MARK:
        return False
    ground = np.bincount(luma[outside]).argmax()
    is_page = np.mean(np.abs(luma[inner] - ground) <= _RIPPLED) > _MOST_GROUND
    return bool(cut <= free.sum() * (_FEW_CUT if is_page else 1))
