"""To sRGB, from the colour space that a file states by an ICC profile or by H.273's codes."""

import io
import re
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np
from PIL import Image

from nearpix.index.arrays import Array

if TYPE_CHECKING:
    from PIL.ImageCms import ImageCmsTransform

BT709, LINEAR, PQ, HLG = 1, 8, 16, 18
# By code, the x and y of red, green and blue: BT.709 (and sRGB), BT.2020 and Display P3.
_PRIMARIES = {
    BT709: ((0.640, 0.330), (0.300, 0.600), (0.150, 0.060)),
    9: ((0.708, 0.292), (0.170, 0.797), (0.131, 0.046)),
    12: ((0.680, 0.320), (0.265, 0.690), (0.150, 0.060)),
}
_D65 = np.array([0.3127, 0.3290, 0.3583]) / 0.3290
_WHITE_NITS, _HLG_PEAK_NITS = 203, 1000  # Of paper white, and of the display, in ITU-R BT.2408.
_KNEE = 0.5  # Light above this share of white is compressed, to make room for highlights.
_SAME_LEVELS = 2  # A profile that moves no colour by more than this is sRGB.
_ICC_CICP = re.compile(rb"cicp\0\0\0\0(.)([\x10\x12])\0", re.DOTALL)
_BLOCK_PIXELS = 1 << 16


def is_stated(info: Mapping[Any, Any]) -> bool:
    """Whether an image's `info` holds a colour space."""
    return bool(info.get("icc_profile") or info.get("cicp"))


def srgb(image: Image.Image, profile: object, cicp: tuple[int, int] | None) -> Image.Image:
    """An RGB, grey or CMYK `image` in sRGB.

    Args:
        image: Opaque.
        profile: The file's ICC profile, if it has one.
        cicp: Its codes for primaries and transfer function. For HDR they overrule the profile.
    """
    profile = profile if isinstance(profile, bytes) else b""
    if found := _ICC_CICP.search(profile):
        cicp = found[1][0], found[2][0]
    primaries, transfer = cicp or (BT709, 0)
    primaries = primaries if primaries in _PRIMARIES else BT709
    if transfer in (PQ, HLG) or (not profile and (primaries != BT709 or transfer == LINEAR)):
        return _by_codes(image.convert("RGB"), primaries, transfer)
    transform = _transform(profile, image.mode) if profile else None
    return transform.apply(image) if transform else image.convert("RGB")


@lru_cache(maxsize=8)
def _transform(profile: bytes, mode: str) -> "ImageCmsTransform | None":
    """None where it would change nothing, or the profile is broken, which viewers also ignore."""
    from PIL import ImageCms

    with suppress(OSError, ImageCms.PyCMSError):
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        transform = ImageCms.buildTransform(source, ImageCms.createProfile("sRGB"), mode, "RGB")
        # A profile's name says little: some phones call Display P3 "sRGB".
        cube = np.indices((16, 16, 16), np.uint8).reshape(3, 64, 64).transpose(1, 2, 0) * 17
        chart = Image.fromarray(cube).convert(mode)
        moved = np.asarray(transform.apply(chart), int) - np.asarray(chart.convert("RGB"))
        if np.abs(moved).max() > _SAME_LEVELS:
            return transform
    return None


def _by_codes(image: Image.Image, primaries: int, transfer: int) -> Image.Image:
    """Converted in linear light, and HDR tone-mapped, a block of pixels at a time."""
    to_xyz = _to_xyz(primaries)
    to_srgb = np.linalg.solve(_to_xyz(BT709), to_xyz).T.astype(np.float32)
    curve = _linear(np.linspace(0, 1, 256), transfer).astype(np.float32)

    def light(codes: Array) -> Array:
        values = curve[codes]
        if transfer == HLG:  # It holds the scene's light, which a display shows with gamma 1.2.
            values *= (values @ to_xyz[1])[:, None] ** 0.2 * (_HLG_PEAK_NITS / _WHITE_NITS)
        return np.asarray(np.maximum(values @ to_srgb, 0))

    values = np.array(image)
    flat = values.reshape(-1, 3)
    sample = light(flat[:: len(flat) // _BLOCK_PIXELS + 1])
    peak = float(np.quantile(sample.max(axis=1), 0.999)) if transfer in (PQ, HLG) else 1
    for block in np.array_split(flat, len(flat) // _BLOCK_PIXELS + 1):
        shown = _rolled_off(light(block), peak).clip(0, 1)
        encoded = np.where(shown < 0.0031308, 12.92 * shown, 1.055 * shown ** (1 / 2.4) - 0.055)
        block[:] = np.rint(255 * encoded)
    return Image.fromarray(values)


def _to_xyz(primaries: int) -> Array:
    columns = np.array([(x, y, 1 - x - y) for x, y in _PRIMARIES[primaries]]).T
    return np.asarray(columns * np.linalg.solve(columns, _D65))


def _linear(signal: Array, transfer: int) -> Array:
    """Light, by ITU-R BT.2100 or else sRGB's curve. White is 1, but for HLG, where the peak is."""
    if transfer == PQ:
        power = signal ** (1 / 78.84375)
        ratio = np.maximum(power - 0.8359375, 0) / (18.8515625 - 18.6875 * power)
        return np.asarray(ratio ** (1 / 0.1593017578125) * 10_000 / _WHITE_NITS)
    if transfer == HLG:
        bright = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
        return np.where(signal <= 0.5, signal**2 / 3, bright)
    if transfer == LINEAR:
        return signal
    return np.where(signal < 0.04045, signal / 12.92, ((signal + 0.055) / 1.055) ** 2.4)


def _rolled_off(light: Array, peak: float) -> Array:
    """Reinhard's curve above the knee, which takes `peak` to white. Hues stay as they are."""
    if peak <= 1:
        return light
    brightest = np.maximum(light.max(axis=1, keepdims=True), _KNEE)
    over, most = (brightest - _KNEE) / (1 - _KNEE), (peak - _KNEE) / (1 - _KNEE)
    shown = _KNEE + (1 - _KNEE) * over * (1 + over / most**2) / (1 + over)
    return np.asarray(light * shown / brightest)
