"""Seeded copies, edits and variants of a photo, each as the bytes of a file."""

import io
from collections.abc import Callable

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageEnhance, ImageFilter, ImageFont, ImageOps

from nearpix.eval.benchmarks import edits
from nearpix.eval.benchmarks.edits import Random
from nearpix.index.arrays import Array

Alteration = Callable[[Image.Image, Random], Image.Image | bytes]
_FILTERS = [Image.Resampling[name] for name in ("LANCZOS", "BICUBIC", "BILINEAR", "BOX")]


def file_of(alter: Alteration, photo: Image.Image, random: Random) -> tuple[bytes, str]:
    """Its bytes and its suffix. Unless the alteration is a format, it is a JPEG of 70 to 95."""
    made = alter(photo, random)
    data = made if isinstance(made, bytes) else edits.jpeg(made, int(random.integers(70, 96)))
    return data, f".{Image.open(io.BytesIO(data)).format}".lower()


def _saved(image: Image.Image, form: str, **options: int) -> bytes:
    image.save(file := io.BytesIO(), form, **options)
    return file.getvalue()


def _scaled(image: Image.Image, scale: float, random: Random) -> Image.Image:
    size = round(image.width * scale), round(image.height * scale)
    return image.resize(size, _FILTERS[random.integers(3 if scale > 1 else 4)])


def _cut_short(image: Image.Image, random: Random) -> bytes:
    data = edits.jpeg(image)
    return data[: int(len(data) * random.uniform(0.6, 0.9))]


def _cropped(image: Image.Image, random: Random) -> Image.Image:
    left, top, right, bottom = random.uniform(0, 0.15, 4) * (image.size * 2)
    return image.crop((left, top, image.width - right, image.height - bottom))


def _either_way(random: Random, least: float, most: float) -> float:
    return float(random.uniform(least, most) ** random.choice([-1, 1]))


def _curved(image: Image.Image, gammas: Array) -> Image.Image:
    return image.point(np.rint(255 * np.linspace(0, 1, 256) ** gammas[:, None]).ravel().tolist())


def _framed(image: Image.Image, random: Random) -> Image.Image:
    colour = ("white", "black", "ivory", "navy")[random.integers(4)]
    return ImageOps.expand(image, round(image.width * random.uniform(0.03, 0.12)), colour)


def _written_on(
    image: Image.Image, words: str, size: int, alpha: int, random: Random
) -> Image.Image:
    """In black on what is light, and in white on what is dark."""
    font = ImageFont.load_default(size)
    room = max(1, image.width - font.getlength(words)), image.height - 1.3 * size
    left, top = random.uniform(0, room).tolist()
    ground = image.crop((left, top, left + font.getlength(words), top + size)).convert("L")
    ink, image = 255 * int(np.asarray(ground).mean() < 128), image.copy()
    ImageDraw.Draw(image, "RGBA").text((left, top), words, (ink, ink, ink, alpha), font)
    return image


def _spot(image: Image.Image, share: float, random: Random) -> Image.Image:
    """A soft round mask, a `share` of the shorter side across, on something that has contrast."""
    radius = max(5, round(share * min(image.size) / 2))
    luma = np.asarray(image.convert("L").filter(ImageFilter.GaussianBlur(1.5)), np.float32)
    mean, square = (cv2.blur(plane, (radius, radius)) for plane in (luma, luma**2))
    variances = (square - mean**2)[radius:-radius, radius:-radius]
    y, x = radius + random.choice(np.argwhere(variances >= np.quantile(variances, 0.9)))
    mask = Image.new("L", image.size)
    ImageDraw.Draw(mask).circle((x, y), radius, 255)
    return mask.filter(ImageFilter.GaussianBlur(1))


def _retouched(image: Image.Image, random: Random) -> Image.Image:
    hole = np.asarray(_spot(image, 0.06, random))
    return Image.fromarray(cv2.inpaint(np.asarray(image), hole, 3, cv2.INPAINT_TELEA))


def _recoloured(image: Image.Image, random: Random) -> Image.Image:
    """Its luma stays as it is."""
    angle = random.uniform(0, 2 * np.pi)
    values = np.asarray(image.convert("YCbCr")) + 35 * np.array([0, np.cos(angle), np.sin(angle)])
    painted = Image.frombytes("YCbCr", image.size, values.clip(0, 255).astype(np.uint8).tobytes())
    return Image.composite(painted.convert("RGB"), image, _spot(image, 0.15, random))


def _moved(image: Image.Image, random: Random) -> Image.Image:
    """A second shot from a tripod: one thing has moved by three pixels, and the noise is new."""
    angle = random.uniform(0, 2 * np.pi)
    shifted = image.rotate(0, translate=(round(3 * np.cos(angle)), round(3 * np.sin(angle))))
    values = np.asarray(Image.composite(shifted, image, _spot(image, 0.15, random)))
    return Image.fromarray((values + random.normal(0, 2, values.shape)).clip(0, 255).astype("u1"))


COPIES: dict[str, Alteration] = {
    "smaller": lambda image, random: _scaled(image, random.uniform(0.4, 0.9), random),
    "smaller and sharpened": lambda image, random: _scaled(
        image, random.uniform(0.4, 0.8), random
    ).filter(ImageFilter.UnsharpMask(0.8, int(random.integers(40, 100)), 0)),
    "96 pixels": lambda image, random: _scaled(image, 96 / max(image.size), random),
    "enlarged": lambda image, random: _scaled(image, random.uniform(1.3, 2.2), random),
    "quality 30 to 60": lambda image, random: edits.jpeg(image, int(random.integers(30, 61))),
    "quality 8": lambda image, _: edits.jpeg(image, 8),
    "saved twice": edits.COPIES["quality 40"],
    "PNG": lambda image, _: _saved(image, "PNG", compress_level=1),
    "WebP": lambda image, random: _saved(image, "WEBP", quality=int(random.integers(60, 91))),
    "dithered GIF": lambda image, _: _saved(image.quantize(palette=image.quantize()), "GIF"),
    "turned": edits.COPIES["quarter turn"],
    "mirrored": edits.COPIES["mirror"],
    "cut short": _cut_short,
}
EDITS: dict[str, Alteration] = {
    "cropped": _cropped,
    "cropped and smaller": lambda image, random: _scaled(_cropped(image, random), 0.7, random),
    "brightness": edits.COPIES["brightness"],
    "contrast": lambda image, random: ImageEnhance.Contrast(image).enhance(
        _either_way(random, 1.15, 1.4)
    ),
    "warmer": lambda image, random: _curved(image, random.uniform(1.08, 1.2) ** np.arange(-1, 2)),
    "grey": lambda image, _: image.convert("L"),
    "framed": _framed,
    "letterboxed": lambda image, _: ImageOps.expand(image, (image.width // 4, 0)),
}
VARIANTS: dict[str, Alteration] = {
    "caption": edits.COPIES["caption"],
    "date stamp": lambda image, random: _written_on(image, "'98 7 14", 11, 255, random),
    "faint watermark": lambda image, random: _written_on(image, "© Studio", 26, 50, random),
    "retouched spot": _retouched,
    "recoloured object": _recoloured,
    "something moved": _moved,
    "screenshot": edits.in_an_app,
    "squeezed": lambda image, random: image.resize(
        (round(image.width * random.uniform(0.6, 0.9)), image.height)
    ),
}
