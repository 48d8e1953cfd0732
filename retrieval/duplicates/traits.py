"""What a file's own bytes say of its worth, before it is compared with any other."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import cv2
import numpy as np
from PIL import Image
from PIL.ExifTags import IFD, Base

from nearpix.index.arrays import Array
from nearpix.retrieval.sources import formats, metadata, raw
from nearpix.retrieval.sources.picture import Tags

VERSION = 5  # Raise it whenever the same files come to have other traits, or another verdict.

GREY_CHROMA = 3  # Rounding gives a grey picture no more.

_SHOT_TAGS = (
    Base.DateTimeOriginal,
    Base.SubsecTimeOriginal,
    Base.ExposureTime,
    Base.FNumber,
    Base.ISOSpeedRatings,
    Base.ExposureBiasValue,
)
_SAME_EXPOSURE = 0.05  # Programs round these numbers as they rewrite them.

_FEWEST_PALETTE_COLOURS = 16  # Fewer make a drawing, and stand in for no other colours.
_UNSTATED_STEP = 8.0  # For lossy formats other than JPEG. It is that of JPEG's quality 65.


@dataclass(frozen=True)
class Traits:
    """Plain values, which JSON can hold.

    Attributes:
        pixels: At full size.
        camera: Whether a camera's tags name it, or date the shot.
        shot: The time and the exposure that those tags give, as JSON keeps text.
        parts: Whether it is a video, an animation or a document, of which one picture was seen.
        layered: Whether its format holds layers.
        embedded: A digest of any video or second picture in the file, and else empty.
        palette: Whether it is limited to a palette.
        deep: Whether it has more than 8 bits a channel.
        compression: The step to which coarse detail was rounded, as in JPEG. 0 if lossless.
        sharpness: Comparable only between pictures of one scene. Greater is sharper.
    """

    pixels: int
    bytes: int
    cut_short: bool
    raw: bool
    camera: bool
    shot: str
    parts: bool
    layered: bool
    embedded: str
    grey: bool
    palette: bool
    transparent: bool
    deep: bool
    compression: float
    sharpness: float


@dataclass(frozen=True, eq=False)
class Encoding:
    """How a file stores its pixels. `table` is JPEG's 8 × 8 steps for luma."""

    compression: float = 0.0
    table: Array | None = None
    palette: bool = False
    transparent: bool = False
    deep: bool = False


def encoding(data: bytes, name: str) -> Encoding:
    """What the header of the image file `data` says."""
    family = formats.family(data, name)
    if family in ("RAW", "DICOM"):
        return Encoding(_UNSTATED_STEP / 2 if family == "RAW" else 0.0, deep=True)
    deep = _bits(data, family) > 8
    # Pillow does not open every file that nearpix reads.
    with suppress(Exception), formats.open_image(data, name) as image:
        if tables := getattr(image, "quantization", None):
            table = np.reshape(tables[min(tables)], (8, 8)).astype(np.float32)
            return Encoding(float(table[:3, :3].mean()), table)
        lossy = (
            image.format in ("AVIF", "HEIF", "JPEG2000")
            or (image.format == "WEBP" and b"VP8L" not in data[:64])
            or "jpeg" in str(image.info.get("compression"))
        )
        return Encoding(
            _UNSTATED_STEP if lossy else 0.0,
            palette=image.mode == "P" and len(image.getcolors() or ()) >= _FEWEST_PALETTE_COLOURS,
            transparent=_is_transparent(image),
            deep=deep or image.mode.startswith(("I", "F")) or image.info.get("bit_depth", 8) > 8,
        )
    return Encoding(_UNSTATED_STEP if family == "JXL" else 0.0, deep=deep)


def _bits(data: bytes, family: str) -> int:
    """Of a channel. Pillow says 8 of all colour images."""
    if family == "TIFF" and (tags := raw.exif_block(data)):
        return int(np.max(tags.get(Base.BitsPerSample, 8)))
    if data.startswith(b"ftyp", 4) and (box := data[:4096].partition(b"pixi")[2][5:6]):
        return box[0]
    return {"PNG": data[24:25], "PSD": data[23:24]}.get(family, b"\x08")[0]


def _is_transparent(image: Image.Image) -> bool:
    return image.has_transparency_data and any(image.convert("RGBA").histogram()[768:-1])


def shot(tags: Sequence[Tags]) -> str:
    """The values of `_SHOT_TAGS`, with a bar between each two. One that is missing is empty."""
    found: dict[int, object] = {}
    for exif, _ in reversed(tags):
        with suppress(Exception):  # Broken tags say nothing.
            found |= {**exif, **exif.get_ifd(IFD.Exif)} if exif else {}
    time, fraction, *exposure = (found.get(tag) for tag in _SHOT_TAGS)
    digits = metadata.text(fraction) or ""
    values = [
        str(metadata.date(metadata.text(time)) or ""),
        f"0.{digits.rstrip('0')}" if digits.isdecimal() else "",
        *map(_number, exposure),
    ]
    return "|".join(values)


def _number(value: object) -> str:
    with suppress(TypeError, ValueError, IndexError):
        number = np.array(value, float).ravel()[0]
        return f"{number:.5g}" if np.isfinite(number) else ""
    return ""


def are_other_shots(a: Traits, b: Traits) -> bool:
    """Whether both files' tags give a time or an exposure, and those differ."""
    for place, (x, y) in enumerate(zip(a.shot.split("|"), b.shot.split("|"), strict=True)):
        is_time = place < 2
        if x and y and x != y and (is_time or not np.isclose(float(x), float(y), _SAME_EXPOSURE)):
            return True
    return False


def colourfulness(rgb: Array) -> int:
    """The greatest chroma of any pixel, up to 128."""
    chroma = cv2.cvtColor(rgb, cv2.COLOR_RGB2YCrCb)
    chroma[..., 0] = 128
    return max(int(chroma.max()) - 128, 128 - int(chroma.min()))


def sharpness(luma: Array) -> float:
    """Fine contrast over coarse contrast, so that exposure does not count. Nor does noise, much."""
    fine = cv2.GaussianBlur(luma.astype(np.float32), (5, 5), 0.8)
    coarse = cv2.pyrDown(cv2.pyrDown(fine))
    fine_energy, coarse_energy = (
        cv2.norm(cv2.Laplacian(plane, -1)) / np.sqrt(plane.size) for plane in (fine, coarse)
    )
    return round(float(fine_energy / (coarse_energy + 0.1)), 4)
