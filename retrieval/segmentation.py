"""One image's segmentation, to look at or to save."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from PIL import Image

from nearpix.index.arrays import Array
from nearpix.index.errors import UsageError
from nearpix.retrieval import segmenters
from nearpix.retrieval.description import Description
from nearpix.retrieval.descriptors import probes
from nearpix.retrieval.drawing import overlays
from nearpix.retrieval.settings import Settings
from nearpix.retrieval.sources.decoding import Picture
from nearpix.retrieval.sources.items import Source, load

if TYPE_CHECKING:
    from nearpix.retrieval.shapes.equations import Curve

_SHOWN_PIXELS = 1_000_000
_CURVE_PIXELS = 400_000
MOST_REGIONS = 65_535
DEFAULT_METHOD = "merging"
"""It comes nearest to the regions that people draw."""


@dataclass(frozen=True)
class Segmentation:
    """`labels` is at the size that the method works at.

    `colours` and `psnr` are a palette's. `curves` are in the pixels of the original.
    """

    image: Description
    method: str
    options: dict[str, Any]
    labels: Array
    colours: Array | None = None
    psnr: float | None = None
    curves: list["Curve"] | None = None

    @property
    def regions(self) -> int:
        return int(self.labels.max()) + 1

    def full_labels(self) -> Array:
        """As 16 bits, at the size of the upright original."""
        picture = self.image.picture
        return segmenters.stretched(self.labels.astype(np.uint16), picture.height, picture.width)

    def around(self, x: float, y: float) -> Array:
        """A mask of the region at this pixel of the original, or of all its tolerance classes."""
        column, row = _scaled((x, y), self.image.picture, self.labels.shape)
        at = int(row), int(column)
        if self.method != "tolerance":
            return np.asarray(self.labels == self.labels[at])
        from nearpix.retrieval.descriptors import taxicab
        from nearpix.retrieval.segmenters import classes

        # Together, the maximal cliques that hold a patch are just its ε-neighbourhood.
        values, periods, epsilon = classes.measured(
            self.image, self.options["probes"], self.options["epsilon"]
        )
        columns, patches = np.ascontiguousarray(values.T, np.int16), classes.each_patch(self.image)
        distances = taxicab.all_distances(columns[:, [patches[at]]].copy(), columns, periods)[0]
        return np.asarray((distances <= epsilon * probes.STEPS)[patches])

    def drawn(self, at: tuple[float, float] | None = None) -> Image.Image:
        if at is not None:
            return overlays.tinted(self.image.picture, self.around(*at) - 1, mark=at)
        if self.colours is not None:
            return Image.fromarray(self.colours[self.labels])
        if self.curves is not None:
            from nearpix.retrieval.drawing.curves import drawn

            return drawn(self.image.picture, self.curves)
        if self.method in ("equivalence", "tolerance", "learned"):
            return overlays.tinted(self.image.picture, self.labels)
        return overlays.outlined(self.image.picture, self.labels)


def segment(
    image: Source,
    method: str = DEFAULT_METHOD,
    *,
    patch: int | None = None,
    at: tuple[float, float] | None = None,
    **options: Any,
) -> Segmentation:
    """Cut an image into regions or classes.

    Args:
        image: A path, a file's bytes, an array or a Pillow image.
        method: A name in `SEGMENTERS`.
        patch: The side of a classic patch in pixels, for the methods that use patches.
        at: A pixel of the original, for the methods that start from one.
        options: The method's own, as `SEGMENTERS` lists them.
    """
    options = segmenters.options_of(method, patch=patch, **options)
    options.pop("patch", None)
    if (
        not 1 <= options.get("regions", 1) <= MOST_REGIONS
        or not 0 <= options.get("levels", 0) <= 20
    ):
        raise UsageError(f"ask for 1 to {MOST_REGIONS:,} regions, or 0 to 20 levels")
    if not (options.get("epsilon") or 0) >= 0:
        raise UsageError(f"epsilon is a distance of 0 or more, not {options['epsilon']}")
    described = Description(load(image, None, _SHOWN_PIXELS), Settings.choose(None, patch))
    if "at" in options and at is not None:
        options["at"] = _scaled(at, described.picture, described.rgb.shape)
    if method in _ON_MORE_PIXELS:
        return _ON_MORE_PIXELS[method](described, options)
    labels = segmenters.cut(described, described.rgb, method, **options)
    return Segmentation(described, method, options, labels)


def _quantised(image: Description, options: dict[str, Any]) -> Segmentation:
    from nearpix.retrieval.segmenters import palette

    pixels = np.asarray(image.picture.image)
    labels, colours = palette.quantise(pixels, options["regions"], options["palette"])
    psnr = palette.psnr(pixels, colours[labels])
    return Segmentation(image, "palette", options, labels, colours, psnr)


def _fitted(image: Description, options: dict[str, Any]) -> Segmentation:
    from nearpix.retrieval.segmenters.curves import sides
    from nearpix.retrieval.shapes.curves import find

    picture = image.picture
    # A whole factor keeps pixels square, and so circles round.
    factor = max(1, round(math.sqrt(math.prod(picture.image.size) / _CURVE_PIXELS)))
    pixels = np.asarray(picture.image.reduce(factor))
    found, scale = find(pixels), factor * picture.width / picture.image.width
    enlarged = [one.enlarged(scale) for one in found]
    return Segmentation(image, "curves", options, sides(found, *pixels.shape[:2]), curves=enlarged)


# These give figures as well as labels, which are finer for more pixels than an index looks at.
_ON_MORE_PIXELS = {"palette": _quantised, "curves": _fitted}


def curves(image: Source) -> tuple[Image.Image, list["Curve"]]:
    """The drawing and the curves of `segment(image, "curves")`."""
    cut = segment(image, "curves")
    return cut.drawn(), cut.curves or []


def heat_map(image: Source, probe: str, *, patch: int | None = None) -> tuple[Image.Image, Array]:
    """One probe drawn over the image, and its value for each patch."""
    from nearpix.retrieval.segmenters import classes

    if len(names := probes.select(probe)) != 1:
        raise UsageError(f"a heat map shows one probe; choose from: {', '.join(names)}")
    described = Description(load(image, None, _SHOWN_PIXELS), Settings.choose(None, patch))
    values = probes.measure_patches(described.grid, names)[:, 0] / probes.STEPS
    return overlays.heated(
        described.picture, classes.on_pixels(described, values), names[0] in probes.CIRCULAR
    ), values


def _scaled(
    at: tuple[float, float], picture: Picture, shape: tuple[int, ...]
) -> tuple[float, float]:
    """Where a pixel of the original lies in an array of that `shape`."""
    x, y = at
    if not (0 <= x < picture.width and 0 <= y < picture.height):
        raise UsageError(
            f"{x:g},{y:g} is outside the image, which is {picture.width} x {picture.height}"
        )
    return x * shape[1] / picture.width, y * shape[0] / picture.height
