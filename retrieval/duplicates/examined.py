"""One decoded file, with all that comparisons of it reuse."""

import math
import os
from dataclasses import dataclass, field
from functools import cached_property

import cv2
import numpy as np
from PIL import Image

from nearpix.index.arrays import Array
from nearpix.retrieval.descriptors import mops
from nearpix.retrieval.duplicates import embedded, traits
from nearpix.retrieval.duplicates.traits import Encoding, Traits
from nearpix.retrieval.sources import decoding, formats, items

JUDGED_PIXELS = 4_000_000  # An A4 page at 200 dpi, on which the smallest print can be read.
_SHARPNESS_PIXELS, _KEYPOINT_PIXELS = 1_000_000, 200_000
_KEPT_REDUCTIONS = 6
_UNFINISHED_STEP, _JPEG_FILL = 24.0, 128
_AVERAGED_AREA = 6  # A plain mean of fewer pixels is quick too, but leaves moiré.
_PLAIN_RANGE = 24  # JPEG's ripples on a border stay within this.
_BROKEN_ROWS = 32  # Where a JPEG ends, this many rows may be partly decoded.

Size = tuple[int, int]
Edges = tuple[float, float, float, float]
"""Left, top, right and bottom, as shares of a picture's width and height."""
WHOLE: Edges = (0.0, 0.0, 1.0, 1.0)


@dataclass(frozen=True, eq=False)
class Examined:
    """A picture, in about 15 MB and a byte for each decoded pixel at most.

    Attributes:
        rgb: Reduced to `JUDGED_PIXELS`.
        luma: As large as it was decoded, which is in full up to 16 megapixels.
        known: The part that the file holds, which is less than all only if it is cut short.
    """

    traits: Traits
    encoding: Encoding
    rgb: Array
    luma: Array
    known: Edges
    _reductions: dict[Size, Array] = field(default_factory=dict)

    @property
    def size(self) -> Size:
        """The width and height of `rgb`."""
        return self.rgb.shape[1], self.rgb.shape[0]

    def resized(self, size: Size) -> Array:
        """RGB values. The last few small sizes are kept."""
        if size == self.size:
            return self.rgb
        if (found := self._reductions.get(size)) is None:
            if self.rgb.size > 3 * _AVERAGED_AREA * math.prod(size):
                found = cv2.resize(self.rgb, size, interpolation=cv2.INTER_AREA)
            else:
                found = np.asarray(Image.fromarray(self.rgb).resize(size))
            if len(self._reductions) == _KEPT_REDUCTIONS:
                self._reductions.clear()
            if math.prod(size) <= JUDGED_PIXELS / 16:
                self._reductions[size] = found
        return found

    @cached_property
    def inside_border(self) -> Edges:
        """What is left when plain rows and columns are taken from each side."""
        return _inside_plain(grey(self.rgb), _PLAIN_RANGE)

    @cached_property
    def keypoints(self) -> mops.Keypoints:
        """They are needed only where frame does not fit on frame."""
        return mops.for_query(_at_most(grey(self.rgb), _KEYPOINT_PIXELS))

    @cached_property
    def palette(self) -> Image.Image:
        """An image that has only this one's colours, for one that is limited to a palette."""
        # Median cut keeps 256 colours as they are. An octree would merge the near ones.
        return Image.fromarray(self.rgb).quantize(method=Image.Quantize.MEDIANCUT)


def examine(path: str | os.PathLike[str]) -> Examined:
    """Decode the first picture of a file.

    Raises:
        ImageError: It is no image, or is damaged or too large.
        OSError: It cannot be read.
    """
    name, data = os.fspath(path), items.fetch(path)
    reading = items.read(data, name, JUDGED_PIXELS)
    if (first := next(reading.items, None)) is None:
        raise formats.damaged("it holds no picture")
    parts = first.page is not None or first.seconds is not None
    encoding, shot, family = Encoding(), traits.shot(()), ""
    if isinstance(data, bytes) and not parts:
        with decoding.explaining(data):
            shot = traits.shot(decoding.open_still(data, name, JUDGED_PIXELS).tags)
            encoding, family = traits.encoding(data, name), formats.family(data, name)
    picture, cut_short = first.picture, formats.CUT_SHORT in reading.notes
    full = np.asarray(picture.image)
    rgb, luma = _at_most(full, JUDGED_PIXELS), grey(full)
    known, compression = WHOLE, encoding.compression
    if cut_short:
        known = _decoded_part(luma)
        if _inside_plain(luma, 0) == WHOLE:  # It is progressive, so it lacks detail and not rows.
            compression = max(compression, _UNFINISHED_STEP)
    found = Traits(
        pixels=picture.width * picture.height,
        bytes=len(data) if isinstance(data, bytes) else data.stat().st_size,
        cut_short=cut_short,
        raw=family == "RAW",
        camera=bool(reading.metadata.camera or shot.strip("|")),
        shot=shot,
        parts=parts,
        layered=family == "PSD",
        embedded=embedded.digest(data) if isinstance(data, bytes) and family != "RAW" else "",
        grey=traits.colourfulness(rgb) <= traits.GREY_CHROMA,
        palette=encoding.palette,
        transparent=encoding.transparent,
        deep=encoding.deep,
        compression=round(compression, 2),
        sharpness=traits.sharpness(_at_most(luma, _SHARPNESS_PIXELS)),
    )
    return Examined(found, encoding, rgb, luma, known)


def grey(rgb: Array) -> Array:
    """Luma, of the type of `rgb`."""
    return cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)


def _at_most(values: Array, pixels: int) -> Array:
    height, width = values.shape[:2]
    if (scale := math.sqrt(pixels / (width * height))) >= 1:
        return values
    size = max(1, round(width * scale)), max(1, round(height * scale))
    return cv2.resize(values, size, interpolation=cv2.INTER_AREA)


def _inside_plain(luma: Array, spread: int) -> Edges:
    rows, columns = (np.flatnonzero(np.ptp(luma, axis=axis) > spread) for axis in (1, 0))
    if not (len(rows) and len(columns)):
        return WHOLE
    height, width = luma.shape
    return columns[0] / width, rows[0] / height, (columns[-1] + 1) / width, (rows[-1] + 1) / height


def _decoded_part(luma: Array) -> Edges:
    """Decoders fill what is missing with one colour. It may lie on any side of a turned photo."""
    inside = _inside_plain(luma, 0)
    gaps = np.abs(np.subtract(inside, WHOLE))
    lines = luma[:, 0], luma[0], luma[:, -1], luma[-1]
    side = next((side for side in (3, 0, 1, 2) if (lines[side] == _JPEG_FILL).all()), 3)
    edges = list(WHOLE)
    gap = min(gaps[side] + _BROKEN_ROWS / luma.shape[1 - side % 2], 0.99)
    edges[side] = gap if side < 2 else 1 - gap
    return edges[0], edges[1], edges[2], edges[3]
