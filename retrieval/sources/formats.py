"""Which files are images, and how each kind is opened.

Pillow's pixel limit belongs to the whole process, so it is the host program's to set. nearpix has
a limit of its own, and goes around the places where Pillow would apply that one.
"""

import importlib
import io
import math
import os
import re
import struct
from contextlib import suppress
from typing import Any

from PIL import ExifTags, Image

from nearpix.index.errors import NearpixError
from nearpix.retrieval.sources import layout
from nearpix.retrieval.sources.layout import is_cut_short as is_cut_short

MAX_PIXELS = 300_000_000
MAX_BYTES = 1 << 30
MAX_PAGES = 500
CUT_SHORT = "it is cut short"
_MAX_ICON_PIXELS = 10_000_000
# Only these of Pillow's readers: some of the others start outside programs.
_READERS = "JPEG PNG GIF BMP PPM WEBP TIFF AVIF JPEG2000 ICO PSD QOI PCX"
_RAW = "3fr arw cr2 cr3 crw dcr dng erf iiq kdc mef mos mrw nef nrw orf pef raf rw2 rwl sr2 srf srw"
_OTHERS = (
    "jpg jpeg jpe jfif jif mpo png apng gif bmp pbm pgm ppm pnm webp tif tiff avif jp2 j2k ico "
    "psd psb tga qoi pcx heic heif hif jxl dcm dicom"
)
RAW_SUFFIXES = tuple(f".{suffix}" for suffix in _RAW.split())
SUFFIXES = (*(f".{suffix}" for suffix in _OTHERS.split()), *RAW_SUFFIXES)
ORIENTATION_TAG = ExifTags.Base.Orientation
_FAMILIES = {
    "PNG": (b"\x89PNG",),
    "PSD": (b"8BPS",),
    "JXL": (b"\xff\x0a", b"\0\0\0\x0cJXL "),
    "": (b"\xff\xd8", b"RIFF"),
}
_JPEG_FRAMES = b"\xc0\xc1\xc2\xc3\xc5\xc6\xc7\xc9\xca\xcb\xcd\xce\xcf"
_TIFF = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
# Canon's, Fujifilm's, Olympus's and Panasonic's. Other makers' files begin as a TIFF does.
_RAW_SIGNATURES = re.compile(
    rb"II\*\0....CR\x02|....ftypcrx |FUJIFILMCCD-RAW|(IIR[OS]|IIU\0)[\x08\x18]\0\0\0", re.DOTALL
)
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


def damaged(cause: str) -> ImageError:
    """The error for a file that is in a known format, and cannot be decoded."""
    return ImageError(f"the image is damaged ({cause})")


def extra(module: str, kind: str, name: str) -> Any:
    """Import a `module` that the extra `name` installs, to read files of a `kind`."""
    try:
        return importlib.import_module(module)
    except ImportError:
        raise MissingExtraError(kind, name) from None


def read_file(path: str | bytes | os.PathLike[str]) -> bytes:
    """The bytes of the file at `path`. Raises ImageError if there are more than `MAX_BYTES`."""
    with open(path, "rb") as file:
        if os.fstat(file.fileno()).st_size > MAX_BYTES:
            raise ImageError(f"the file is over the limit of {MAX_BYTES >> 30} GiB")
        return file.read()


def is_image(head: bytes) -> bool:
    """Whether a file's first 512 bytes show it to be a still image, or a DICOM image."""
    if head.startswith(b"DICM", 128):
        return bool(_DICOM_IMAGE.match(head[:512]))
    return bool(_SIGNATURES.match(head) or _RAW_SIGNATURES.match(head))


def family(data: bytes, name: str) -> str:
    """Which of nearpix's readers a file needs. Empty where `open_image` is enough."""
    for kind, signatures in _FAMILIES.items():
        if data.startswith(signatures):
            return kind
    if data.startswith(b"DICM", 128):  # What comes before may be a TIFF's header.
        return "DICOM"
    if _RAW_SIGNATURES.match(data) or (data and name.lower().endswith(RAW_SUFFIXES)):
        return "RAW"
    if data.startswith(_TIFF):
        return "TIFF"
    has_no_preamble = data.startswith((b"\x08\0", b"\0\x08", b"\2\0"))
    return "DICOM" if has_no_preamble and name.lower().endswith((".dcm", ".dicom")) else ""


def is_own_picture(head: bytes) -> bool:
    """Whether nearpix drew the file that begins with these 512 bytes, or more."""
    return head.startswith(b"\x89PNG") and b"\0\0\0\x10tEXtSoftware\0nearpix" in head[:512]


def open_image(data: bytes, name: str = "") -> Image.Image:
    """Read an image's header. `load_pixels` reads the rest.

    Args:
        data: The whole file.
        name: Its name. Only TGA, which has no signature, is told by that.

    Raises:
        ImageError: It is in no format that nearpix reads, or has too many pixels.
    """
    if not data:
        raise ImageError("the file is empty")
    if data.startswith(b"\xff\xd8"):
        # With an end marker, a JPEG that was cut short decodes as far as it goes.
        data = data if data.endswith(b"\xff\xd9") else data + b"\xff\xd9"
    try:
        image = _open_with_pillow(data, name) or _open_heic(data)
    except Image.DecompressionBombError as error:
        # The readers of WebP and of animated GIF apply Pillow's limit before they allocate.
        raise ImageError(
            "the image would take too much memory to decode: it is over Pillow's limit of "
            f"{2 * (Image.MAX_IMAGE_PIXELS or 0) / 10**6:.3g} megapixels"
        ) from error
    check_pixels(image.size)
    if image.format in ("AVIF", "HEIF"):
        image.info["cicp"] = layout.heif_cicp(data)
    return image


def load_pixels(image: Image.Image) -> None:
    """Decode an `image` that `open_image` gave, and where it can, past Pillow's pixel limit."""
    if tags := getattr(image, "tag_v2", None):
        # The TIFF reader applies that limit only if it has to allocate the pixels itself.
        size = tags[ExifTags.Base.ImageWidth], tags[ExifTags.Base.ImageLength]
        image.im = Image.new(image.mode, size, None).im
    try:
        image.load()
    except Exception as error:
        # The AVIF decoder is given half that limit, and does not say when that is why it fails.
        limit = (Image.MAX_IMAGE_PIXELS or math.inf) / 2
        if image.format == "AVIF" and image.width * image.height > limit:
            raise ImageError(
                f"the image is over Pillow's limit for AVIF of {limit / 10**6:.3g} megapixels"
            ) from error
        raise


def check_pixels(size: tuple[int, int], limit: int = MAX_PIXELS) -> None:
    """Raises ImageError if an image of this width and height has too many."""
    if size[0] * size[1] > limit:
        raise ImageError(f"the image is over the limit of {limit // 10**6} megapixels")


def _open_with_pillow(data: bytes, name: str) -> Image.Image | None:
    """As `Image.open`, without its pixel limit. None if no reader knows the bytes."""
    Image.preinit()
    for kind in _READERS.split() + ["TGA"] * name.lower().endswith(".tga"):
        if kind not in Image.OPEN:
            Image.init()
        reader, accepts = Image.OPEN[kind]
        # These errors are how a reader says that a file is not in its format after all.
        with suppress(SyntaxError, IndexError, TypeError, struct.error):
            verdict = accepts is None or accepts(data[:16])
            if verdict and not isinstance(verdict, str):  # Text says why it cannot be read.
                if kind == "ICO":
                    check_pixels(_icon_header(data).size, _MAX_ICON_PIXELS)
                large = _open_large_jpeg(data) if kind == "JPEG" else None
                return large or reader(io.BytesIO(data), "")
    return None


def _open_large_jpeg(data: bytes) -> Image.Image | None:
    """None unless it is over Pillow's limit, which the JPEG reader applies to the header."""
    from PIL import JpegImagePlugin

    at = layout.jpeg_segment(data, _JPEG_FRAMES) + 1
    height, width = int.from_bytes(data[at : at + 2]), int.from_bytes(data[at + 2 : at + 4])
    if width * height <= (Image.MAX_IMAGE_PIXELS or math.inf):
        return None
    # The reader is shown a size of one pixel, and the decoder the true one.
    file = io.BytesIO(data)
    file.getbuffer()[at : at + 4] = b"\0\1\0\1"
    image = JpegImagePlugin.JpegImageFile(file)
    file.getbuffer()[at : at + 4] = data[at : at + 4]
    image._size = width, height
    if image.tile[0].extents:
        image.tile = [image.tile[0]._replace(extents=(0, 0, width, height))]
    return image


def _icon_header(data: bytes) -> Image.Image:
    """The PNG or bitmap inside an icon. It can be of any size, and opening the icon decodes it."""
    from PIL import BmpImagePlugin, IcoImagePlugin, PngImagePlugin

    inner = data[IcoImagePlugin.IcoFile(io.BytesIO(data)).entry[0].offset :]
    is_png = inner.startswith(b"\x89PNG")
    reader = PngImagePlugin.PngImageFile if is_png else BmpImagePlugin.DibImageFile
    return reader(io.BytesIO(inner))


def _open_heic(data: bytes) -> Image.Image:
    if data[4:8] != b"ftyp" or not data.startswith((b"hei", b"hev", b"mif1", b"msf1"), 8):
        if is_cut_short(data):
            raise damaged(CUT_SHORT)
        if is_image(data[:512]):
            raise damaged("its header cannot be read")
        raise ImageError("not an image in a format that nearpix reads")
    image: Image.Image = extra("pillow_heif", "HEIC", "heic").HeifImageFile(io.BytesIO(data))
    return image
