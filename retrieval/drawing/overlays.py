"""Regions, classes and outlines, drawn over a picture."""

from collections.abc import Sequence

import cv2
import numpy as np
from PIL import Image, ImageDraw

from nearpix.index.arrays import Array
from nearpix.retrieval.drawing import pictures
from nearpix.retrieval.segmenters import stretched
from nearpix.retrieval.sources.decoding import Picture

SIDE = 768


def colours(count: int) -> Array:
    """Hues a golden angle apart, so that neighbours in the list differ."""
    hsv = np.column_stack([(30 + np.arange(count) * 97.8) % 256, np.full((count, 2), (215, 255))])
    return np.asarray(cv2.cvtColor(hsv.astype(np.uint8)[None], cv2.COLOR_HSV2RGB_FULL)[0])


def shown(picture: Picture, side: int = SIDE) -> Array:
    scale = side / max(picture.width, picture.height)
    return picture.resized(
        (max(1, round(picture.width * scale)), max(1, round(picture.height * scale)))
    )


def outlined(picture: Picture, labels: Array) -> Image.Image:
    rgb = shown(picture).copy()
    rgb[_borders(stretched(labels, *rgb.shape[:2]))] = 255, 235, 0
    return Image.fromarray(rgb)


def tinted(picture: Picture, labels: Array, mark: tuple[float, float] | None = None) -> Image.Image:
    """Each label in its colour. What is labelled −1 is dimmed."""
    rgb = shown(picture)
    labels, grey = stretched(labels, *rgb.shape[:2]), rgb.mean(axis=2, keepdims=True)
    tints = colours(max(1, labels.max() + 1))[labels]
    mixed = np.where(labels[..., None] < 0, 0.35 * grey, 0.6 * grey + 0.4 * tints)
    mixed[_borders(labels)] *= 0.5
    image = Image.fromarray(mixed.astype(np.uint8))
    if mark is not None:
        ImageDraw.Draw(image).circle(
            [value * image.width / picture.width for value in mark], 7, "red", "white", 2
        )
    return image


def heated(picture: Picture, values: Array, circular: bool) -> Image.Image:
    """From dark blue at the least value to red at the greatest, or round the hues."""
    rgb = shown(picture)
    scaled = values if circular else (values - values.min()) / max(np.ptp(values), 1e-9)
    levels = stretched(np.rint(255 * scaled).astype(np.uint8), *rgb.shape[:2])
    heat = cv2.applyColorMap(levels, cv2.COLORMAP_HSV if circular else cv2.COLORMAP_TURBO)[
        ..., ::-1
    ]
    return Image.fromarray((0.7 * heat + 0.3 * rgb.mean(axis=2, keepdims=True)).astype(np.uint8))


def with_outlines(
    picture: Picture, outlines: Sequence[Sequence[tuple[float, float]]], side: int = SIDE
) -> Image.Image:
    """Outlines are in the pixels of the original."""
    image = Image.fromarray(shown(picture, side))
    scale, pen = (image.width - 1) / picture.width, ImageDraw.Draw(image)
    for outline, colour in zip(outlines, colours(max(1, len(outlines))).tolist(), strict=False):
        corners = [(x * scale, y * scale) for x, y in (*outline, outline[0])]
        pen.line(corners, "black", 7, "curve")
        pen.line(corners, tuple(colour), 4, "curve")
    return image


def side_by_side(a: Image.Image, b: Image.Image) -> Image.Image:
    both = Image.new("RGB", (a.width + b.width + 12, max(a.height, b.height)), pictures.PAPER)
    both.paste(a, (0, (both.height - a.height) // 2))
    both.paste(b, (a.width + 12, (both.height - b.height) // 2))
    return both


def _borders(labels: Array) -> Array:
    return np.asarray(
        (np.diff(labels, axis=0, prepend=labels[:1]) != 0)
        | (np.diff(labels, axis=1, prepend=labels[:, :1]) != 0)
    )
