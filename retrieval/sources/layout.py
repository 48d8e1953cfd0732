"""What a file's segments, chunks or boxes tell without any decoding."""

import re
import struct
from collections.abc import Iterator
from contextlib import suppress

_JPEG_MARKER = re.compile(rb"\xff([\xc0-\xcf\xda-\xfe])(..)", re.DOTALL)
_JPEG_SCAN = b"\xda"
_IMAGE_BOXES = (b"meta", b"mdat", b"jp2c", b"jxlc", b"jxlp")

Part = tuple[bytes, int, int]
"""A type, and where its content starts and ends. The end may lie past the file's."""


def is_cut_short(data: bytes) -> bool:
    """Whether a JPEG, PNG, WebP, AVIF, HEIC, JP2 or boxed JPEG XL ends before its image does."""
    if data.startswith(b"\xff\xd8"):
        return data.rfind(b"\xff\xd9", jpeg_segment(data, _JPEG_SCAN)) < 0
    if data.startswith(b"\x89PNG"):
        return all(kind != b"IEND" for kind, _, _ in chunks(data))
    if data.startswith(b"RIFF") and data.startswith(b"WEBP", 8):
        return 8 + int.from_bytes(data[4:8], "little") > len(data)
    if data.startswith((b"ftyp", b"jP  ", b"JXL "), 4):
        return any(kind in _IMAGE_BOXES and end > len(data) for kind, _, end in boxes(data))
    return False


def chunks(png: bytes) -> Iterator[Part]:
    """A PNG's chunks, up to its last one."""
    at, kind = 8, b""
    while at + 8 <= len(png) and kind != b"IEND":
        length, kind = struct.unpack_from(">I4s", png, at)
        if not kind.isalpha():
            return
        yield kind, at + 8, at + 8 + length
        at += length + 12


def boxes(data: bytes, at: int = 0, end: int | None = None) -> Iterator[Part]:
    """The boxes of an ISO base media file, or those that lie side by side from `at` to `end`."""
    end = len(data) if end is None else min(end, len(data))
    while at + 8 <= end:
        (length, kind), start = struct.unpack_from(">I4s", data, at), at + 8
        if length == 1:
            length, start = int.from_bytes(data[start : start + 8]), start + 8
        at = max(at + length, start) if length else end
        yield kind, start, at


def heif_cicp(data: bytes) -> tuple[int, int] | None:
    """The H.273 codes of the primaries and transfer function of an AVIF's or HEIC's main image.

    A gain map or a thumbnail in the same file has codes of its own.
    """

    def inside(at: int, end: int) -> dict[bytes, tuple[int, int]]:
        return {kind: (start, stop) for kind, start, stop in boxes(data, at, end)}

    with suppress(LookupError, struct.error):
        start, end = inside(0, len(data))[b"meta"]
        meta = inside(start + 4, end)
        main = int.from_bytes(data[slice(*meta[b"pitm"])][4:])
        tables = inside(*meta[b"iprp"])
        properties = list(boxes(data, *tables[b"ipco"]))
        for number in _property_numbers(data[slice(*tables[b"ipma"])], main):
            kind, start, _ = properties[number - 1]
            if number and kind == b"colr" and data.startswith(b"nclx", start):
                return struct.unpack_from(">HH", data, start + 4)
    return None


def _property_numbers(table: bytes, wanted: int) -> list[int]:
    """Those of one item, from a HEIF's table of associations."""
    head = struct.Struct(">IB" if table[0] else ">HB")
    code, mask = ("H", 0x7FFF) if table[3] & 1 else ("B", 0x7F)
    at = 8
    while at < len(table):
        item, count = head.unpack_from(table, at)
        numbers = struct.Struct(f">{count}{code}")
        if item == wanted:
            return [number & mask for number in numbers.unpack_from(table, at + head.size)]
        at += head.size + numbers.size
    return []


def jpeg_segment(jpeg: bytes, markers: bytes) -> int:
    """Where the content of the first segment with one of `markers` starts, or else the file's end.

    A thumbnail's segments are passed over.
    """
    at = 2
    while marker := _JPEG_MARKER.search(jpeg, at):
        if marker[1] in markers:
            return marker.end()
        at = marker.start(2) + int.from_bytes(marker[2])
    return len(jpeg)
