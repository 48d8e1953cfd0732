"""Which files are images, and how each kind is opened.

Pillow's pixel limit belongs to the whole process, so it is the host program's to set. nearpix has
a limit of its own, and goes around the places where Pillow would apply that one.
"""

import io
import os
import re
import struct
from contextlib import suppress

from PIL import ExifTags, Image

from nearpix.index.errors import NearpixError

MAX_PIXELS = 300_000_000
MAX_BYTES = 1 << 30
_MAX_ICON_PIXELS = 10_000_000
# Only these of Pillow's readers: some of the others start outside programs.
_READERS = ("JPEG", "PNG", "GIF", "BMP", "PPM", "WEBP", "TIFF", "AVIF", "JPEG2000", "ICO", "PSD")
_RAW = "3fr arw cr2 cr3 crw dcr dng erf iiq kdc mef mos mrw nef nrw orf pef raf rw2 rwl sr2 srf srw"
_PLAIN = "jpg jpeg jpe jfif mpo png apng gif bmp pbm pgm ppm pnm webp tif tiff avif jp2 j2k ico psd"
RAW_SUFFIXES = tuple(f".{suffix}" for suffix in _RAW.split())
SUFFIXES = (*(f".{suffix}" for suffix in _PLAIN.split()), ".heic", ".heif", ".hif", *RAW_SUFFIXES)
ORIENTATION_TAG = ExifTags.Base.Orientation
_SIGNATURES = re.compile(
    rb"""\xff\xd8\xff[\xc0-\xfe] | \x89PNG\r\n\x1a\n | GIF8[79]a | RIFF....WEBPVP8 | 8BPS\0[\1\2]
    | II[*+]\0 | MM\0[*+] | BM.{12}[\x0c\x28\x34\x38\x40\x6c\x7c]\0\0\0 | qoif.{8}[\3\4][\0\1]
    | \0\0\0\x0c(jP\x20\x20|JXL\x20)\r\n\x87\n | \xff\x4f\xff\x51
    | ....ftyp(avi[fs]|hei[cxms]|mif1) | P[1-6]\s+(\#[^\n]*\n\s*)*\d+\s+\d+\s
    """,
    re.VERBOSE | re.DOTALL,
)
# DICOM's classes of stored images. Reports, waveforms, plans and a DICOMDIR have other numbers.
_DICOM_IMAGE = re.compile(
    rb".{128}DICM.*?1\.2\.840\.10008\.5\.1\.4\.1\.1\."
    rb"(?!4\.2|(9|11|66|67|78|88|104|200)\b|481\.(?![12]\b))",
    re.DOTALL,
)


class ImageError(NearpixError):
    """The bytes are no image that nearpix can read."""


class MissingExtraError(ImageError):
    """The bytes could be read if an extra were installed."""

    def __init__(self, kind: str, extra: str) -> None:
        super().__init__(kind, extra)

    def __str__(self) -> str:
        kind, extra = self.args
        return f"{kind} needs an extra; in nearpix's source folder, run: pip install '.[{extra}]'"


def read_file(path: str | bytes | os.PathLike[str]) -> bytes:
    """The bytes of the file at `path`. Raises ImageError if there are more than `MAX_BYTES`."""
    with open(path, "rb") as file:
        if os.fstat(file.fileno()).st_size > MAX_BYTES:
            raise ImageError(f"the file is over the limit of {MAX_BYTES >> 30} GiB")
        return file.read()


def is_image(head: bytes) -> bool:
    """Whether a file's first 512 bytes show it to be a still image, or a DICOM image."""
    return bool(_SIGNATURES.match(head) or _DICOM_IMAGE.match(head[:512]))


def is_own_picture(head: bytes) -> bool:
    """Whether nearpix drew the file that begins with these 512 bytes, or more."""
    return head.startswith(b"\x89PNG") and b"\0\0\0\x10tEXtSoftware\0nearpix" in head[:512]


def open_image(data: bytes, name: str) -> Image.Image:
    """Read an image's header. `load_pixels` reads the rest.

    Args:
        data: The whole file.
        name: Its name. Only camera RAW, which can pass for TIFF, is told by that.

    Raises:
        ImageError: It is in no format that nearpix reads, or has too many pixels.
    """
    if not data:
        raise ImageError("the file is empty")
    if data.startswith(b"\xff\xd8"):
        # With an end marker, a JPEG that was cut short decodes as far as it goes.
        data = data if data.endswith(b"\xff\xd9") else data + b"\xff\xd9"
    elif name.lower().endswith(RAW_SUFFIXES) and not data.startswith((b"\x89PNG", b"RIFF")):
        return _raw_preview(data)
    try:
        image = _open_with_pillow(data) or _open_heic(data)
    except Image.DecompressionBombError as error:
        # The readers of WebP and of animated GIF apply Pillow's limit before they allocate.
        raise ImageError(
            "the image would take too much memory to decode: it is over Pillow's limit of "
            f"{2 * (Image.MAX_IMAGE_PIXELS or 0) / 10**6:.3g} megapixels"
        ) from error
    _check_pixels(image, MAX_PIXELS)
    return image


def load_pixels(image: Image.Image) -> None:
    """Decode an `image` that `open_image` gave, whatever Pillow's pixel limit is."""
    if tags := getattr(image, "tag_v2", None):
        # The TIFF reader applies that limit only if it has to allocate the pixels itself.
        size = tags[ExifTags.Base.ImageWidth], tags[ExifTags.Base.ImageLength]
        image.im = Image.new(image.mode, size, None).im
    image.load()


def _check_pixels(image: Image.Image, limit: int) -> None:
    if image.width * image.height > limit:
        raise ImageError(f"the image is over the limit of {limit // 10**6} megapixels")


def _open_with_pillow(data: bytes) -> Image.Image | None:
    """As `Image.open`, without its pixel limit. None if no reader knows the bytes."""
    Image.preinit()
    for kind in _READERS:
        if kind not in Image.OPEN:
            Image.init()
        reader, accepts = Image.OPEN[kind]
        # These errors are how a reader says that a file is not in its format after all.
        with suppress(SyntaxError, IndexError, TypeError, struct.error):
            verdict = accepts is None or accepts(data[:16])
            if verdict and not isinstance(verdict, str):  # Text says why it cannot be read.
                if kind == "ICO":
                    _check_pixels(_icon_header(data), _MAX_ICON_PIXELS)
                return reader(io.BytesIO(data), "")
    return None


def _icon_header(data: bytes) -> Image.Image:
    """The PNG or bitmap inside an icon. It can be of any size, and opening the icon decodes it."""
    from PIL import BmpImagePlugin, IcoImagePlugin, PngImagePlugin

    inner = data[IcoImagePlugin.IcoFile(io.BytesIO(data)).entry[0].offset :]
    is_png = inner.startswith(b"\x89PNG")
    reader = PngImagePlugin.PngImageFile if is_png else BmpImagePlugin.DibImageFile
    return reader(io.BytesIO(inner))


def _open_heic(data: bytes) -> Image.Image:
    if data[4:8] != b"ftyp" or not data.startswith((b"hei", b"hev", b"mif1", b"msf1"), 8):
        raise ImageError("not an image in a format that nearpix reads")
    try:
        import pillow_heif
    except ImportError:
        raise MissingExtraError("HEIC", "heic") from None
    return pillow_heif.HeifImageFile(io.BytesIO(data))


def _raw_preview(data: bytes) -> Image.Image:
    try:
        import rawpy
    except ImportError:
        raise MissingExtraError("camera RAW", "raw") from None
    with rawpy.imread(io.BytesIO(data)) as raw:
        preview, flip = raw.extract_thumb().data, raw.sizes.flip
    image = open_image(preview, "") if isinstance(preview, bytes) else Image.fromarray(preview)
    # Most previews do not say how the camera was held. These are LibRaw's codes as EXIF's.
    image.getexif().setdefault(ORIENTATION_TAG, (1, 2, 4, 3, 5, 8, 6, 7)[flip % 8])
    return image
