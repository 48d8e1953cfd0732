"""Wrong pixels that `clean` leaves on drawn pages, beside median filters and openings.

`clean` learns from other pages than it is scored on. Each rival's shape and size are chosen on the
scored pages themselves, which favours it.
"""

import statistics
import string
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from pathlib import Path

import cv2
import matplotlib
import numpy as np
import typer
from PIL import Image, ImageDraw, ImageFont, ImageOps

from nearpix.eval.benchmarks.timing import NEARPIX, markdown, median_seconds, timed
from nearpix.index.arrays import Array
from nearpix.retrieval.cleaning import Cleaner, learn

A4 = 2480, 3508  # At 300 dpi.
FONTS = "DejaVuSerif", "DejaVuSans", "STIXGeneral", "DejaVuSerif-Italic", "DejaVuSansMono"
SIDES = range(1, 12)
Filter = Callable[[Array], Array]
app = typer.Typer()


def drawn(seed: int, size: tuple[int, int] = A4) -> tuple[Array, Array]:
    """A page with speckle and ruled lines, and its text alone. True is white.

    The type's size, and the lines' spacing and slant, differ from page to page. Each line of text
    has its own font. The ruling ignores the text, so it strikes through some of it.
    """
    random, (width, height) = np.random.default_rng(seed), size
    text, points = Image.new("1", size, 1), int(random.integers(38, 52))
    folder = Path(matplotlib.get_data_path(), "fonts", "ttf")
    fonts = [ImageFont.truetype(folder / f"{name}.ttf", points) for name in FONTS]
    letters = list(string.ascii_lowercase * 4 + string.ascii_uppercase + string.digits + ".,-" * 2)
    for top in range(height // 16, height * 15 // 16 - points, points * 3 // 2):
        words = random.choice(letters + [" "] * 28, width * 3 // (2 * points))
        font = fonts[random.integers(len(fonts))]
        ImageDraw.Draw(text).text((width // 12, top), "".join(words), 0, font)
    scan = text.copy()
    pen, slant, spacing = (
        ImageDraw.Draw(scan),
        random.uniform(-0.008, 0.008),
        random.integers(70, 110),
    )
    for y in range(int(random.integers(spacing)), height, spacing):
        pen.line((0, y, width, y + slant * width), 0, int(random.integers(2, 5)))
    for x in random.integers(width, size=2).tolist():
        pen.line((x, 0, x - slant * height, height), 0, int(random.integers(2, 5)))
    specks = width * height // 1000
    places, sizes = random.integers(size, size=(specks, 2)), random.integers(1, 6, (specks, 2))
    for (x, y), (across, down) in zip(places.tolist(), sizes.tolist(), strict=True):
        pen.ellipse((x, y, x + across, y + down), 0)
    return np.asarray(scan) ^ (random.random((height, width)) < 0.01), np.asarray(text)


def median(ink: Array, shape: Array) -> Array:
    counts = cv2.filter2D(ink, -1, shape.astype(np.float32), borderType=cv2.BORDER_CONSTANT)
    return np.asarray(counts > shape.sum() // 2).view(np.uint8)


def opening(ink: Array, shape: Array) -> Array:
    # OpenCV's own opening does not reflect its element, and so moves the image if a side is even.
    height, width = shape.shape
    eroded = cv2.erode(ink, shape, anchor=(0, 0))
    return cv2.dilate(eroded, shape[::-1, ::-1].copy(), anchor=(width - 1, height - 1))


def filters(kind: Callable[[Array, Array], Array]) -> dict[str, Filter]:
    """`kind` with every distinct rectangle, ellipse and cross. A median's sides are odd."""
    forms = {"rectangle": cv2.MORPH_RECT, "ellipse": cv2.MORPH_ELLIPSE, "cross": cv2.MORPH_CROSS}
    sides = SIDES[::2] if kind is median else SIDES
    shapes: dict[str, tuple[str, Array]] = {}
    for (name, form), width, height in product(forms.items(), sides, sides):
        shape = cv2.getStructuringElement(form, (width, height))
        shapes.setdefault(str(shape.tolist()), (f"{name} {width} x {height}", shape))
    return {name: partial(kind, shape=shape) for name, shape in shapes.values()}  # type: ignore[call-arg]


def wrong(rival: Filter, inks: list[tuple[Array, Array]]) -> int:
    return sum(int(np.count_nonzero(rival(scan) != text)) for scan, text in inks)


def rivals(pages: list[tuple[Array, Array]]) -> Iterator[tuple[str, int]]:
    """The best median, the best opening, and the best opening after a median of 3 x 3."""
    inks = [((~scan).view(np.uint8), (~text).view(np.uint8)) for scan, text in pages]
    smoothed = [(median(scan, np.ones((3, 3), np.uint8)), text) for scan, text in inks]
    yield "Nothing", wrong(lambda ink: ink, inks)
    for title, kind, given in (
        ("Median", median, inks),
        ("Opening", opening, inks),
        ("Median 3 x 3, then opening", opening, smoothed),
    ):
        scores = {name: wrong(rival, given) for name, rival in filters(kind).items()}
        best = min(scores, key=scores.__getitem__)
        yield f"{title}: {best}, best of {len(scores)}", scores[best]


@app.command()
def accuracy(pairs: int = 3, scored: int = 4, seed: int = 100) -> None:
    """Wrong pixels on A4 pages."""
    lessons = [drawn(seed + page) for page in range(pairs)]
    pages = [drawn(seed + pairs + page) for page in range(scored)]
    rows = [(name, count, "") for name, count in rivals(pages)]
    best = min(count for _, count, _ in rows[1:3])
    for levels, given in (1, pairs), (2, 1), (2, pairs):
        start = time.process_time()
        cleaner = learn(lessons[:given], levels=levels)
        took = f"{time.process_time() - start:.1f}"
        left = sum(np.count_nonzero(np.asarray(cleaner.clean(s)) != text) for s, text in pages)
        rows.append((f"`clean`: levels {levels}, pairs {given}", int(left), took))
    markdown(
        ["Method", "Wrong pixels a page", "Of the best median or opening", "CPU s to learn"],
        ([name, f"{count // scored:,}", f"{count / best:.2f}", took] for name, count, took in rows),
    )


@app.command()
def speed(pairs: int = 3, seed: int = 100, model: Path | None = None) -> None:
    """Wall-clock seconds for one A4 page. Without a --model, one is learned first."""
    scan = Image.fromarray(drawn(seed + pairs)[0])
    yellowed = ImageOps.colorize(scan.convert("L"), "#32281e", "#e6d7aa")
    with tempfile.TemporaryDirectory() as name:
        folder, rows = Path(name), []
        if model is None:
            learn(drawn(seed + page) for page in range(pairs)).save(model := folder / "model.npz")
        cleaner = Cleaner.load(model)
        for title, image, file, suffix, options in (
            ("1-bit PNG", scan, folder / "bits.png", ".png", {}),
            ("Group 4 TIFF", scan, folder / "fax.tif", ".tif", {"compression": "group4"}),
            ("Colour JPEG", yellowed, folder / "colour.jpg", ".png", {"quality": 85}),
        ):
            image.save(file, None, dpi=(300, 300), **options)
            call = median_seconds(partial(cleaner.clean, file), 3)
            outs = [folder / f"{file.stem}-{run}{suffix}" for run in range(3)]
            cold = [timed([NEARPIX, "clean", file, "--model", model, "--out", o]) for o in outs]
            rows.append([title, f"{call:.2f}", f"{statistics.median(cold):.2f}"])
    markdown(["A4 at 300 dpi", "`Cleaner.clean(file)`, s", "Whole command, s"], rows)


if __name__ == "__main__":
    app()
