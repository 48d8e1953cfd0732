"""From a Pillow image to the opaque, upright, small sRGB picture that a viewer would show."""

import math
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress

import numpy as np
from PIL import ExifTags, Image

from nearpix.retrieval.sources import admission, colour, footprint, tones
from nearpix.retrieval.sources.formats import ORIENTATION_TAG, load_pixels
from nearpix.retrieval.sources.picture import Picture, Tags, working_size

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


def decode(image: Image.Image, pixels: int) -> Picture:
    """Load an image that `open_image` gave, and close it. Keep no other reference to it."""
    with loaded(image, pixels) as size, closing(image):
        decoded = picture(image, size, pixels)
        del image  # Some decoders keep their buffers even when closed.
    return decoded


@contextmanager
def loaded(image: Image.Image, pixels: int) -> Iterator[tuple[int, int]]:
    """Wait for memory, and load an image that `open_image` gave. Yields its full size."""
    size = draft(image, pixels)
    with admission.admitted(_peak_bytes(image, size)):
        load_pixels(image)
        del image
        yield size


def tags(image: Image.Image) -> Tags:
    """Those that the header holds. No pixel is decoded."""
    with suppress(Exception):  # A viewer shows a photo whose EXIF block is broken.
        return Image.Image.getexif(image), image.info.get("xmp")  # The PNG reader's would load it.
    return None, image.info.get("xmp")


def step(area: int) -> int:
    """Of a large image that is read as an array, one row and one column in this many are kept."""
    return math.isqrt(area // _BAND_PIXELS) or 1


def draft(image: Image.Image, pixels: int) -> tuple[int, int]:
    """Ask the decoder for a smaller image, where it can give one. Returns the full size."""
    size = image.size
    image.draft(None, working_size(*size, pixels))
    return size


def _peak_bytes(image: Image.Image, size: tuple[int, int]) -> int:
    """The most memory that loading `image` and then `picture` will take."""
    area, (factor, rows) = image.width * image.height, _bands(image)
    if _is_deep(image):
        copies = 20 * area // step(area) ** 2
    elif _is_plain(image):
        copies = 8 * area
    else:
        band = image.width * min(rows, image.height)
        copies = (20 if image.has_transparency_data else 8) * band + 8 * area // factor**2
    return footprint.decoder_bytes(image, size) + copies


def picture(image: Image.Image, size: tuple[int, int], pixels: int) -> Picture:
    """A loaded image made opaque, upright, small and sRGB. `size` is that before any draft."""
    width, height = size
    # Read only now: the TIFF reader turns the image itself while loading, and drops the tag.
    orientation = orientation_in(tags(image)[0])
    profile, cicp = image.info.get("icc_profile"), image.info.get("cicp")
    is_grey = image.mode in ("L", "LA") or _is_deep(image)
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
    if is_grey and image.mode != "L":  # A grey profile fits no other mode.
        image = image.convert("L")
    return Picture(colour.srgb(image, profile, cicp), width, height)


def orientation_in(exif: Image.Exif | None) -> int:
    """EXIF's code for how the image is to be turned."""
    with suppress(Exception):  # A viewer shows a photo whose EXIF block is broken.
        return int(exif[ORIENTATION_TAG]) if exif else 1
    return 1


def _is_deep(image: Image.Image) -> bool:
    """Whether it is grey of more than 8 bits."""
    return image.mode.startswith(("I", "F"))


def _eight_bit_grey(image: Image.Image) -> Image.Image:
    """Deep grey as 8 bits. Pillow's own conversion would clip it to white."""
    if (every := step(image.width * image.height)) > 1:
        size = (-(-image.width // every), -(-image.height // every))
        values = np.asarray(image.resize(size, Image.Resampling.NEAREST))
    else:
        values = np.asarray(image)
    bits = 16 if image.format == "PPM" and image.mode == "I" else None
    if getattr(image, "tag_v2", {}).get(ExifTags.Base.BitsPerSample) == (12,):
        bits = 12
    grey = tones.eight_bits(values, *tones.levels(values, bits, colour.is_stated(image.info)))
    clear = image.info.get("transparency")
    if clear is not None:
        grey[values == clear] = 255
    return Image.fromarray(grey)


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
