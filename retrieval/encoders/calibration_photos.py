"""The six photos on which the shipped ranges were measured. Each is public domain or CC0."""

import struct

from PIL import Image

from nearpix.retrieval.sources.decoding import Picture, from_pillow

# Adobe RGB (1998): each primary's X, Y and Z in 65,536ths, and the gamma in 256ths.
_PRIMARIES = {b"r": (39960, 20389, 1276), b"g": (13453, 41004, 3989), b"b": (9777, 4143, 48796)}
_GAMMA = 563


def load() -> list[Picture]:
    """The photos, as nearpix would decode their files."""
    from skimage import data

    names = "astronaut", "coffee", "chelsea", "rocket", "camera", "coins"
    images = {name: Image.fromarray(getattr(data, name)()) for name in names}
    # scikit-image drops this photo's colour profile. Without it the ranges would differ enough to
    # round the weights otherwise, and fresh tokens would no longer equal those in stored indexes.
    images["rocket"].info["icc_profile"] = _adobe_rgb_profile()
    return [from_pillow(image) for image in images.values()]


def _adobe_rgb_profile() -> bytes:
    """A minimal ICC profile: a header, a table of tags, and each primary's colour and curve."""
    tags = {}
    for primary, xyz in _PRIMARIES.items():
        tags[primary + b"XYZ"] = struct.pack(">4s4x3I", b"XYZ ", *xyz)
        tags[primary + b"TRC"] = struct.pack(">4s4xIH2x", b"curv", 1, _GAMMA)
    table, body = struct.pack(">I", len(tags)), b""
    start = 128 + len(table) + 12 * len(tags)
    for name, value in tags.items():
        table += struct.pack(">4sII", name, start + len(body), len(value))
        body += value
    header = struct.pack(">I4xB3x12s12x4s88x", start + len(body), 2, b"mntrRGB XYZ ", b"acsp")
    return header + table + body
