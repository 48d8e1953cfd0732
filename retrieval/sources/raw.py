"""Camera RAW: its preview, which is quick and looks as the camera showed it, or else its sensor."""

import io
from contextlib import suppress
from typing import Any

from PIL import Image
from PIL.ExifTags import IFD, Base

from nearpix.retrieval.sources import channels, formats, rendering
from nearpix.retrieval.sources.formats import ImageError
from nearpix.retrieval.sources.picture import Picture, Still, Tags

# A preview is tiny if its longer side is under this, and under half the sensor's.
_SHORTEST_PREVIEW = 640
_SAME_SHAPE = 0.97  # Previews lack a few of the sensor's edge pixels.
_EXIF_ORIENTATIONS = (1, 2, 4, 3, 5, 8, 6, 7)  # By LibRaw's code.
_BYTES_A_PHOTOSITE = 20  # Of a linear DNG. A mosaic takes less.
_UNREAD = "the RAW is damaged or cut short, or of a kind that LibRaw does not know"
_CR3_HEADER_BYTES = 1 << 18


def open_still(data: bytes, pixels: int) -> Still:
    """Read the header, and the preview's."""
    rawpy = formats.extra("rawpy", "camera RAW", "raw")
    preview = None
    try:
        with rawpy.imread(io.BytesIO(data)) as raw:
            sizes = raw.sizes
            with suppress(rawpy.LibRawError, ImageError):
                found = raw.extract_thumb().data
                is_jpeg = isinstance(found, bytes)
                preview = formats.open_image(found) if is_jpeg else Image.fromarray(found)
    except rawpy.LibRawError as error:
        raise ImageError(_UNREAD) from error
    tags = _own_tags(data) + ([rendering.tags(preview)] if preview else [])
    sensor = sizes.width, sizes.height

    def decode(_: int) -> Picture:
        if preview is None or max(preview.size) < min(_SHORTEST_PREVIEW, max(sensor) / 2):
            try:
                return _sized(_developed(rawpy, data, sizes, pixels), sensor)
            except rawpy.LibRawError as error:
                if preview is None:
                    raise ImageError(_UNREAD) from error
            except ImageError:  # It is over a limit.
                if preview is None:
                    raise
        # Most previews do not say how the camera was held.
        preview.getexif().setdefault(formats.ORIENTATION_TAG, _EXIF_ORIENTATIONS[sizes.flip % 8])
        return _sized(rendering.decode(preview, pixels), sensor)

    return Still(decode, tags)


def exif_block(data: bytes) -> Image.Exif | None:
    """The tags of bytes that are laid out as a TIFF is."""
    with suppress(Exception):  # A viewer shows a photo whose tags are broken.
        (exif := Image.Exif()).load_from_fp(io.BytesIO(data))
        return exif
    return None


def _own_tags(data: bytes) -> list[Tags]:
    if data.startswith(b"ftypcrx ", 4):
        # A CR3 has a box for the camera's tags, one for the exposure's and one for the position.
        head = data[:_CR3_HEADER_BYTES]
        camera, exposure, place = (exif_block(head.partition(b"CMT%d" % n)[2]) for n in (1, 2, 4))
        if camera and place:
            camera.get_ifd(IFD.GPSInfo).update(place)
        return [(camera, None), (exposure, None)]
    if data.startswith((b"IIR", b"IIU")):  # Olympus and Panasonic change only the signature.
        data = b"II*\0" + data[4:]
    exif = exif_block(data)
    with suppress(Exception):
        return [(exif, exif.get(Base.XMLPacket) if exif else None)]
    return []


def _developed(rawpy: Any, data: bytes, sizes: Any, pixels: int) -> Picture:
    """At half size, which needs no demosaicing, with the camera's exposure and white balance."""
    formats.check_pixels((sizes.raw_width, sizes.raw_height))
    needed = _BYTES_A_PHOTOSITE * sizes.raw_width * sizes.raw_height + len(data)
    with (
        channels.admitted((sizes.width // 2, sizes.height // 2), needed),
        rawpy.imread(io.BytesIO(data)) as raw,
    ):
        values = raw.postprocess(
            half_size=True, use_camera_wb=True, no_auto_bright=True, gamma=(2.4, 12.92)
        )
        planes = list(values.transpose(2, 0, 1))
        return channels.picture(planes, "RGB" if len(planes) >= 3 else "L", pixels)


def _sized(picture: Picture, sensor: tuple[int, int]) -> Picture:
    """With the sensor's upright size, or that of the part to which the camera cropped."""
    width, height = sorted(sensor, reverse=picture.width > picture.height)
    across, down = width / picture.width, height / picture.height
    if (scale := min(across, down)) < _SAME_SHAPE * max(across, down):
        width, height = round(scale * picture.width), round(scale * picture.height)
    return Picture(picture.image, width, height)
