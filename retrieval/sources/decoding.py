"""From a file's bytes, or an array, to the upright sRGB picture that a viewer would show."""

import io
import math
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np
from PIL import ExifTags, Image

from nearpix.index.arrays import Array
from nearpix.index.errors import UsageError
from nearpix.retrieval.sources import admission, footprint
from nearpix.retrieval.sources.formats import ORIENTATION_TAG, ImageError, load_pixels, open_image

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
_SIDEWAYS = (5, 6, 7, 8)


Box = tuple[float, float, float, float]
"""Left, top, width and height, in the pixels of the upright image."""


@dataclass(frozen=True)
class Picture:
    """A reduced RGB image, and the upright size of its original."""

    image: Image.Image
    width: int
    height: int

    def resized(self, size: tuple[int, int]) -> Array:
        """RGB values, stretched to `size`: a width and a height."""
        return np.asarray(self.image.resize(size, Image.Resampling.BICUBIC))

    def working(self, pixels: int = WORKING_PIXELS) -> Array:
        """RGB values, about `pixels` in area. Quicker than `resized` once OpenCV is imported."""
        import cv2

        size = working_size(self.width, self.height, pixels)
        grows = size[0] >= self.image.width and size[1] >= self.image.height
        method = cv2.INTER_CUBIC if grows else cv2.INTER_AREA
        return cv2.resize(np.asarray(self.image), size, interpolation=method)

    def working_grey(self, pixels: int) -> Array:
        """Grey values, about `pixels` in area."""
        import cv2

        return cv2.cvtColor(self.working(pixels), cv2.COLOR_RGB2GRAY)

    def cropped(self, box: Box) -> "Picture":
        """The part of `box` that lies within the image. Raises UsageError if none does."""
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
    """`width` and `height`, scaled to an area of `pixels`. Only a thin strip changes its shape."""
    longest = pixels / SHORTEST_SIDE
    across = min(max(math.sqrt(pixels * width / height), SHORTEST_SIDE), longest)
    return round(across), round(pixels / across)


def decode(data: bytes, name: str = "", pixels: int = WORKING_PIXELS) -> Picture:
    """The first frame or page of an image file. It waits while other decodes hold the memory.

    Args:
        data: The whole file.
        name: The file's name, by which camera RAW is told.
        pixels: A larger image is reduced, to no fewer pixels than this.

    Raises:
        ImageError: The bytes are no image, or it is damaged, or over a limit of pixels or memory.
    """
    try:
        image = open_image(data, name)
        size = _draft(image, pixels)
        with admission.admitted(_peak_bytes(image, size)), closing(image):
            load_pixels(image)
            picture = _picture(image, size, pixels)
            del image  # Some decoders keep their buffers even when closed.
        return picture
    except (ImageError, MemoryError):
        raise
    except Exception as error:  # Decoders raise every kind of error on damaged input.
        cause = " ".join(str(error).split()) or type(error).__name__
        raise ImageError(f"the image is damaged ({cause})") from error


def from_array(pixels: Array, area: int = WORKING_PIXELS) -> Picture:
    """The picture that an array holds.

    Args:
        pixels: Grey, RGB or RGBA values of any depth, row by row.
        area: A larger image is reduced, to no fewer pixels than this.

    Raises:
        ImageError: The array has another shape, or holds no numbers.
    """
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
    """The picture that a Pillow image holds.

    Args:
        image: In any mode. If it is not loaded yet, it may be left at a smaller size.
        pixels: A larger image is reduced, to no fewer pixels than this.
    """
    size = _draft(image, pixels)
    image.load()
    return _picture(image, size, pixels)


def _draft(image: Image.Image, pixels: int) -> tuple[int, int]:
    """Ask the decoder for a smaller image, where it can give one. Returns the full size."""
    size = image.size
    image.draft(None, working_size(*size, pixels))
    return size


def _peak_bytes(image: Image.Image, size: tuple[int, int]) -> int:
    """The most memory that loading `image` and then `_picture` will take."""
    area, (factor, rows) = image.width * image.height, _bands(image)
    if _is_deep(image):
        copies = 20 * area // _deep_step(image) ** 2
    elif _is_plain(image):
        copies = 8 * area
    else:
        band = image.width * min(rows, image.height)
        copies = (20 if image.has_transparency_data else 8) * band + 8 * area // factor**2
    return footprint.decoder_bytes(image, size) + copies


def _picture(image: Image.Image, size: tuple[int, int], pixels: int) -> Picture:
    """A loaded image made opaque, upright, small and sRGB. `size` is that before any draft."""
    width, height = size
    # Read only now: the TIFF reader turns the image itself while loading, and drops the tag.
    orientation = _orientation(image)
    profile = image.info.get("icc_profile")
    if _is_deep(image):
        image = _eight_bit_grey(image)
    image = _opaque(image, "white")
    if orientation in _TURNS:
        image = image.transpose(_TURNS[orientation])
    if orientation in _SIDEWAYS:
        width, height = height, width
    factor = math.isqrt(image.width * image.height // (2 * pixels))
    if factor > 1:
        image = image.reduce(factor)
    return Picture(_srgb(image, profile), width, height)


def _orientation(image: Image.Image) -> int:
    with suppress(Exception):  # A viewer shows a photo whose EXIF block is broken.
        return int(image.getexif().get(ORIENTATION_TAG, 1))
    return 1


def _is_deep(image: Image.Image) -> bool:
    """Whether it is grey of more than 8 bits."""
    return image.mode.startswith(("I", "F"))


def _deep_step(image: Image.Image) -> int:
    """Of a large deep image, one row and one column in this many are kept."""
    return math.isqrt(image.width * image.height // _BAND_PIXELS) or 1


def _eight_bit_grey(image: Image.Image) -> Image.Image:
    """Deep grey as 8 bits. Pillow's own conversion would clip it to white."""
    white = None
    if image.mode.startswith("I;16") or (image.format == "PPM" and image.mode == "I"):
        bits = getattr(image, "tag_v2", {}).get(ExifTags.Base.BitsPerSample)
        white = 4095 if bits == (12,) else 65535
    clear = image.info.get("transparency")
    if (step := _deep_step(image)) > 1:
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


def _bands(image: Image.Image) -> tuple[int, int]:
    """The factor by which `_opaque` reduces an image, and how many rows it takes at a time."""
    factor = math.isqrt(image.width * image.height * 4 // _BAND_PIXELS) // 2 * 2 or 1
    return factor, factor * max(1, _BAND_PIXELS // (image.width * factor))


def _is_plain(image: Image.Image) -> bool:
    """Whether it is already what `_opaque` makes."""
    opaque = image.mode in ("RGB", "L", "CMYK") and not image.has_transparency_data
    return opaque and _bands(image)[0] == 1


def _opaque(image: Image.Image, ground: str) -> Image.Image:
    """RGB, grey or CMYK, with `ground` behind what is clear, and no larger than one band."""
    if _is_plain(image):
        return image
    mode = image.mode if image.mode in ("L", "CMYK") and not image.has_transparency_data else "RGB"
    factor, rows = _bands(image)
    whole = Image.new(mode, (-(-image.width // factor), -(-image.height // factor)))
    for top in range(0, image.height, rows):
        # This is a crop. `crop` itself would apply the host program's pixel limit.
        box = (0, top, image.width, min(top + rows, image.height))
        band = image.resize((image.width, box[3] - top), Image.Resampling.NEAREST, box)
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
    transform = _srgb_transform(profile, image.mode) if usable else None
    return transform.apply(image) if transform else image.convert("RGB")


@lru_cache(maxsize=8)
def _srgb_transform(profile: bytes, mode: str) -> "ImageCmsTransform | None":
    """None where the profile is sRGB already, or is broken, which viewers also ignore."""
    from PIL import ImageCms

    with suppress(OSError, ImageCms.PyCMSError):
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        if "sRGB" not in (source.profile.profile_description or ""):
            return ImageCms.buildTransform(source, ImageCms.createProfile("sRGB"), mode, "RGB")
    return None
