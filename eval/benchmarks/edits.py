"""Seeded crops, copies and composites of real photos, with the truth about each."""

import io
from collections.abc import Callable

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageEnhance, ImageFont, ImageOps

from nearpix.index.arrays import Array

Random = np.random.Generator


def jpeg(image: Image.Image, quality: int = 90) -> bytes:
    file = io.BytesIO()
    image.save(file, "JPEG", quality=quality)
    return file.getvalue()


def turned_crop(image: Image.Image, random: Random) -> Image.Image:
    """A quarter of the area from anywhere, turned by any angle, at half to double scale."""
    left, top = random.uniform(0, 0.5, 2) * image.size
    part = image.crop((left, top, left + image.width / 2, top + image.height / 2))
    scale = 2 ** random.uniform(-1, 1)
    part = part.resize(
        (round(part.width * scale), round(part.height * scale)), Image.Resampling.LANCZOS
    )
    return part.rotate(random.uniform(0, 360), Image.Resampling.BICUBIC, expand=True)


def _captioned(image: Image.Image, random: Random) -> Image.Image:
    image, font = image.copy(), ImageFont.load_default(max(10, min(image.size) // 10))
    place = image.width / 2, image.height * 0.9
    ImageDraw.Draw(image).text(
        place, "Summer holidays", "white", font, "mm", stroke_width=2, stroke_fill="black"
    )
    return image


def _trimmed(image: Image.Image, random: Random) -> Image.Image:
    return image.crop(
        (0.12 * image.width, 0.12 * image.height, 0.88 * image.width, 0.88 * image.height)
    )


COPIES: dict[str, Callable[[Image.Image, Random], Image.Image]] = {
    "half size": lambda image, _: image.resize((image.width // 2, image.height // 2)),
    "quality 40": lambda image, _: Image.open(io.BytesIO(jpeg(image, 40))),
    "quarter turn": lambda image, random: image.rotate(
        90 * int(random.integers(1, 4)), expand=True
    ),
    "mirror": lambda image, random: (ImageOps.mirror, ImageOps.flip)[random.integers(2)](image),
    "12% cut": _trimmed,
    "brightness": lambda image, random: ImageEnhance.Brightness(image).enhance(
        random.choice([0.75, 1.25])
    ),
    "caption": _captioned,
}


def composite(
    background: Image.Image, objects: list[Image.Image], random: Random
) -> tuple[Array, list[Array]]:
    """The objects, 200 pixels long, pasted apart on 1000 × 750, and the corners of each.

    Each is turned by any angle, scaled by 0.6 to 1.5, and tilted by up to 30° in perspective.
    """
    canvas, outlines = np.array(background.resize((1000, 750))), []
    centres = random.permutation(np.array([250 + 190j, 750 + 190j, 250 + 560j, 750 + 560j]))
    for centre, image in zip(centres, objects, strict=False):
        scale = random.uniform(0.6, 1.5)
        pixels = np.asarray(ImageOps.contain(image, (round(200 * scale),) * 2))
        height, width = pixels.shape[:2]
        corners = np.array([0, width, width + 1j * height, 1j * height])
        axis, turn = np.exp(2j * np.pi * random.random(2))
        tilt, along = np.radians(random.uniform(0, 30)), (corners - corners.mean()) / axis
        depth = 1 + along.real * np.sin(tilt) / 1000
        placed = centre + turn * axis * (along.real * np.cos(tilt) + 1j * along.imag) / depth
        matrix = cv2.getPerspectiveTransform(
            *(np.c_[p.real, p.imag].astype(np.float32) for p in (corners, placed))
        )
        cv2.warpPerspective(pixels, matrix, (1000, 750), canvas, borderMode=cv2.BORDER_TRANSPARENT)
        outlines.append(placed)
    return canvas, outlines
