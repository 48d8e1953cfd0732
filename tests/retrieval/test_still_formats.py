"""Each layout, depth and colour space gives the picture that a viewer shows."""

import io
import itertools
import struct
import subprocess
import sys
import zlib

import imagecodecs
import numpy as np
import pillow_heif
import pyjpegxl
import pytest
from PIL import Image, ImageCms, PngImagePlugin
from psd_tools import PSDImage
from skimage.color import rgb2lab
from still_files import CLEAN, GREY, RGB, dicom, dng, error, psd, tiff
from support import saved

from nearpix.retrieval.sources.decoding import decode
from nearpix.retrieval.sources.formats import MissingExtraError

DEEP = RGB.astype(np.uint16) * 257
SRGB = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
TYPES = {
    "u1": lambda a: a,
    "u2": lambda a: a.astype("u2") * 256 + 128,
    "f2": lambda a: (a / 255).astype("f2"),
    "f4": lambda a: (a / 255).astype("f4"),
    "f8": lambda a: a / 255,
}


@pytest.mark.parametrize("kind", TYPES)
@pytest.mark.parametrize("model", ["minisblack", "miniswhite", "rgb", "separated", "bands"])
def test_tiff_layouts(kind, model):
    colours = {"minisblack": GREY, "miniswhite": 255 - GREY, "rgb": RGB, "bands": RGB}
    colours["separated"] = np.asarray(CLEAN.convert("CMYK"))
    expected = Image.fromarray(GREY) if model.startswith("minis") else CLEAN
    extras = {(): [], (0,): [GREY * 0 + 30], (2,): [GREY * 0 + 255]}
    for extra, planar, codec, order in itertools.product(extras, (0, 1), (None, "lzw"), "<>"):
        values = TYPES[kind](np.dstack([colours[model], *extras[extra]]))
        options = {"compression": codec, "byteorder": order, "photometric": model}
        if model == "bands":
            options["photometric"], extra = "minisblack", (0, 0, *extra)
        if values.shape[2] > 1:
            options |= {"planarconfig": ("contig", "separate")[planar], "extrasamples": extra}
        data = tiff(values.transpose(2, 0, 1).squeeze() if planar else values.squeeze(), **options)
        assert error(data, expected) < 1, options


def test_other_tiffs():
    lab = rgb2lab(RGB)
    lab = np.dstack(
        [(lab[..., 0] * 655.35).astype("u2"), (lab[..., 1:] * 256).astype("i2").view("u2")]
    )
    assert error(tiff(lab, photometric="cielab")) < 3
    assert error(tiff(DEEP >> 4, bitspersample=12)) < 1
    assert (
        error(tiff(np.asarray(CLEAN.convert("YCbCr")), photometric="ycbcr", subsampling=(1, 1))) < 2
    )
    assert error(tiff(RGB, compression="webp", compressionargs={"lossless": True})) == 0
    assert error(tiff(RGB, compression="jpegxl", compressionargs={"lossless": True})) == 0
    assert error(tiff(np.rot90(RGB / 255), photometric="rgb", extratags=[(274, "H", 1, 6)])) == 0


@pytest.mark.parametrize("write", [tiff, imagecodecs.png_encode])
@pytest.mark.parametrize("values", [GREY, RGB], ids=["grey", "colour"])
def test_few_bits_in_16_and_a_photo_that_is_dark(write, values):
    values, wide = np.ascontiguousarray(values), values.astype(np.uint16)
    for factor in (1, 4, 16):
        assert error(write(wide * factor), Image.fromarray(values)) < 1
    assert error(write(wide * 32), Image.fromarray(values // 8)) < 1
    assert error(write(wide // 20 * 257), Image.fromarray(values // 20)) < 1


def test_a_profile_says_that_dark_values_are_meant():
    assert error(tiff(DEEP >> 4, iccprofile=SRGB), Image.fromarray(RGB >> 4)) < 1


@pytest.mark.parametrize("selections", [0, 1, 2, 6])
@pytest.mark.parametrize("kind", ["u1", "u2"])
def test_psd_with_saved_selections(kind, selections):
    def drawn(colours, model):
        return psd(TYPES[kind](np.dstack([colours, *[GREY] * selections])), model)

    assert error(drawn(RGB, 3)) < 1
    assert error(drawn(GREY, 1), Image.fromarray(GREY)) < 1
    assert error(drawn(255 - np.asarray(CLEAN.convert("CMYK")), 4)) < 1


def test_psd_transparency_and_layers_without_a_merged_image():
    opacity = np.where(GREY > 100, 255, 0).astype(np.uint8)
    on_white = Image.fromarray(RGB | ~opacity[..., None])
    assert error(psd(np.dstack([RGB, opacity]), layers=-1), on_white) == 0
    document = PSDImage.new("RGB", CLEAN.size, color=255)
    blank = document.low_level.image_data
    document.create_pixel_layer(CLEAN)
    document.save(io.BytesIO())
    document.low_level.image_data = blank
    document.image_resources.get_data(1057).has_composite = False
    document.low_level.write(file := io.BytesIO())
    assert error(file.getvalue()) < 1


def with_chunk(png, kind, content):
    chunk = struct.pack(">I", len(content)) + kind + content
    return png[:33] + chunk + struct.pack(">I", zlib.crc32(chunk[4:])) + png[33:]


def hdr_signal(transfer, gain=1):
    """The photo in BT.2020, with its white at `gain` times 203 nits, by ITU-R BT.2100."""
    v = RGB / 255
    light = np.where(v < 0.04045, v / 12.92, ((v + 0.055) / 1.055) ** 2.4)
    mix = [[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.088, 0.8956]]
    nits = light @ np.transpose(mix) * 203 * gain + 1e-6
    if transfer == 16:
        y = (nits / 10_000) ** (2610 / 16384)
        return ((3424 + 2413 * 32 * y) / (4096 + 2392 * 32 * y)) ** (2523 / 32)
    scene = nits / 1000 * (nits @ [0.2627, 0.678, 0.0593] / 1000)[..., None] ** (-1 / 6)
    bright = 0.17883277 * np.log(np.maximum(12 * scene, 1) - 0.28466892) + 0.55991073
    return np.where(scene < 1 / 12, np.sqrt(3 * scene), bright)


def hdr_file(kind, transfer, gain=1):
    signal = np.rint(hdr_signal(transfer, gain) * 65535).astype(np.uint16)
    if kind == "png":
        return with_chunk(imagecodecs.png_encode(signal), b"cICP", bytes([9, transfer, 0, 1]))
    if kind == "avif":
        codes = {"primaries": 9, "transfer": transfer, "matrix": 9}
        return imagecodecs.avif_encode(signal >> 6, 95, speed=10, bitspersample=10, **codes)
    if kind == "jxl":  # Its decoder tells the colour space by a tag in a profile.
        profile = bytearray(SRGB + b"cicp\0\0\0\0" + bytes([9, transfer, 0, 1]))
        struct.pack_into(">4sII", profile, SRGB.index(b"cprt"), b"cicp", len(SRGB), 12)
        struct.pack_into(">I", profile, 0, len(profile))
        return pyjpegxl.encode_from_numpy(signal, lossless=True, icc=bytes(profile))
    codes = {"color_primaries": 9, "transfer_characteristics": transfer, "matrix_coefficients": 9}
    image = pillow_heif.from_bytes("RGB;16", CLEAN.size, signal.tobytes())
    image.save(file := io.BytesIO(), quality=90, save_nclx_profile=True, **codes)
    return file.getvalue()


@pytest.mark.parametrize("transfer", [16, 18], ids=["PQ", "HLG"])
@pytest.mark.parametrize("kind", ["png", "avif", "heic", "jxl"])
def test_hdr(kind, transfer):
    assert error(hdr_file(kind, transfer)) < 4


def test_hdr_highlights_are_not_clipped():
    shown = np.asarray(decode(hdr_file("png", 16, gain=6)).image)
    assert shown.mean() > RGB.mean() and (shown == 255).any(axis=2).mean() < 0.01


def test_jpeg_xl():
    assert error(imagecodecs.jpegxl_encode(RGB, lossless=True)) == 0
    assert error(imagecodecs.jpegxl_encode(RGB, distance=0.5)) < 3
    assert error(imagecodecs.jpegxl_encode(GREY, distance=0.5), Image.fromarray(GREY)) < 3
    assert error(pyjpegxl.encode_from_numpy(DEEP, lossless=True, icc=SRGB)) == 0
    (exif := Image.Exif())[274] = 6
    turned = saved(Image.fromarray(np.rot90(RGB)), "JPEG", quality=95, exif=exif)
    assert error(imagecodecs.jpegxl_encode_jpeg(turned)) < 4


def test_a_png_with_large_chunks():
    limit = PngImagePlugin.MAX_TEXT_CHUNK
    (texts := PngImagePlugin.PngInfo()).add_itxt("XML:com.adobe.xmp", " " * 3 * limit, zip=True)
    data = saved(CLEAN, "PNG", pnginfo=texts, icc_profile=SRGB + bytes(2 * limit))
    assert error(data) == 0 and limit == PngImagePlugin.MAX_TEXT_CHUNK


def test_linear_grey_by_its_profile_or_its_gamma():
    linear = Image.fromarray(np.rint((GREY / 255) ** 2.2 * 255).astype(np.uint8))
    profiled = saved(linear, "PNG", icc_profile=imagecodecs.cms_profile("gray", gamma=1.0))
    for data in (profiled, with_chunk(saved(linear, "PNG"), b"gAMA", (100_000).to_bytes(4))):
        assert error(data, Image.fromarray(GREY)) < 3


@pytest.mark.parametrize("kind", ["TGA", "QOI", "PCX"])
def test_simple_formats(kind):
    assert error(saved(CLEAN, kind), name=f"a.{kind}") == 0


SCENE = np.asarray(CLEAN.resize((900, 600)))


@pytest.mark.parametrize("name", ["A.DNG", "no suffix"])
@pytest.mark.parametrize(("step", "developed"), [(None, True), (10, True), (2, False)])
def test_a_raw_has_its_sensors_size_and_a_tiny_preview_is_not_used(step, developed, name):
    preview = np.rot90(255 - SCENE[::step, ::step]) if step else None
    picture = decode(dng(np.rot90(SCENE), preview, orientation=6), name)
    assert (picture.width, picture.height) == (900, 600)
    assert (
        np.abs(picture.resized((900, 600)) - np.int16(SCENE if developed else 255 - SCENE)).mean()
        < 6
    )


def test_a_raw_that_the_camera_cropped_is_not_stretched():
    picture = decode(dng(SCENE, SCENE[:500, :500]), "a.dng")
    assert (picture.width, picture.height) == (600, 600)


@pytest.mark.parametrize(
    ("make", "module", "extra"),
    [
        (lambda: hdr_file("heic", 16), "pillow_heif", "heic"),
        (lambda: dng(SCENE), "rawpy", "raw"),
        (lambda: psd(DEEP), "psd_tools", "formats"),
        (lambda: imagecodecs.jpegxl_encode(RGB), "pyjpegxl", "formats"),
        (lambda: dicom(GREY), "pydicom", "dicom"),
    ],
)
def test_a_missing_extra_is_named(make, module, extra, monkeypatch):
    data = make()
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(MissingExtraError, match=rf"pip install '\.\[{extra}\]'"):
        decode(data, "a.jpg")


def test_what_is_read_without_extras(tmp_path):
    files = [tiff(values, compression="lzw") for values in (RGB, DEEP, TYPES["f4"](GREY))]
    files += [
        tiff(RGB, compression="jpeg"),
        saved(CLEAN.convert("1"), "TIFF", compression="group4"),
    ]
    files += [
        tiff(RGB / 255, photometric="rgb", compression="zlib"),
        psd(np.dstack([RGB, GREY, GREY])),
    ]
    files += [
        tiff(RGB / 255, photometric="rgb", compression="lzw"),
        tiff(DEEP >> 4, bitspersample=12),
    ]
    for number, data in enumerate(files):
        (tmp_path / str(number)).write_bytes(data)
    script = """
import pathlib, sys
sys.modules.update(imagecodecs=None, psd_tools=None)
from nearpix.retrieval.sources import decoding, formats
for path in sorted(pathlib.Path().iterdir()):
    try:
        print(decoding.decode(path.read_bytes()).width)
    except formats.MissingExtraError as error:
        print(error.args[1])
"""
    said = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert said.split() == [str(CLEAN.width)] * 7 + ["formats"] * 2
