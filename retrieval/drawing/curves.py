"""Fitted curves, drawn over their picture."""

from collections.abc import Sequence

from PIL import Image, ImageDraw

from nearpix.retrieval.drawing import overlays
from nearpix.retrieval.shapes.equations import Curve
from nearpix.retrieval.sources.decoding import Picture

LINE_COLOUR, CONIC_COLOUR = "#ffeb00", "#00e5ff"
_DIMMED = 0.7


def drawn(picture: Picture, curves: Sequence[Curve]) -> Image.Image:
    """Lines in yellow, and conics in blue. The curves are in the pixels of the original."""
    image = Image.fromarray((overlays.shown(picture) * _DIMMED).astype("u1"))
    scale, pen = image.width / picture.width, ImageDraw.Draw(image)
    for curve in curves:
        for trace in curve.traces():
            points = ((trace + 0.5) * scale - 0.5).ravel().tolist()
            pen.line(points, LINE_COLOUR if curve.is_line else CONIC_COLOUR, 2, "curve")
    return image
