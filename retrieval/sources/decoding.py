"""From a file's bytes, or an array, to the upright sRGB picture that a viewer would show."""

import io
import math
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from nearpix.index.arrays import Array
from nearpix.index.errors import UsageError
from nearpix.retrieval.sources.formats import ORIENTATION_TAG, ImageError, open_image

if TYPE_CHECKING:
    from PIL.ImageCms import ImageCmsTransform

WORKING_PIXELS = 384 * 256
BOX_PIXELS = 4_000_000  # What is decoded of an image when only a box of it is wanted.
SHORTEST_SIDE = 64
# A larger image is first reduced in bands, so that it is never in memory twice.
_BAND_PIXELS = 1 << 24
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


Box = tuple[float, float, float, float]
"""Left, top, width and height, in the pixels of the upright image."""


@dataclass(frozen=True)
class Picture:
    """A reduced RGB image, and the upright size of its original."""

    image: Image.Image
    width: int
    height: int

    def resized(self, size: tuple[int, int]) -> Array:
        return np.asarray(self.image.resize(size, Image.Resampling.BICUBIC))

    def working(self, pixels: int = WORKING_PIXELS) -> Array:
        """At about this area. OpenCV is quicker than `resized`, once it has been imported."""
        import cv2

        size = working_size(self.width, self.height, pixels)
        grows = size[0] >= self.image.width and size[1] >= self.image.height
        method = cv2.INTER_CUBIC if grows else cv2.INTER_AREA
        return cv2.resize(np.asarray(self.image), size, interpolation=method)

    def working_grey(self, pixels: int) -> Array:
        import cv2

        return cv2.cvtColor(self.working(pixels), cv2.COLOR_RGB2GRAY)

    def cropped(self, box: Box) -> "Picture":
        """The part of the box that lies within the image."""
        left, top = max(box[0], 0), max(box[1], 0)
        right, bottom = min(box[0] + box[2], self.width), min(box[1] + box[3], self.height)
        if not (right - left >= 1 and bottom - top >= 1):
            raise UsageError(
                f"the box holds none of the image, which is {self.width} x {self.height}"
            )
        x, y = self.image.width / self.width, self.image.height / self.height
        edges = int(left * x), int(top * y), math.ceil(right * x), math.ceil(bottom * y)
        return Picture(self.image.crop(edges), round(right - left), round(bottom - top))


def working_size(width: int, height: int, pixels: int = WORKING_PIXELS) -> tuple[int, int]:
    """The size with this shape and area. Only a thin strip changes its shape."""
    longest = pixels / SHORTEST_SIDE
    across = min(max(math.sqrt(pixels * width / height), SHORTEST_SIDE), longest)
    return round(across), round(pixels / across)


def decode(data: bytes, name: str = "", pixels: int = WORKING_PIXELS) -> Picture:
    """The first frame or page of an image file, reduced to no fewer than `pixels`."""
    try:
        return from_pillow(open_image(data, name), pixels)
    except (ImageError, MemoryError):
        raise
    except Exception as error:  # Decoders raise every kind of error on damaged input.
        cause = " ".join(str(error).split()) or type(error).__name__
        raise ImageError(f"the image is damaged ({cause})") from error


def from_array(pixels: Array, area: int = WORKING_PIXELS) -> Picture:
    """Grey, RGB or RGBA values, as rows of pixels."""
    if pixels.ndim == 3 and pixels.shape[2] == 1:
        pixels = pixels[..., 0]
    shaped = pixels.ndim == 2 or (pixels.ndim == 3 and pixels.shape[2] in (3, 4))
    if not shaped or not pixels.size or pixels.dtype.kind not in "buif":
        raise ImageError(
            f"an image array holds numbers in the shape (height, width) or (height, width, 3 or 4),"
            f" not {pixels.dtype} in {pixels.shape}"
        )
    if pixels.dtype != np.uint8:
        white = 65535 if pixels.dtype == np.uint16 else None
        pixels = _eight_bits(pixels, white)
    return from_pillow(Image.fromarray(pixels), area)


def from_pillow(image: Image.Image, pixels: int = WORKING_PIXELS) -> Picture:
    width, height = image.size
    image.draft(None, working_size(width, height, pixels))
    image.load()
    # Read only now: the TIFF reader turns the image itself while loading, and drops the tag.
    turn = _TURNS.get(_orientation(image))
    profile = image.info.get("icc_profile")
    if image.mode.startswith(("I", "F")):
        image = _shallow(image)
    image = _opaque(image, "white")
    if turn is not None:
        image = image.transpose(turn)
        width, height = (height, width) if turn in list(_TURNS.values())[3:] else (width, height)
    factor = math.isqrt(image.width * image.height // (2 * pixels))
    if factor > 1:
        image = image.reduce(factor)
    return Picture(_srgb(image, profile), width, height)


def _orientation(image: Image.Image) -> int:
    with suppress(Exception):  # A viewer shows a photo whose EXIF block is broken.
        return int(image.getexif().get(ORIENTATION_TAG, 1))
    return 1


def _shallow(image: Image.Image) -> Image.Image:
    """Deep grey as 8 bits. Pillow's own conversion would clip it to white."""
    white = None
    if image.mode.startswith("I;16") or (image.format == "PPM" and image.mode == "I"):
        white = 4095 if getattr(image, "tag_v2", {}).get(258) == (12,) else 65535
    clear = image.info.get("transparency")
    step = math.isqrt(image.width * image.height // _BAND_PIXELS)
    if step > 1:
        size = (-(-image.width // step), -(-image.height // step))
        image = image.resize(size, Image.Resampling.NEAREST)
    values = np.asarray(image)
    grey = _eight_bits(values, white)
    if clear is not None:
        grey[values == clear] = 255
    return Image.fromarray(grey)


def _eight_bits(values: Array, white: float | None) -> Array:
    """Where no `white` is known, take the usual one that fits the values, or stretch them."""
    values = np.nan_to_num(values.astype(np.float32), copy=False, posinf=0, neginf=0)
    if white is None:
        if values.min() < -values.max() / 8:
            values -= values.min()
        top = float(values.max())
        usual = [peak for peak in (255, 65535) if peak / 8 <= top <= peak]
        white = usual[0] if usual else max(top, 1)
    return np.asarray(np.rint(values * (255 / white)).clip(0, 255), np.uint8)


def _opaque(image: Image.Image, ground: str) -> Image.Image:
    """RGB, grey or CMYK, with `ground` behind what is clear, and at most a few bands large."""
    mode = image.mode if image.mode in ("L", "CMYK") and not image.has_transparency_data else "RGB"
    factor = math.isqrt(image.width * image.height * 4 // _BAND_PIXELS) // 2 * 2 or 1
    rows = factor * max(1, _BAND_PIXELS // (image.width * factor))
    if image.mode == mode and not image.has_transparency_data and factor == 1:
        return image
    whole = Image.new(mode, (-(-image.width // factor), -(-image.height // factor)))
    for top in range(0, image.height, rows):
        band = image.crop((0, top, image.width, min(top + rows, image.height)))
        if image.has_transparency_data:
            band = Image.alpha_composite(Image.new("RGBA", band.size, ground), band.convert("RGBA"))
        whole.paste(band.convert(mode).reduce(factor), (0, top // factor))
    # A white drawing on a clear ground would vanish.
    if ground == "white" and image.has_transparency_data and np.min(whole.getextrema()) >= 250:
        dark = _opaque(image, "black")
        return dark if np.ptp(dark.getextrema()) > 8 else whole
    return whole


def _srgb(image: Image.Image, profile: bytes | None) -> Image.Image:
    usable = isinstance(profile, bytes) and image.mode != "L"
    transform = _transform(profile, image.mode) if usable else None
    return transform.apply(image) if transform else image.convert("RGB")


@lru_cache(maxsize=8)
def _transform(profile: bytes, mode: str) -> "ImageCmsTransform | None":
    """None where the profile is sRGB already, or is broken, which viewers also ignore."""
    from PIL import ImageCms

    with suppress(OSError, ImageCms.PyCMSError):
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        if "sRGB" not in (source.profile.profile_description or ""):
            return ImageCms.buildTransform(source, ImageCms.createProfile("sRGB"), mode, "RGB")
    return None
