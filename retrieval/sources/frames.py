"""From a video's decoded frame to the upright sRGB picture that a player would show."""

import math
from typing import Any

import numpy as np
from PIL import Image

from nearpix.index.arrays import Array
from nearpix.retrieval.sources import colour, shots
from nearpix.retrieval.sources.decoding import Picture

_UNSPECIFIED = 2
_WIDEST_PIXEL = 8  # A file that claims more is wrong.
# By the signs of a display matrix's a, b, c and d, which move (x, y) to (ax + cy, bx + dy).
_TURNS = {
    (-1, 0, 0, 1): Image.Transpose.FLIP_LEFT_RIGHT,
    (1, 0, 0, -1): Image.Transpose.FLIP_TOP_BOTTOM,
    (-1, 0, 0, -1): Image.Transpose.ROTATE_180,
    (0, 1, -1, 0): Image.Transpose.ROTATE_270,
    (0, -1, 1, 0): Image.Transpose.ROTATE_90,
    (0, 1, 1, 0): Image.Transpose.TRANSPOSE,
    (0, -1, -1, 0): Image.Transpose.TRANSVERSE,
}


class Sketcher:
    """Makes frames' sketches. It keeps its scaler, which is slower to set up than to run."""

    def __init__(self) -> None:
        from av.video.reformatter import VideoReformatter

        self._scaler = VideoReformatter()

    def sketch(self, frame: Any) -> Array:
        small = self._scaler.reformat(
            frame, *shots.SKETCH_SIZE, "rgb24", interpolation="AREA", threads=1
        )
        return np.array(small.to_ndarray())


def picture(frame: Any, aspect: float, pixels: int) -> Picture:
    """A frame whose pixels are `aspect` times as wide as high, reduced to twice `pixels`."""
    aspect = aspect if 1 / _WIDEST_PIXEL <= aspect <= _WIDEST_PIXEL else 1
    width, height = max(1, round(frame.width * aspect)), frame.height
    scale = min(1, math.sqrt(2 * pixels / (width * height)))
    image = _srgb(frame, math.ceil(width * scale), math.ceil(height * scale))
    signs = _display_signs(frame)
    if signs in _TURNS:
        image = image.transpose(_TURNS[signs])
        width, height = (width, height) if signs[0] else (height, width)
    return Picture(image, width, height)


def _srgb(frame: Any, width: int, height: int) -> Image.Image:
    # Players take a video that does not name its matrix to follow the standard of its size.
    is_hd = frame.width >= 1280 or frame.height > 576
    matrix = "ITU709" if frame.colorspace == _UNSPECIFIED and is_hd else None
    rgb = frame.reformat(width, height, "rgb24", matrix, interpolation="BICUBIC", threads=1)
    codes = frame.color_primaries, frame.color_trc
    return colour.srgb(Image.fromarray(rgb.to_ndarray()), None, codes)


def _display_signs(frame: Any) -> tuple[int, ...]:
    """Of the nearest quarter turn or mirroring."""
    if (stored := frame.side_data.get("DISPLAYMATRIX")) is None:
        return ()
    a, b, _, c, d = np.sign(matrix := np.frombuffer(bytes(stored), np.int32)[:5]).tolist()
    return (a, 0, 0, d) if abs(int(matrix[0])) >= abs(int(matrix[1])) else (0, b, c, 0)
