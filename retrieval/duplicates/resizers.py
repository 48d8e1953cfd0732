"""Reducing a picture in the way that its smaller copy was made.

Resizers differ on small print by as much as one digit does from another. With the right one, only
compression's noise is left.
"""

import cv2
import numpy as np
from PIL import Image

from nearpix.index.arrays import Array
from nearpix.retrieval.duplicates.examined import grey

_FILTERS = [Image.Resampling[name] for name in ("BICUBIC", "LANCZOS", "BILINEAR", "BOX", "NEAREST")]
_TRIAL_ROWS = 32


def reduced_like(rgb: Array, small: Array) -> Array:
    """`rgb` at the size of `small`, by whichever common resizer comes nearest to that."""
    wanted = grey(small)
    height, width = wanted.shape
    rows = min(_TRIAL_ROWS, height)
    detail = cv2.absdiff(wanted, np.roll(wanted, 1, axis=1)).sum(axis=1)
    top = int(np.convolve(detail, np.ones(rows), "valid").argmax())
    wanted = wanted[top : top + rows].astype(np.float32)

    def error(trial: Array) -> float:
        # The Laplacian leaves out any change of tones.
        return cv2.norm(cv2.Laplacian(grey(trial) - wanted, -1), cv2.NORM_L1)

    image = Image.fromarray(rgb)
    box = 0, top * len(rgb) / height, image.width, (top + rows) * len(rgb) / height
    errors = [error(np.asarray(image.resize((width, rows), one, box))) for one in _FILTERS]
    # OpenCV's default, which makes many data sets, skips pixels where Pillow's would average them.
    skipping = cv2.resize(rgb, (width, height))
    if error(skipping[top : top + rows]) < min(errors):
        return skipping
    return np.asarray(image.resize((width, height), _FILTERS[int(np.argmin(errors))]))
