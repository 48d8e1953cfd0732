"""Telling videos and PDFs by their first bytes. Both are read in parts, and may be of any size."""

import re

HEAD_BYTES = 1024
PDF = "pdf"
# Not ".ts", which is far more often TypeScript.
_VIDEO = "mp4 m4v mov qt 3gp 3g2 mkv webm avi wmv asf flv mpg mpeg vob mts m2ts m2t ogv mxf"
SUFFIXES = (*(f".{suffix}" for suffix in _VIDEO.split()), ".pdf")

# The only ones of FFmpeg's demuxers that ever run. Each keeps its pictures in the file itself.
_DEMUXERS = {
    "mov": rb".{4}(ftyp|moov|mdat|wide|free|skip|pnot)",
    "matroska": rb"\x1a\x45\xdf\xa3",
    "avi": rb"RIFF.{4}AVI ",
    "asf": rb"\x30\x26\xb2\x75\x8e\x66\xcf\x11",
    "flv": rb"FLV\x01",
    "mpeg": rb"\x00\x00\x01\xba",
    "mpegts": rb"(\x47.{187}){5}|(.{4}\x47.{187}){5}",
    "ogg": rb"OggS",
    "mxf": rb"\x06\x0e\x2b\x34\x02\x05\x01\x01\x0d\x01\x02",
}
_SIGNATURE = re.compile(
    b"|".join(b"(?P<%s>%s)" % (name.encode(), mark) for name, mark in _DEMUXERS.items()), re.DOTALL
)
# HEIF, AVIF and Canon's RAW are made of the same boxes as MP4.
_IMAGE_BRANDS = (b"hei", b"hevc", b"hevx", b"mif", b"msf1", b"avif", b"avis", b"crx ")
# These images have pixels or free text where a video has its marks.
_IMAGE = re.compile(rb"GIF8|BM|P[1-7]\s|II\*\0|MM\0\*|\xff\xd8|\x89PNG|.{128}DICM", re.DOTALL)


def of(data: bytes, name: str) -> str | None:
    """`PDF`, or the name of a video's demuxer, or else None. `HEAD_BYTES` of `data` are enough."""
    head = data[:HEAD_BYTES]
    if _IMAGE.match(head) or any(brand.startswith(_IMAGE_BRANDS) for brand in brands(head)):
        return None
    # Viewers allow other text before the mark.
    if head.startswith(b"%PDF-") or (name.lower().endswith(".pdf") and b"%PDF-" in head):
        return PDF
    match = _SIGNATURE.match(head)
    return match.lastgroup if match else None


def brands(data: bytes) -> list[bytes]:
    """The formats that a file of ISO boxes says it follows."""
    end = min(int.from_bytes(data[:4]), HEAD_BYTES) if data[4:8] == b"ftyp" else 0
    return [data[start : start + 4] for start in range(8, end, 4) if start != 12]
