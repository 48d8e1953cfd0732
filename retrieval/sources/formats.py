"""Which files are images, and how each kind is opened."""

import io
import os
import warnings

from PIL import Image, UnidentifiedImageError

from nearpix.index.errors import NearpixError

MAX_PIXELS = 300_000_000
MAX_BYTES = 1 << 30
# Only these of Pillow's readers: some of the others start outside programs.
_READERS = ("JPEG", "PNG", "GIF", "BMP", "PPM", "WEBP", "TIFF", "AVIF", "JPEG2000", "ICO", "PSD")
_RAW = "3fr arw cr2 cr3 crw dcr dng erf iiq kdc mef mos mrw nef nrw orf pef raf rw2 rwl sr2 srf srw"
_PLAIN = "jpg jpeg jpe jfif mpo png apng gif bmp pbm pgm ppm pnm webp tif tiff avif jp2 j2k ico psd"
RAW_SUFFIXES = tuple(f".{suffix}" for suffix in _RAW.split())
SUFFIXES = (*(f".{suffix}" for suffix in _PLAIN.split()), ".heic", ".heif", ".hif", *RAW_SUFFIXES)
ORIENTATION_TAG = 0x0112

Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS or 0, MAX_PIXELS)
# Pillow warns of faults in metadata, which do not change the pixels.
warnings.filterwarnings("ignore", module=r"PIL\.")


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
    with open(path, "rb") as file:
        if os.fstat(file.fileno()).st_size > MAX_BYTES:
            raise ImageError(f"the file is over the limit of {MAX_BYTES >> 30} GiB")
        return file.read()


def open_image(data: bytes, name: str) -> Image.Image:
    """Read the header. Only camera RAW, which can pass for TIFF, is told by the file's name."""
    if not data:
        raise ImageError("the file is empty")
    if data.startswith(b"\xff\xd8"):
        # With an end marker, a JPEG that was cut short decodes as far as it goes.
        data = data if data.endswith(b"\xff\xd9") else data + b"\xff\xd9"
    elif name.lower().endswith(RAW_SUFFIXES) and not data.startswith((b"\x89PNG", b"RIFF")):
        return _raw_preview(data)
    try:
        image = _open(data)
    except Image.DecompressionBombError:
        image = None
    if image is None or image.width * image.height > MAX_PIXELS:
        raise ImageError(f"the image is over the limit of {MAX_PIXELS // 10**6} megapixels")
    return image


def _open(data: bytes) -> Image.Image:
    try:
        return Image.open(io.BytesIO(data), formats=_READERS)
    except UnidentifiedImageError:
        if data[4:8] != b"ftyp" or not data[8:].startswith((b"hei", b"hev", b"mif1", b"msf1")):
            raise ImageError("not an image in a format that nearpix reads") from None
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
