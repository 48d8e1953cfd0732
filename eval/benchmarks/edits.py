"""Seeded crops, copies and composites of real photos, with the truth about each."""

import io
from collections.abc import Callable
from pathlib import Path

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


LARGE_PHOTO = 2448, 1632


def mosaic(photos: list[Path], random: Random) -> Image.Image:
    """4 MP that is sharp and busy all over: some of `photos`, none enlarged, edge to edge."""
    canvas, top = Image.new("RGB", LARGE_PHOTO), 0
    while top < canvas.height:
        left, heights = 0, []
        while left < canvas.width:
            tile = Image.open(photos[random.integers(len(photos))])
            canvas.paste(tile, (left, top))
            left += tile.width
            heights.append(tile.height)
        top += min(heights)
    return canvas


def without_margin(image: Image.Image) -> Image.Image:
    """Cut to what is not white."""
    return image.crop(image.convert("L").point(lambda grey: 255 * (grey < 240)).getbbox())


def pasted(ground: Image.Image, thing: Image.Image, share: float, random: Random) -> Image.Image:
    """`thing` anywhere on `ground`, at a `share` of its height, and turned by up to 20°."""
    scale = share * ground.height / thing.height
    size = round(thing.width * scale), round(thing.height * scale)
    turned = (
        thing.convert("RGBA")
        .resize(size, Image.Resampling.LANCZOS)
        .rotate(random.uniform(-20, 20), Image.Resampling.BICUBIC, expand=True)
    )
    left, top = random.integers(0, np.subtract(ground.size, turned.size)).tolist()
    ground = ground.copy()
    ground.paste(turned, (left, top), turned)
    return ground


def in_an_app(photo: Image.Image, random: Random) -> Image.Image:
    """A screenshot of a photo viewer. All of them have the same bars, menus and list of albums."""
    screen = Image.new("RGB", (1280, 800), (244, 244, 246))
    draw, font = ImageDraw.Draw(screen), ImageFont.load_default(26)
    draw.rectangle((0, 0, 1280, 70), (40, 60, 110))
    draw.text((24, 20), "Gallery    File    Edit    View    Share    Window    Help", "white", font)
    albums = "Library Favourites Recent People Places Imports Hidden Shared Trips Deleted"
    for line, album in enumerate(albums.split()):
        top = 100 + 60 * line
        draw.regular_polygon((40, top + 16, 18), 3 + line % 4, 25 * line, (200, 24 * line, 60))
        draw.text((76, top), album, "black", font)
    for place, action in enumerate(("Rotate", "Crop", "Enhance", "Print", "Delete")):
        left = 280 + 196 * place
        draw.rounded_rectangle((left, 730, left + 170, 780), 12, (60, 60, 66))
        draw.text((left + 85, 755), action, "white", font, "mm")
    shown = ImageOps.contain(photo, (960, 620))
    screen.paste(shown, (760 - shown.width // 2, 400 - shown.height // 2))
    # The window lies anywhere on the desktop.
    return ImageOps.expand(screen, tuple(random.integers(0, 60, 4).tolist()), (70, 110, 130))
