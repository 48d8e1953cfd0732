"""JPEG XL, by libjxl."""

from nearpix.retrieval.sources import channels, formats, raw
from nearpix.retrieval.sources.picture import Picture, Still

_BYTES_A_SAMPLE = 8  # libjxl may keep the whole image in 32 bits beside its output.


def open_still(data: bytes, pixels: int) -> Still:
    """Read the header. Of an animation, the first frame is decoded."""
    library = formats.extra("pyjpegxl", "JPEG XL", "formats")
    header = library.probe(data)
    size, samples = (header.width, header.height), header.num_color_channels + header.has_alpha

    def decode(_: int) -> Picture:
        with channels.admitted(size, _BYTES_A_SAMPLE * samples * header.width * header.height):
            depth = "uint8" if header.bits_per_sample <= 8 else "uint16"
            found, values = library.decode_to_numpy(data, dtype=depth)  # It comes upright.
            planes = list(values.transpose(2, 0, 1))
            mode = ("L", "LA", "RGB", "RGBA")[len(planes) - 1]
            return channels.picture(planes, mode, pixels, info={"icc_profile": found.icc})

    return Still(decode, [(raw.exif_block(header.exif or b""), header.xmp)])
