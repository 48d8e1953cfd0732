"""Image files of unusual kinds, drawn for tests."""

import io
import struct

import numpy as np
import pydicom
import tifffile
from support import photo

from nearpix.retrieval.sources.decoding import decode

CLEAN = photo("chelsea.png", 200)
RGB, GREY = np.asarray(CLEAN), np.asarray(CLEAN.convert("L"))


def error(data, expected=CLEAN, name=""):
    picture = decode(data, name)
    assert (picture.width, picture.height) == expected.size
    return np.abs(np.asarray(picture.image, float) - np.asarray(expected.convert("RGB"))).mean()


def tiff(values, **options):
    tifffile.imwrite(file := io.BytesIO(), values, **options)
    return file.getvalue()


def psd(values, model=3, layers=0, resources=()):
    """Only a merged image, in packed rows. `layers` is the count that it claims."""
    height, width, count = values.shape
    planes = values.transpose(2, 0, 1).astype(values.dtype.newbyteorder(">"))
    rows = [row.tobytes() for plane in planes for row in plane]
    runs = [[row[at : at + 128] for at in range(0, len(row), 128)] for row in rows]
    rows = [b"".join(bytes([len(run) - 1]) + run for run in row) for row in runs]
    blocks = b"".join(
        struct.pack(">4sHHI", b"8BIM", number, 0, len(data)) + data + bytes(len(data) % 2)
        for number, data in resources
    )
    head = struct.pack(">H6xHIIHHI", 1, count, height, width, 8 * values.itemsize, model, 0)
    head += struct.pack(">I", len(blocks)) + blocks
    head += struct.pack(">IIh", 6, 2, layers) if layers else bytes(4)
    return b"8BPS" + head + struct.pack(f">{1 + len(rows)}H", 1, *map(len, rows)) + b"".join(rows)


def dng(scene, preview=None, orientation=1):
    """The mosaic of a sensor that has sRGB's primaries."""
    light = (scene / 255) ** 2.2 * 65535
    mosaic = light[..., 1].copy()
    mosaic[::2, ::2], mosaic[1::2, 1::2] = light[::2, ::2, 0], light[1::2, 1::2, 2]
    matrix = [n for v in (3240, -1537, -499, -969, 1876, 42, 56, -204, 1057) for n in (v, 1000)]
    camera = [(50706, "B", 4, (1, 4, 0, 0)), (271, "s", 0, "Acme"), (272, "s", 0, "One")]
    camera += [(274, "H", 1, orientation), (50721, "2i", 9, matrix), (50728, "2I", 3, (1,) * 6)]
    sensor = [(33421, "H", 2, (2, 2)), (33422, "B", 4, (0, 1, 1, 2)), (50717, "I", 1, 65535)]
    with tifffile.TiffWriter(file := io.BytesIO()) as writer:
        if preview is None:
            sensor += camera
        else:
            writer.write(preview, subfiletype=1, subifds=1, extratags=camera, metadata=None)
        writer.write(mosaic.astype(np.uint16), photometric="cfa", extratags=sensor, metadata=None)
    return file.getvalue()


def shoot_raw_and_jpeg(folder):
    """One shot, as shot.dng and shot.jpg."""
    (shot := photo("astronaut", 512)).save(folder / "shot.jpg", quality=95)
    (folder / "shot.dng").write_bytes(dng(np.asarray(shot)))


def dicom(values, model="MONOCHROME2", **elements):
    file = pydicom.Dataset()
    file.SOPClassUID, file.PatientName = pydicom.uid.CTImageStorage, "Roe^Jane"
    file.set_pixel_data(np.ascontiguousarray(values), model, 8 * values.itemsize)
    file.update(elements)
    file.save_as(data := io.BytesIO(), enforce_file_format=True)
    return data.getvalue()
