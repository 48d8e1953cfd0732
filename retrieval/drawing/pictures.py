"""The pictures that nearpix draws, and the one way that it saves them."""

import io
import textwrap
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont, ImageOps, PngImagePlugin

from nearpix.index.errors import NearpixError, UsageError
from nearpix.retrieval.descriptors.thumbnails import THUMBNAIL_SIDE
from nearpix.retrieval.folders import check_parent
from nearpix.retrieval.text import printable

PAPER, INK, FAINT = "#fafafa", "#1c1c1c", "#6b6b6b"
BLUE, GREEN, RED = "#2563eb", "#15803d", "#dc2626"
MOST_TILES = 2000
_GAP, _CAPTION = 10, 32


@dataclass(frozen=True)
class Tile:
    image: bytes | Image.Image
    title: str
    note: str
    frame: str | None = None


def contact_sheet(
    rows: Sequence[Sequence[Tile]], side: int = THUMBNAIL_SIDE, columns: int = 5
) -> Image.Image:
    """Each row's first tile on the left, and its others beside it, `columns` to a line."""
    lines = [max(1, -(-(len(row) - 1) // columns)) for row in rows]
    across = 1 + min(columns, max(len(row) - 1 for row in rows))
    width, height = side + _GAP, side + _CAPTION + _GAP
    sheet = Image.new("RGB", (across * width + 2 * _GAP, sum(lines) * height + _GAP), PAPER)
    top = _GAP
    for row, count in zip(rows, lines, strict=True):
        _draw(sheet, row[0], _GAP, top, side)
        for place, tile in enumerate(row[1:]):
            line, column = divmod(place, columns)
            _draw(sheet, tile, 2 * _GAP + (column + 1) * width, top + line * height, side)
        top += count * height
    return sheet


def card(words: str) -> Image.Image:
    """A picture of some words, to stand where a query's image would."""
    image = Image.new("RGB", (THUMBNAIL_SIDE, THUMBNAIL_SIDE), "white")
    lines = textwrap.fill(printable(words), 18, max_lines=7, placeholder="...")
    middle, font = (THUMBNAIL_SIDE / 2,) * 2, ImageFont.load_default(14)
    ImageDraw.Draw(image).multiline_text(middle, lines, INK, font, "mm", align="center")
    return image


def check_target(path: Path) -> None:
    """Refuse a path where saving would replace somebody's own file."""
    if path.suffix.lower() != ".png":
        raise UsageError(f"pictures are written as PNG; end {path} in .png")
    check_parent(path)
    if path.exists() and path.stat().st_size:
        with suppress(OSError, Image.DecompressionBombError), Image.open(path) as old:
            if old.info.get("Software") == "nearpix":
                return
        raise NearpixError(f"{path} exists and nearpix did not draw it; choose another name")


def save(picture: Image.Image, path: Path) -> None:
    check_target(path)
    mark = PngImagePlugin.PngInfo()
    mark.add_text("Software", "nearpix")
    picture.save(path, "PNG", pnginfo=mark, compress_level=3)


def _draw(sheet: Image.Image, tile: Tile, left: int, top: int, side: int) -> None:
    image = Image.open(io.BytesIO(tile.image)) if isinstance(tile.image, bytes) else tile.image
    if min(image.size) > 1 and max(image.size) != side:
        image = ImageOps.contain(image, (side, side))
    x, y = left + (side - image.width) // 2, top + side - image.height
    sheet.paste(image, (x, y))
    pen, font = ImageDraw.Draw(sheet), ImageFont.load_default(12)
    if tile.frame:
        pen.rectangle(
            (x - 3, y - 3, x + image.width + 2, y + image.height + 2), None, tile.frame, 3
        )
    for line, (text, colour) in enumerate(((tile.title, INK), (tile.note, FAINT))):
        text = printable(text)
        while pen.textlength(text, font) > side:
            text = "..." + text[4:]
        pen.text((left, top + side + 4 + 14 * line), text, colour, font)
