"""Ways to cut an image into parts."""

from dataclasses import dataclass, field
from importlib import import_module
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from nearpix.index.arrays import Array
from nearpix.index.errors import UsageError

if TYPE_CHECKING:
    from nearpix.retrieval.descriptors.grid import Grid
    from nearpix.retrieval.encoders.runtime import Tokens


class Described(Protocol):
    """What a segmenter may read of an image's `Description`."""

    @property
    def rgb(self) -> Array: ...
    @property
    def grid(self) -> "Grid": ...
    @property
    def tokens(self) -> "Tokens": ...
    @property
    def learned(self) -> Array: ...


@dataclass(frozen=True)
class Segmenter:
    """`function` is "module:name" in this folder, imported only when it has to run.

    It takes RGB pixels, or with `described`, the image's `Description`, and then `options`, which
    a caller may change. It returns a label for each pixel, or for each cell of a coarser grid.
    One that starts from a point has the option `at`: an x and a y in the pixels that it is given.
    """

    function: str
    options: dict[str, Any] = field(default_factory=dict)
    described: bool = False
    optional: tuple[str, ...] = ()
    """Further options, which have no default. `patch` goes to the `Description`."""

    @property
    def takes(self) -> set[str]:
        """The names of all its options."""
        return {*self.options, *self.optional}


_OF_CLASSES = {"probes": "rgb", "epsilon": 0.25}
SEGMENTERS = {
    "grid": Segmenter("classes:each_patch", described=True, optional=("patch",)),
    "volume": Segmenter("watershed:watershed", {"regions": 100, "criterion": "volume"}),
    "area": Segmenter("watershed:watershed", {"regions": 100, "criterion": "area"}),
    "depth": Segmenter("watershed:watershed", {"regions": 100, "criterion": "depth"}),
    "waterfall": Segmenter("watershed:waterfall", {"levels": 2}),
    "mean-shift": Segmenter("mean_shift:mean_shift"),
    "fuzzy-mean-shift": Segmenter("fuzzy_mean_shift:fuzzy_mean_shift", {"regions": 4}),
    "dirichlet": Segmenter("dirichlet:dirichlet", {"regions": 8}),
    "snake": Segmenter("snake:snake", {"at": None}),
    "merging": Segmenter("merging:merging", {"threshold": 1.4}, optional=("regions",)),
    "palette": Segmenter("palette:by_palette", {"regions": 16, "palette": "k-means"}),
    "curves": Segmenter("curves:by_curves"),
    "equivalence": Segmenter("classes:equivalence", _OF_CLASSES, True, ("patch",)),
    "tolerance": Segmenter("classes:tolerance", _OF_CLASSES, True, ("patch",)),
    "learned": Segmenter("classes:learned", described=True),
}


def find(method: str) -> Segmenter:
    if method not in SEGMENTERS:
        raise UsageError(f"unknown method {method!r}; use one of: {', '.join(SEGMENTERS)}")
    return SEGMENTERS[method]


def check_for_index(method: str) -> None:
    """Refuse a method that is unknown, or that cannot cut every image of an archive unaided."""
    if "at" in find(method).options:
        raise UsageError(
            f"--method {method} outlines one object from a point, and an index needs whole "
            "images cut; use it with: nearpix segment"
        )


def options_of(method: str, **given: Any) -> dict[str, Any]:
    """A method's options, with those that are given and not None."""
    given = {name: value for name, value in given.items() if value is not None}
    for name in given.keys() - find(method).takes:
        raise UsageError(f"the method {method} takes no --{name}")
    return find(method).options | given


def cut(description: Described, rgb: Array, method: str, **options: Any) -> Array:
    """A label for each pixel of `rgb`, the described image at some size. They run from 0."""
    segmenter = find(method)
    module, name = segmenter.function.split(":")
    function = getattr(import_module(f"{__name__}.{module}"), name)
    labels: Array = function(
        description if segmenter.described else rgb, **options_of(method, **options)
    )
    if not segmenter.described:
        return labels
    return renumbered(stretched(labels, rgb.shape[0], rgb.shape[1]))


def stretched(cells: Array, height: int, width: int) -> Array:
    rows, columns = (
        (2 * np.arange(new) + 1) * old // (2 * new)
        for old, new in zip(cells.shape, (height, width), strict=False)
    )
    return np.asarray(cells.take(rows, axis=0).take(columns, axis=1))


def renumbered(labels: Array) -> Array:
    """With no number left out."""
    return np.asarray(((np.bincount(labels.ravel()) > 0).cumsum() - 1)[labels])
