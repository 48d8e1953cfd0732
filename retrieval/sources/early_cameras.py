"""The dates and names that cameras of the 1990s wrote into a JPEG, before they wrote EXIF."""

import re
import struct
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime

from nearpix.index.records import Metadata
from nearpix.retrieval.sources import metadata

_HEAD_BYTES = 8192  # A small preview may come first.
_CIFF_NAMES, _CIFF_TIME = 0x080A, 0x180E
_CIFF_HEAPS = (0x2800, 0x3000)
_CIFF_DEPTH, _CIFF_RECORDS = 3, 24  # More than any camera wrote, and few enough to read at once.


def of_jpeg(data: bytes) -> Metadata:
    """From a segment near its start: Canon's CIFF, or Olympus's and Agfa's picture info."""
    head = data[:_HEAD_BYTES] if data.startswith(b"\xff\xd8") else b""
    with suppress(struct.error, ValueError, OverflowError, OSError):
        if match := re.search(rb"\[picture info\].*?\nTimeDate=(\d+)", head, re.DOTALL):
            return Metadata(taken=_clock(int(match[1])))
        if match := re.search(rb"\xff\xe0(..)II(....)HEAPJPGM", head, re.DOTALL):
            segment = data[match.end(1) : match.start(1) + int.from_bytes(match[1])]
            records = dict(_ciff_records(segment[int.from_bytes(match[2], "little") :]))
            make, _, model = records.get(_CIFF_NAMES, b"").partition(b"\0")
            (seconds,) = struct.unpack_from("<I", records.get(_CIFF_TIME, bytes(4)))
            return Metadata(taken=_clock(seconds), camera=metadata.camera(make, model))
    return Metadata()


def _clock(seconds: int) -> datetime | None:
    """These count from 1970 by the camera's own clock, so no zone applies."""
    return metadata.date(datetime.fromtimestamp(seconds, UTC))


def _ciff_records(heap: bytes, depth: int = _CIFF_DEPTH) -> Iterator[tuple[int, bytes]]:
    """A heap ends with the offset of its table, whose records may be heaps in turn."""
    (table,) = struct.unpack("<I", heap[-4:])
    for place in range(min(struct.unpack_from("<H", heap, table)[0], _CIFF_RECORDS)):
        tag, size, start = struct.unpack_from("<HII", heap, table + 2 + 10 * place)
        if tag & 0xF800 in _CIFF_HEAPS and depth > 1:
            yield from _ciff_records(heap[start : start + size], depth - 1)
        elif tag in (_CIFF_NAMES, _CIFF_TIME):
            yield tag, heap[start : start + size]
