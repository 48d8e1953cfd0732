"""What a still's file holds besides its picture: a video, a second view or a depth map."""

import hashlib
import re

_FEWEST_BYTES = 1024  # Phones append a few notes of their own, in less than this.
_MARKER = re.compile(rb"\xff[\xc0-\xcf\xd9-\xfe]")  # Of JPEG. Coded pixels never hold one.
_END_OF_IMAGE = b"\xff\xd9"
_LONG_XMP = b"http://ns.adobe.com/xmp/extension/"  # Cameras put sound and depth maps there.


def digest(data: bytes) -> str:
    """Equal for two files only if they hold the same besides their pictures. Empty if nothing."""
    if data.startswith(b"\xff\xd8"):
        found = _in_jpeg(data)
    elif data.startswith(b"\x89PNG"):
        found = data.partition(b"IEND\xaeB`\x82")[2]
    else:
        found = _in_heif(data) if data.startswith(b"ftyp", 4) else b""
    found = found.strip(b"\x00\xff")  # Some cameras pad their files.
    return hashlib.sha256(found).hexdigest()[:16] if len(found) >= _FEWEST_BYTES else ""


def _in_jpeg(data: bytes) -> bytes:
    """Segments are skipped by their lengths, as a thumbnail in one has an end of its own."""
    found, at = [], 2
    while marker := _MARKER.search(data, at):
        start = marker.end()
        if marker[0] == _END_OF_IMAGE:
            found.append(data[start:])
            break
        at = start + int.from_bytes(data[start : start + 2], "big")
        if data.startswith(_LONG_XMP, start + 2):
            found.append(data[start:at])
    return b"".join(found)


def _in_heif(data: bytes) -> bytes:
    """All from the box that holds a motion photo's video."""
    at = 0
    while at < len(data) and not data.startswith((b"mpvd", b"sefd"), at + 4):
        size = int.from_bytes(data[at : at + 4], "big")
        if size == 1:
            size = int.from_bytes(data[at + 8 : at + 16], "big")
        at += size or len(data)
    return data[at:]
