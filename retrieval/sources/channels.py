"""From the channels that a library decoded, of any depth, to a picture."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from PIL import Image

from nearpix.index.arrays import Array
from nearpix.retrieval.sources import admission, colour, formats, rendering, tones
from nearpix.retrieval.sources.picture import Picture

_BYTES_A_KEPT_PIXEL = 28  # Each channel in 8 bits, their image, and what rendering copies.
_BLOCK_BYTES = 24 << 20


@contextmanager
def admitted(size: tuple[int, int], decoder_bytes: float) -> Iterator[None]:
    """Wait for the memory that a decoder and then `picture` take, for an image of this `size`."""
    formats.check_pixels(size)
    area = size[0] * size[1]
    kept = area // rendering.step(area) ** 2
    with admission.admitted(int(decoder_bytes) + _BYTES_A_KEPT_PIXEL * kept + _BLOCK_BYTES):
        yield


def picture(
    planes: Sequence[Array],
    mode: str,
    pixels: int,
    *,
    bits: int | None = None,
    inverted: bool = False,
    info: Mapping[str, Any] | None = None,
    orientation: int = 1,
) -> Picture:
    """The picture that `planes` make.

    Args:
        planes: One for each band of `mode`. Further ones are ignored.
        mode: Pillow's name for their meaning. In LAB, the neutral a and b are halfway up.
        pixels: A larger image is reduced, to no fewer pixels than this.
        bits: The depth that the file declares, if it is not that of their type.
        inverted: Whether 0 is white, or in CMYK full ink.
        info: The file's "icc_profile" and "cicp", where it has them.
        orientation: EXIF's code.
    """
    height, width = planes[0].shape
    every, count = rendering.step(width * height), Image.getmodebands(mode)
    kept = [plane[::every, ::every] for plane in planes[:count]]
    colours = kept[:-1] if mode in ("LA", "La", "RGBA", "RGBa") else kept
    stated = colour.is_stated(info or {}) or mode in ("CMYK", "LAB", "YCbCr")
    black, white = _common_levels(colours, bits, stated)
    ends = (white, black) if inverted else (black, white)
    bands = [tones.eight_bits(plane, *ends) for plane in colours]
    bands += [tones.eight_bits(a, *tones.levels(a, bits)) for a in kept[len(colours) :]]
    image = Image.merge(mode, [Image.fromarray(band) for band in bands])
    del bands
    if mode in ("La", "RGBa"):  # Premultiplied.
        image = image.convert(mode.upper())
    image.info.update(info or {})
    image.getexif()[formats.ORIENTATION_TAG] = orientation
    return rendering.picture(image, (width, height), pixels)


def may_be_shallow(image: Image.Image) -> bool:
    """Whether a 16-bit colour image, of which Pillow kept the high bytes, may hold 12 or fewer."""
    if image.mode not in ("RGB", "RGBA") or colour.is_stated(image.info):
        return False
    return bool(np.max(image.getextrema()[:3]) <= tones.SHALLOW_WHITES[-1] >> 8)


def _common_levels(planes: Sequence[Array], bits: int | None, stated: bool) -> tuple[float, float]:
    """One black and one white for all, or the colours would shift."""
    if planes[0].dtype == np.uint8 or len(planes) == 1:
        return tones.levels(planes[0], bits, stated)
    # Each column's extremes stand for the whole.
    with np.errstate(invalid="ignore"):
        ends = [bound.reduce(plane) for plane in planes for bound in (np.fmin, np.fmax)]
    return tones.levels(np.stack(ends), bits, stated)
