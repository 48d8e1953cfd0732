"""Which stored values are black and white, and from those to 8 bits."""

import numpy as np

from nearpix.index.arrays import Array

# Scanners and instruments store 8, 10 or 12 bits in 16, unscaled, and do not say so. Taken as 16
# bits, such an image would be nowhere brighter than 16 of 255, which no usable photo is.
SHALLOW_WHITES = (255, 1023, 4095)
_BLOCK_VALUES = 1 << 20


def levels(values: Array, bits: int | None = None, stated: bool = False) -> tuple[float, float]:
    """The values that stand for black and for white.

    Args:
        values: An image's colour samples, in any shape.
        bits: The depth that the file declares, if it is not that of their type.
        stated: Whether the file states its colour space, and so means its values as they are.
    """
    if bits is None and values.dtype.kind == "u" and values.itemsize <= 2:
        bits = 8 * values.itemsize
    if bits == 16 and not stated and (top := values.max()) <= SHALLOW_WHITES[-1]:
        widened_from_8_bits = not any((block % np.uint16(257)).any() for block in _blocks(values))
        if not widened_from_8_bits:
            return 0, next(white for white in SHALLOW_WHITES if top <= white)
    if bits:
        return 0, 2**bits - 1
    # Nothing is declared: take the usual white that fits the values, or stretch them.
    low, high = extremes(values)
    black = low if low < -high / 8 else 0
    span = high - black
    usual = [peak for peak in (255, 65535) if peak / 8 <= span <= peak]
    return black, black + (usual[0] if usual else max(span, 1))


def extremes(values: Array) -> tuple[float, float]:
    """The least and the greatest value, with 0 in place of any that is not finite."""
    ends = np.array([(block.min(), block.max()) for block in map(_finite, _blocks(values))])
    return float(ends.min()), float(ends.max())


def eight_bits(plane: Array, black: float, white: float) -> Array:
    """One channel, scaled and clipped. `black` may be the greater."""
    if plane.dtype == np.uint8 and (black, white) == (0, 255):
        return plane
    scaled = ((_finite(block) - black) * (255 / (white - black)) for block in _blocks(plane))
    return np.concatenate([np.rint(block).clip(0, 255).astype(np.uint8) for block in scaled])


def _blocks(values: Array) -> list[Array]:
    """A few rows at a time, so that no float copy of the whole is made."""
    return np.array_split(values, min(values.size // _BLOCK_VALUES + 1, len(values)))


def _finite(block: Array) -> Array:
    wide = block.astype(np.float64 if block.itemsize > 4 else np.float32)
    return np.asarray(np.nan_to_num(wide, copy=False, posinf=0, neginf=0))
