"""PNG: Pillow decodes the pixels, and the chunks that it would refuse or miss are read here."""

import zlib
from contextlib import closing, suppress
from typing import Any

import numpy as np

from nearpix.retrieval.sources import channels, colour, formats, layout, rendering
from nearpix.retrieval.sources.picture import Picture, Still

_MAX_CHUNK_BYTES = 64 << 20
_TEXTS = (b"tEXt", b"zTXt", b"iTXt")
_DEPTH_BYTE = 24
_DISPLAY_GAMMA, _SAME_GAMMA = 2.2, 0.05


def open_still(data: bytes, pixels: int) -> Still:
    """Read the header."""
    data, info = without_tags(data)
    image = formats.open_image(data)
    image.info.update(info)
    tags = rendering.tags(image)

    has_gamma = "srgb" not in image.info and not colour.is_stated(info)
    gamma = image.info.get("gamma") if has_gamma else None

    def decode() -> Picture:
        with rendering.loaded(image, pixels) as size, closing(image):
            if data[_DEPTH_BYTE] != 16 or not channels.may_be_shallow(image):
                return rendering.picture(image, size, pixels)
        with channels.admitted(size, 8 * size[0] * size[1]):
            return _in_full_depth(data, pixels, rendering.orientation_in(tags[0]))

    return Still(lambda _: _corrected(decode(), gamma), [tags])


def without_tags(data: bytes) -> tuple[bytes, dict[str, Any]]:
    """The file without its texts and profile, and what those say, as Pillow's `info` has it.

    Pillow refuses a file in which one of them passes 1 MiB, by a setting of the whole process. It
    also finds those that follow the pixels only by decoding them.
    """
    view, kept, at = memoryview(data), [], 0
    found: dict[str, tuple[bytes, bytes]] = {}
    info: dict[str, Any] = {}
    for kind, start, end in layout.chunks(data):
        if kind == b"eXIf":
            info["exif"] = b"Exif\0\0" + data[start:end]
        elif kind == b"cICP" and len(codes := data[start : start + 2]) == 2:
            info["cicp"] = tuple(codes)
        elif kind in _TEXTS or kind == b"iCCP":
            kept.append(view[at : start - 8])
            at = end + 4
            keyword, _, rest = data[start:end].partition(b"\0")
            found["icc_profile" if kind == b"iCCP" else keyword.decode("latin-1")] = kind, rest
    with suppress(KeyError, zlib.error):
        info["icc_profile"] = _content(*found["icc_profile"])
    with suppress(KeyError, IndexError, zlib.error):
        info["xmp"] = _content(*found["XML:com.adobe.xmp"])
    with suppress(KeyError, IndexError, ValueError, zlib.error):  # ImageMagick's, in hexadecimal.
        lines = _content(*found["Raw profile type exif"]).decode().split("\n", 3)
        info.setdefault("exif", bytes.fromhex(lines[3]))
    return b"".join([*kept, view[at:]]) if kept else data, info


def _content(kind: bytes, rest: bytes) -> bytes:
    """What follows a chunk's keyword, inflated."""
    if kind == b"iTXt":
        is_deflated, content = bool(rest[0]), rest[2:].split(b"\0", 2)[2]
    else:
        is_deflated = kind != b"tEXt"
        content = rest[is_deflated:]
    return zlib.decompressobj().decompress(content, _MAX_CHUNK_BYTES) if is_deflated else content


def _corrected(picture: Picture, gamma: float | None) -> Picture:
    """For the gamma with which the file says it was encoded, unless that is the usual one."""
    if not gamma or abs(gamma * _DISPLAY_GAMMA - 1) < _SAME_GAMMA:
        return picture
    curve = [round(255 * (value / 255) ** (1 / (gamma * _DISPLAY_GAMMA))) for value in range(256)]
    return Picture(picture.image.point(curve * 3), picture.width, picture.height)


def _in_full_depth(data: bytes, pixels: int, orientation: int) -> Picture:
    import cv2

    values = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)
    if values is None:
        raise formats.damaged("its 16 bits cannot be decoded")
    blue, green, red, *alpha = values.transpose(2, 0, 1)
    mode = "RGBA" if alpha else "RGB"
    return channels.picture([red, green, blue, *alpha], mode, pixels, orientation=orientation)
