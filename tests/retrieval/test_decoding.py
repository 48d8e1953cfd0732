"""An odd file gives the picture that a viewer shows."""

import struct
import subprocess
import sys
import warnings
import zlib

import numpy as np
import pytest
from PIL import Image, ImageCms, ImageDraw
from still_files import CLEAN, GREY, error
from support import drawing, saved

from nearpix.retrieval import describe
from nearpix.retrieval.description import DESCRIPTORS
from nearpix.retrieval.sources import rendering
from nearpix.retrieval.sources.decoding import decode
from nearpix.retrieval.sources.formats import ImageError

# What a camera stores for each EXIF orientation, given the upright picture.
STORED = {
    1: lambda a: a,
    2: np.fliplr,
    3: lambda a: np.rot90(a, 2),
    4: np.flipud,
    5: lambda a: a.swapaxes(0, 1),
    6: np.rot90,
    7: lambda a: np.rot90(a, 2).swapaxes(0, 1),
    8: lambda a: np.rot90(a, -1),
}


@pytest.mark.parametrize("orientation", STORED)
@pytest.mark.parametrize(
    ("kind", "loss"), [("PNG", 0), ("TIFF", 0), ("JPEG", 4), ("WEBP", 4), ("AVIF", 4)]
)
def test_exif_rotation(kind, loss, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    stored = Image.fromarray(STORED[orientation](np.asarray(CLEAN)))
    options = {"quality": 95, "speed": 10} if loss else {}
    assert error(saved(stored, kind, exif=exif, **options)) <= loss


def test_broken_exif_and_profile_are_ignored():
    assert error(saved(CLEAN, "PNG", exif=b"Exif\0\0garbage", icc_profile=b"nonsense")) == 0


@pytest.mark.parametrize(("kind", "loss"), [("TIFF", 0), ("JPEG", 4)])
def test_cmyk(kind, loss):
    assert error(saved(CLEAN.convert("CMYK"), kind)) <= loss


def test_a_colour_profile_is_applied_whatever_its_name():
    # sRGB's own profile, still so named, with its red and blue primaries exchanged.
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    for old, new in ((b"rXYZ", b"?XYZ"), (b"bXYZ", b"rXYZ"), (b"?XYZ", b"bXYZ")):
        profile = profile.replace(old, new)
    swapped = Image.fromarray(np.asarray(CLEAN)[..., ::-1])
    assert error(saved(swapped, "PNG", icc_profile=profile)) < 1


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        (GREY.astype(np.uint16) * 257, "PNG"),
        (GREY.astype(np.uint16) * 257, "PPM"),
        ((GREY.astype(np.uint16) * 257).astype(">u2"), "TIFF"),
        (GREY.astype(np.int32), "TIFF"),
        (GREY.astype(np.float32), "TIFF"),
        (GREY.astype(np.float32) / 255, "TIFF"),
    ],
)
def test_deep_grey(values, kind):
    assert error(saved(Image.fromarray(values), kind), Image.fromarray(GREY)) == 0


@pytest.mark.parametrize("kind", ["PNG", "GIF", "BMP", "TIFF"])
def test_palette(kind):
    assert error(saved(CLEAN.quantize(32), kind), CLEAN.quantize(32)) == 0


@pytest.mark.parametrize(
    ("mode", "kind"), [("RGBA", "PNG"), ("LA", "PNG"), ("RGBA", "GIF"), ("RGBA", "TIFF")]
)
@pytest.mark.parametrize(("ink", "ground"), [("black", "white"), ("white", "black")])
def test_a_drawing_on_a_clear_ground(mode, kind, ink, ground):
    clear, shown = Image.new(mode, (90, 60)), Image.new("RGB", (90, 60), ground)
    for image in (clear, shown):
        ImageDraw.Draw(image).ellipse((10, 10, 50, 50), ink)
    assert error(saved(clear, kind), shown) == 0


@pytest.mark.parametrize("kind", ["GIF", "PNG", "TIFF", "WEBP"])
def test_only_the_first_frame(kind):
    data = saved(drawing(1), kind, save_all=True, append_images=[drawing(2)], lossless=True)
    assert error(data, drawing(1)) == 0


@pytest.mark.parametrize("progressive", [False, True])
def test_a_jpeg_without_its_last_bytes(progressive):
    assert error(saved(CLEAN, "JPEG", quality=95, progressive=progressive)[:-60]) < 4


@pytest.mark.parametrize("name", ["a.jpg", "a.heic", "a.nef"])
@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
def test_a_wrong_suffix(name, kind):
    assert error(saved(CLEAN, kind), name=name) < 5


@pytest.mark.parametrize("size", [(1, 1), (1, 5000), (5000, 1), (790, 36_000)])
def test_extreme_shapes_get_every_description(size):
    description = describe(Image.new("RGB", size, "teal"), patch=64)
    assert [name for name in DESCRIPTORS if not description[name].size] == ["keypoints"]
    assert np.isfinite(description.learned["weights"]).all()
    assert (description.patches[:, 1:4] == (0, 128, 128)).all()


def test_a_panorama_of_230_megapixels():
    small = CLEAN.convert("L").resize((230, 100))
    picture = decode(saved(small.resize((23_000, 10_000), Image.Resampling.NEAREST), "JPEG"))
    assert (picture.width, picture.height) == (23_000, 10_000)
    assert np.abs(picture.resized(small.size)[..., 0] - np.asarray(small, float)).mean() < 3


def test_reducing_in_bands_leaves_no_seams(monkeypatch):
    monkeypatch.setattr(rendering, "_BAND_PIXELS", 5000)
    image = decode(saved(CLEAN.convert("RGBA"), "PNG")).image
    assert image.tobytes() == CLEAN.reduce(CLEAN.width // image.width).tobytes()


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "GIF", "BMP", "TIFF", "JPEG2000"])
def test_the_hosts_pixel_limit_is_neither_applied_nor_changed(kind, monkeypatch):
    data = saved(CLEAN.convert("P" if kind == "GIF" else "RGB"), kind)
    expected = decode(data).image.tobytes()
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    with warnings.catch_warnings(action="error"):
        assert decode(data).image.tobytes() == expected
    assert Image.MAX_IMAGE_PIXELS == 100


def test_the_library_leaves_the_hosts_settings_alone():
    script = """
import logging, os, signal, sys, warnings
import numpy
from PIL import Image, ImageFile

def settings():
    return (Image.MAX_IMAGE_PIXELS, ImageFile.LOAD_TRUNCATED_IMAGES, list(warnings.filters),
            dict(os.environ), list(logging.root.handlers), signal.getsignal(signal.SIGINT),
            numpy.geterr())

before = settings()
from nearpix.retrieval.description import DESCRIPTORS
from nearpix.retrieval.sources.decoding import decode
assert settings() == before
decode(sys.stdin.buffer.read())
assert settings() == before
"""
    subprocess.run([sys.executable, "-c", script], input=saved(CLEAN, "TIFF"), check=True)


@pytest.mark.parametrize("inside", ["png", "bmp"])
def test_an_icon(inside):
    square = CLEAN.crop((0, 0, 64, 64))
    assert error(saved(square, "ICO", bitmap_format=inside), square) == 0


def test_an_icon_cannot_hide_a_huge_image():
    inner = saved(Image.new("1", (4000, 4000)), "PNG")
    with pytest.raises(ImageError, match="limit of 10 megapixels"):
        decode(struct.pack("<3H4B2H2I", 0, 1, 1, 16, 16, 0, 0, 1, 32, len(inner), 22) + inner)


@pytest.mark.parametrize("side", [18_000, 100_000])
def test_past_the_pixel_limit_the_header_is_enough(side):
    data = saved(Image.new("1", (8, 8)), "PNG")
    header = b"IHDR" + struct.pack(">II", side, side) + data[24:29]
    with pytest.raises(ImageError, match="limit of 300 megapixels"):
        decode(data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:])


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (b"", "empty"),
        (b"%!PS-Adobe-3.0 EPSF-3.0\n", "not an image"),
        (saved(CLEAN, "PNG")[:900], "damaged .it is cut short"),
    ],
    ids=["empty", "postscript", "cut short"],
)
def test_what_is_no_image_gets_a_reason(data, reason):
    with pytest.raises(ImageError, match=reason):
        decode(data)


def test_arrays_of_any_usual_type():
    rgb = np.asarray(CLEAN)
    for array in (rgb, rgb / 255, rgb.astype(int), rgb.astype(np.uint16) * 257):
        assert describe(array).picture.image.tobytes() == CLEAN.tobytes()
    for wrong in (np.zeros(5), np.zeros((0, 4)), np.zeros((3, 20, 20))):
        with pytest.raises(ImageError, match="shape"):
            describe(wrong)
