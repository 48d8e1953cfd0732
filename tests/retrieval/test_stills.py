"""An image file's pages, slices, metadata and notes."""

import io
import random
from datetime import datetime
from pathlib import Path

import numpy as np
import pydicom
import pyjpegxl
import pytest
import tifffile
from PIL import Image
from still_files import CLEAN, GREY, RGB, dicom, dng, psd, tiff
from support import saved

from nearpix.index.records import Metadata
from nearpix.retrieval.drawing import pictures
from nearpix.retrieval.sources import formats, stills
from nearpix.retrieval.sources.formats import ImageError

# Only those that come in its wheel. Its own function would download others.
SAMPLES = Path(pydicom.__file__).parent / "data" / "test_files"


def read(data, name="", page=None):
    reading = stills.read(data, name, 100_000, page)
    shown = {item.page: np.asarray(item.picture.image) for item in reading.items}
    return reading.metadata, shown, reading.notes


def book(count):
    """Page n is n all over, and comes after a thumbnail and before a mask."""
    with tifffile.TiffWriter(file := io.BytesIO()) as writer:
        for page in range(1, count + 1):
            writer.write(np.zeros((4, 4), np.uint8), subfiletype=1)
            flat = np.full((30, 20 + page), page, np.uint8)
            writer.write(flat / 255 if page == 3 else flat)
            writer.write(flat > 0, subfiletype=4, photometric="mask")
    return file.getvalue()


def test_the_pages_of_a_tiff():
    known, shown, notes = read(book(4))
    assert (known.kind, notes) == ("page", [])
    assert [(n, a.shape[1], a.max()) for n, a in shown.items()] == [
        (n, 20 + n, n) for n in range(1, 5)
    ]
    assert {n: a.max() for n, a in read(book(4), page=2)[1].items()} == {2: 2}
    known, shown, _ = read(book(1))
    assert (known.kind, list(shown)) == ("photo", [None])
    with pytest.raises(ImageError, match="no page 5"):
        read(book(4), page=5)


def test_the_limit_on_pages_and_slices_is_reported():
    stack = np.zeros((502, 2, 2), np.uint8)
    for data, word in ((tiff(stack, photometric="minisblack"), "pages"), (dicom(stack), "slices")):
        _, shown, notes = read(data)
        assert (len(shown), notes) == (
            500,
            [f"only its first 500 {word} were read, which is the limit"],
        )


def test_pages_before_a_cut_are_read():
    for data in (book(4)[:-900], book(4)[:-1200], dicom(np.stack([GREY] * 4))[:-900]):
        _, shown, notes = read(data)
        assert list(shown) == [1, 2, 3] and "is cut short" in " ".join(notes)


@pytest.mark.parametrize("progressive", [False, True])
def test_which_jpegs_are_cut_short(progressive):
    thumbnail = saved(CLEAN.resize((8, 8)), "JPEG")
    whole = saved(CLEAN, "JPEG", progressive=progressive, comment=thumbnail)
    for data in (whole[:-2], whole[:-2000], whole[:-2000] + bytes(2000)):
        assert read(data)[2] == ["it is cut short"]
    for trailer in (b"", bytes(99), b"\0\0\0\x18ftypmp42", thumbnail[:-9]):
        assert read(whole + trailer)[2] == []


@pytest.mark.parametrize("kind", ["PNG", "WEBP", "AVIF", "JPEG2000", "TIFF", "PSD", "DNG"])
def test_other_files_that_are_cut_short(kind):
    drawn = {"PSD": psd(RGB.astype(np.uint16) * 257), "DNG": dng(RGB)}
    whole = drawn.get(kind) or saved(CLEAN, kind)
    assert read(whole)[2] == []
    with pytest.raises(ImageError, match="cut short"):
        read(whole[: len(whole) // 2])


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF", "HEIF", "JXL", "PSD"])
def test_tags(kind):
    exif = Image.Exif()
    exif[271], exif[272], exif[0x8769] = "Acme", "One", {0x9003: "2019:06:06 07:29:51"}
    xmp = (
        b'<x xmlns:r="http://www.w3.org/1999/02/22-rdf-syntax-ns#"><r:RDF><r:Description '
        b'xmlns:xmp="http://ns.adobe.com/xap/1.0/" xmp:Rating="4"/></r:RDF></x>'
    )
    block = exif.tobytes()[6:]
    if kind == "JXL":
        data = pyjpegxl.encode_from_numpy(RGB, exif=block, xmp=xmp)
    elif kind == "PSD":
        data = psd(RGB.astype(np.uint16) * 257, resources=[(1058, block), (1060, xmp)])
    elif kind == "HEIF":
        import pillow_heif

        pillow_heif.from_pillow(CLEAN).save(file := io.BytesIO(), exif=exif.tobytes(), xmp=xmp)
        data = file.getvalue()
    elif kind == "PNG":  # After the pixels.
        text = b"iTXtXML:com.adobe.xmp\0\0\0\0\0" + xmp
        data = saved(CLEAN, kind, exif=exif)
        data = data[:-12] + (len(text) - 4).to_bytes(4) + text + bytes(4) + data[-12:]
    else:
        exif.update({700: xmp} if kind == "TIFF" else {})
        data = saved(CLEAN, kind, exif=exif.tobytes(), xmp=xmp)
    assert read(data)[0] == Metadata("photo", datetime(2019, 6, 6, 7, 29, 51), "Acme One", rating=4)


def test_a_raws_own_tags():
    assert read(dng(RGB), "a.dng")[0].camera == "Acme One"


def test_dicom_is_rescaled_and_windowed():
    stored = np.array([[0, 400, 420, 500, 2000]], np.uint16)  # −1000, −200, −160, 0 and 3000.
    settings = {"RescaleSlope": 2, "RescaleIntercept": -1000}
    window = {"WindowCenter": [-99.5, 7], "WindowWidth": [201, 7]}
    for model, expected in (("2", [0, 0, 51, 255, 255]), ("1", [255, 255, 204, 0, 0])):
        known, shown, _ = read(dicom(stored, f"MONOCHROME{model}", **settings, **window))
        assert shown[None][0, :, 0].tolist() == expected and known == Metadata("slice")
    assert read(dicom(stored, **settings))[1][None][0, :, 0].tolist() == [0, 51, 54, 64, 255]


@pytest.mark.parametrize(
    ("plain", "others"),
    [
        ("MR_small", "RLE bigendian implicit jp2klossless jpeg_ls_lossless"),
        ("SC_rgb_rle", "16bit 32bit"),
    ],
)
def test_dicom_transfer_syntaxes_agree(plain, others):
    expected = read((SAMPLES / f"{plain}.dcm").read_bytes())[1][None]
    assert np.ptp(expected) > 150
    for other in others.split():
        assert (read((SAMPLES / f"{plain}_{other}.dcm").read_bytes())[1][None] == expected).all()


def test_dicom_colour_and_frames():
    for name in ("SC_rgb_jpeg_dcmtk", "SC_rgb_jpeg_gdcm", "SC_ybr_full_422_uncompressed"):
        red = read((SAMPLES / f"{name}.dcm").read_bytes())[1][None][3, 50]
        assert np.abs(red - np.array([255, 0, 0])).max() < 8
    shown = read((SAMPLES / "SC_rgb_rle_2frame.dcm").read_bytes())[1]
    assert {n: a[0, 0].tolist() for n, a in shown.items()} == {1: [255, 0, 0], 2: [0, 255, 255]}


def test_a_dicom_error_quotes_nothing_from_the_file():
    data = dicom(GREY).replace(b"MONOCHROME2", b"ROE JANE 42")
    with pytest.raises(ImageError) as raised:
        read(data)
    assert "ROE" not in str(raised.value) and raised.value.__cause__ is None
    with pytest.raises(ImageError, match="holds no image"):
        read((SAMPLES / "rtplan.dcm").read_bytes())


def test_an_image_is_told_by_its_first_bytes(tmp_path):
    kinds = "JPEG PNG GIF BMP PPM WEBP TIFF AVIF JPEG2000 QOI"
    images = [saved(CLEAN, kind) for kind in kinds.split()] + [psd(RGB), dicom(GREY)]
    assert all(formats.is_image(data[:512]) for data in images)
    others = [b"", b"BMW parts list" * 9, b"P1 and P2", b"\0\0\0\x18ftypmp42", b"RIFF0000WAVEfmt "]
    others += [(SAMPLES / name).read_bytes() for name in ("dicomdirtests/DICOMDIR", "rtplan.dcm")]
    others += [random.Random(seed).randbytes(512) for seed in range(2000)]
    assert not any(formats.is_image(data[:512]) for data in others)
    pictures.save(CLEAN, tmp_path / "own.png")
    own = (tmp_path / "own.png").read_bytes()
    assert [formats.is_own_picture(data[:512]) for data in (own, images[1])] == [True, False]
    assert (read(own)[1][None] == RGB).all()
