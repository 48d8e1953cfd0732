"""Photoshop files: the merged image. Pillow reads those of 8 bits, and psd-tools all others."""

import io
import struct
from contextlib import closing
from typing import Any

import numpy as np
from PIL import Image

from nearpix.retrieval.sources import channels, colour, formats, raw, rendering
from nearpix.retrieval.sources.picture import Picture, Still

_PROFILE, _VERSION, _EXIF, _XMP = 1039, 1057, 1058, 1060  # Numbers of image resources.
_HEADER = struct.Struct(">4xH6xHIIHH")
_BITMAP, _INDEXED, _MULTICHANNEL = 0, 2, 7
_RAW, _PACKED = b"\0\0", b"\0\1"
_MODES = {3: "RGB", 4: "CMYK", 9: "LAB"}  # The others are grey.
_COMPOSING_BYTES_A_PIXEL = 200


def open_still(data: bytes, pixels: int) -> Still:
    """Read the header."""
    version, count, height, width, depth, model = _HEADER.unpack_from(data)
    formats.check_pixels((width, height))
    if _end(data) > len(data):  # psd-tools would fill in what is missing, and say nothing.
        raise formats.damaged(formats.CUT_SHORT)
    if version == 1 and depth <= 8 and model != _MULTICHANNEL:
        image: Any = formats.open_image(data)
        resources = {number: content for number, _, content in image.resources}
        if image.tile and _is_merged(resources):
            if image.tile[0].codec_name == "packbits":
                # The rows follow a table of their lengths, in which Pillow overlooks the part
                # for the channels that it ignores.
                overlooked = 2 * height * (count - len(image.tile))
                image.tile = [tile._replace(offset=tile.offset + overlooked) for tile in image.tile]
            return _still(lambda _: _by_pillow(image, data, resources, pixels), resources)
    library = formats.extra("psd_tools", "this kind of PSD", "formats")
    document = library.PSDImage.open(io.BytesIO(data))
    stored = (document.image_resources.get(number) for number in (_PROFILE, _VERSION, _EXIF, _XMP))
    resources = {int(one.key): _bytes(one.data) for one in stored if one is not None}
    return _still(lambda _: _by_psd_tools(document, resources, pixels), resources)


def _layers_start(data: bytes) -> int:
    at = _HEADER.size
    for _ in ("palette", "resources"):
        at += 4 + int.from_bytes(data[at : at + 4])
    return at


def _end(data: bytes) -> int:
    """The least length that the file must have. A PSB, version 2, has lengths twice as wide."""
    version, count, height, width, depth, _ = map(int, _HEADER.unpack_from(data))
    at = _layers_start(data)
    at += 4 * version + int.from_bytes(data[at : at + 4 * version]) + 2
    coding, rows = data[at - 2 : at], count * height
    if coding == _RAW:
        return at + rows * -(-width * depth // 8)
    table_end = at + rows * 2 * version if coding == _PACKED else at
    if at < table_end <= len(data):
        return table_end + int(np.frombuffer(data, f">u{2 * version}", rows, at).sum())
    return table_end


def _still(decode: Any, resources: dict[int, bytes]) -> Still:
    return Still(decode, [(raw.exif_block(resources.get(_EXIF, b"")), resources.get(_XMP))])


def _bytes(resource: Any) -> bytes:
    return resource if isinstance(resource, bytes) else bytes(resource.tobytes())


def _is_merged(resources: dict[int, bytes]) -> bool:
    """Saved without "maximise compatibility", a file has only its layers, and a blank image."""
    return resources.get(_VERSION, b"")[4:5] != b"\0"


def _orientation(resources: dict[int, bytes]) -> int:
    return rendering.orientation_in(raw.exif_block(resources.get(_EXIF, b"")))


def _by_pillow(
    image: Image.Image, data: bytes, resources: dict[int, bytes], pixels: int
) -> Picture:
    with rendering.loaded(image, pixels) as size, closing(image):
        if image.mode == "RGBA" and _has_selection_only(data):
            image.putalpha(255)
        if image.mode == "1":  # A set bit is black.
            return rendering.picture(image.point(lambda value: 255 * (not value)), size, pixels)
        image.getexif()[formats.ORIENTATION_TAG] = _orientation(resources)
        return rendering.picture(image, size, pixels)


def _has_selection_only(data: bytes) -> bool:
    """Whether a fourth channel is a saved selection. A negative count of layers says it is not."""
    section, layers, count = struct.unpack_from(">IIh", data, _layers_start(data))
    return not (section and layers and count < 0)


def _by_psd_tools(document: Any, resources: dict[int, bytes], pixels: int) -> Picture:
    width, height = size = document.size
    depth, model = document.depth, int(document.color_mode)
    stored_bytes = width * height * document.channels * depth / 8
    if not _is_merged(resources) or model in (_BITMAP, _INDEXED):
        each = 8 if _is_merged(resources) else _COMPOSING_BYTES_A_PIXEL
        with channels.admitted(size, 4 * stored_bytes + each * width * height):
            image = document.composite()  # It applies the profile.
            image.getexif()[formats.ORIENTATION_TAG] = _orientation(resources)
            return rendering.picture(image, size, pixels)
    mode = "RGB" if model == _MULTICHANNEL and document.channels >= 3 else _MODES.get(model, "L")
    with channels.admitted(size, 4 * stored_bytes):
        stored = document.low_level.image_data.get_data(document.low_level.header)
        kind = {8: "u1", 16: ">u2", 32: ">f4"}[depth]
        planes = [np.frombuffer(plane, kind).reshape(height, width) for plane in stored]
        if mode in ("L", "RGB") and len(planes) > len(mode) and _is_transparent(document):
            mode += "A"
        info: dict[str, Any] = {"icc_profile": resources.get(_PROFILE)}
        if depth == 32:
            info["cicp"] = colour.BT709, colour.LINEAR
        turn = _orientation(resources)
        inks = mode == "CMYK"
        return channels.picture(planes, mode, pixels, inverted=inks, info=info, orientation=turn)


def _is_transparent(document: Any) -> bool:
    """Whether the first channel after the colours is their opacity, and no saved selection."""
    layers = document.low_level.layer_and_mask_information.layer_info
    marked = any(key in (document.tagged_blocks or ()) for key in (b"Mtrn", b"Mt16", b"Mt32"))
    return marked or bool(layers is not None and layers.layer_count < 0)
