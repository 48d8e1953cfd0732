"""How much memory a format's decoder takes, estimated from the header.

The figures are bytes a pixel: the measured growth of a process's peak, rounded up.
"""

import struct
from typing import Any

from PIL import Image
from PIL.ExifTags import Base as Tag

# Pillow keeps a pointer to each row of each copy, and decoders buffer a few rows.
_BYTES_A_ROW_OR_COLUMN = 32
_DECODER_TABLES_BYTES = 2 << 20


def decoder_bytes(image: Image.Image, full_size: tuple[int, int]) -> int:
    """The most memory that `image.load()` will take, beyond the file's own bytes.

    Args:
        image: Opened, perhaps drafted to a smaller size, and not yet loaded.
        full_size: Its width and height before any draft.
    """
    pixels = image.width * image.height
    match image.format:
        case "JPEG" | "MPO":
            buffers = _jpeg_coefficients(image) * full_size[0] * full_size[1]
        case "TIFF":
            buffers = _tiff_buffers(image)
        case "JPEG2000":
            buffers = 6.5 * len(image.getbands()) * _jpeg2000_tile_pixels(image)
        case _:
            buffers = _buffers_a_pixel(image) * pixels
    edges = _BYTES_A_ROW_OR_COLUMN * (image.width + image.height)
    return int(_stored_a_pixel(image) * pixels + buffers + edges + _DECODER_TABLES_BYTES)


def _stored_a_pixel(image: Image.Image) -> int:
    """Pillow pads every colour pixel to four bytes."""
    return 1 if image.mode in ("1", "L", "P") else 2 if image.mode.startswith("I;16") else 4


def _buffers_a_pixel(image: Any) -> float:
    """The copies of the whole image that a decoder holds beside Pillow's own."""
    bands = len(image.getbands())
    match image.format:
        case "WEBP":
            return 13
        case "AVIF":  # Pillow does not tell its depth, so take the deepest.
            return 3.5 * bands
        case "HEIF" if image.info.get("bit_depth", 8) > 8:
            return 5 * bands
        case "HEIF":
            return 4 if image.mode == "RGB" and image.info.get("chroma") == 420 else 9
        case "PSD":
            return 2
        case "GIF":
            return 1
        case "BMP" | "PPM" | "QOI" if image.tile[0].codec_name in Image.DECODERS:
            # Run lengths, text and unusual depths are unpacked in Python.
            return 2.2 * _stored_a_pixel(image)
    return 0


def _jpeg_coefficients(image: Any) -> float:
    """A JPEG of several scans keeps two bytes for every sample, whatever size is asked of it."""
    # Pillow has read up to the end of the first scan's header, whose length tells its channels.
    end = image.fp.tell()
    has_every_channel = image.fp.getvalue().startswith(b"\xff\xda", end - 8 - 2 * image.layers)
    if has_every_channel and not image.info.get("progressive"):
        return 0
    samples = [across * down for _, across, down, _ in image.layer]
    return float(2 * sum(samples) / max(samples))


def _tiff_buffers(image: Any) -> float:
    """One strip or tile, which can be larger than the image, and a second image to turn it."""
    tags = image.tag_v2
    width, height = tags[Tag.ImageWidth], tags[Tag.ImageLength]
    rows = tags.get(Tag.TileLength) or min(tags.get(Tag.RowsPerStrip) or height, height)
    depth = max(tags.get(Tag.BitsPerSample, (1,))) * tags.get(Tag.SamplesPerPixel, 1) / 8
    if tags.get(Tag.PhotometricInterpretation) == 6:  # YCbCr goes through a buffer of RGBA.
        depth += 4
    streamed = not image.use_load_libtiff and len(image.tile) == 1
    strip = 0 if streamed else depth * rows * tags.get(Tag.TileWidth, width)
    turned = tags.get(Tag.Orientation, 1) != 1
    return float(max(strip, turned * _stored_a_pixel(image) * width * height))


def _jpeg2000_tile_pixels(image: Any) -> int:
    """It is decoded one tile at a time. The SIZ segment, which opens the stream, has their size."""
    data = image.fp.getvalue()
    start = 0 if image.codec == "j2k" else data.index(b"jp2c")
    width, height = struct.unpack_from(">II", data, data.index(b"\xff\x4f\xff\x51", start) + 24)
    return int(min(width, image.width) * min(height, image.height))
