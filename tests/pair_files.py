"""Pictures to judge in pairs, and checks of the verdicts."""

import numpy as np
import support
from PIL import Image, ImageDraw, ImageFont
from PIL.ExifTags import IFD, Base
from support import saved

from nearpix.retrieval.duplicates import judging

font = ImageFont.load_default


def photo(name="coffee"):
    return support.photo(name, 360)


def scaled(image, scale, method=Image.LANCZOS):
    return image.resize((round(image.width * scale), round(image.height * scale)), method)


def noisy(image, sigma, seed=0):
    values = np.asarray(image) + np.random.default_rng(seed).normal(0, sigma, np.shape(image))
    return Image.fromarray(values.round().clip(0, 255).astype(np.uint8))


def from_camera(image, **tags):
    exif = Image.Exif()
    exif[Base.Make] = "Maker"
    tags = {"DateTimeOriginal": "2020:01:02 03:04:05", "ExposureTime": 0.01} | tags
    exif.get_ifd(IFD.Exif).update({Base[name]: value for name, value in tags.items()})
    return saved(image, "JPEG", quality=88, exif=exif)


def kinds(a, b):
    return judging.kind(a, b).kind, judging.kind(b, a).kind


def assert_kept(keeper, other, reason=""):
    sign, why = judging.better(keeper, other)
    assert (sign, reason in why) == (1, True), why
    assert judging.better(other, keeper) == (-1, why)


def page(digit, size=(1240, 1754), letters=17, lines=40):
    """By default, A4 at 150 dpi in 8 points."""
    image = Image.new("L", size, 245)
    draw, random = ImageDraw.Draw(image), np.random.default_rng(0)
    for line in range(lines):
        words = "".join(random.choice(list("etaoin shrdlu 0123456789"), 70))
        draw.text((60, 90 + 2 * letters * line), words, 20, font(letters))
    draw.text((size[0] * 0.7, 40), f"Total 1{digit}4.50", 20, font(letters))
    return image


def disc(colour=(200, 20, 40), left=150, ground="white"):
    image = Image.new("RGB", (600, 450), ground)
    ImageDraw.Draw(image).ellipse((left, 100, left + 250, 350), colour)
    return image
