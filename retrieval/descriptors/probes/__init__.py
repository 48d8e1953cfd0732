"""The classic probes: numbers in [0, 1] that describe one patch."""

from importlib import import_module
from typing import TYPE_CHECKING

import numpy as np

from nearpix.index.arrays import Array
from nearpix.index.errors import UsageError

if TYPE_CHECKING:
    from nearpix.retrieval.descriptors.grid import Grid

# Each module's `probe(grid)` returns these columns. It is imported only when it has to run.
MODULES = {
    "colour": ("grey", "red", "green", "blue", "hue", "saturation"),
    "edges": ("edge-intensity", "edge-orientation"),
    "cooccurrence": ("entropy", "contrast", "correlation", "energy", "homogeneity"),
}
# These are not stored. The first search that names one computes it from the files, and caches it.
FURTHER_MODULES = {
    "chromatic": (
        "normalised-red",
        "normalised-green",
        "normalised-blue",
        "luv-l",
        "luv-u",
        "luv-v",
    ),
    "entropies": ("shannon-entropy", "pal-entropy"),
    "zernike": (
        "zernike-11",
        "zernike-20",
        "zernike-22",
        "zernike-31",
        "zernike-33",
        "zernike-40",
        "zernike-42",
        "zernike-44",
    ),
}
CLASSIC = tuple(name for names in MODULES.values() for name in names)
FURTHER = tuple(name for names in FURTHER_MODULES.values() for name in names)
CIRCULAR = ("hue", "edge-orientation")
GROUPS = {
    "classic": CLASSIC,
    "colour": MODULES["colour"],
    "color": MODULES["colour"],
    "rgb": ("red", "green", "blue"),
    "chromaticity": ("hue", "saturation"),
    "edge": MODULES["edges"],
    "texture": MODULES["cooccurrence"],
    "normalised-rgb": FURTHER_MODULES["chromatic"][:3],
    "luv": FURTHER_MODULES["chromatic"][3:],
    "cieluv": FURTHER_MODULES["chromatic"][3:],
    "zernike": FURTHER_MODULES["zernike"],
}
STEPS = 255  # A probe is stored in one byte.
EPSILON = 0.4  # The default tolerance, as an L1 distance over all the stored probes.


def measure_patches(grid: "Grid", names: tuple[str, ...] = CLASSIC) -> Array:
    """The probes called `names` for every patch of `grid`, as bytes of shape (patches, probes)."""
    columns: dict[str, Array] = {}
    for module, given in (MODULES | FURTHER_MODULES).items():
        if set(given) & set(names):
            columns.update(
                zip(given, import_module(f"{__name__}.{module}").probe(grid).T, strict=True)
            )
    return to_bytes(np.column_stack([columns[name] for name in names]))


def to_bytes(values: Array) -> Array:
    """The stored form of `values` in [0, 1]."""
    return np.asarray(np.rint(values * STEPS), np.uint8)


def default_epsilon(count: int) -> float:
    """The tolerance for `count` probes: their share of `EPSILON`, as fewer probes span less."""
    return EPSILON * count / len(CLASSIC)


def periods(names: tuple[str, ...]) -> Array:
    """For each probe in `names`, the stored steps in its circle, or 0 if it is not circular."""
    return np.array([STEPS * (name in CIRCULAR) for name in names], np.int16)


def select(names: str) -> tuple[str, ...]:
    """The probes in `names`, a list such as `edge,texture`, in their stored order."""
    chosen: set[str] = set()
    for name in filter(
        None,
        (word.strip().lower().replace("normalized", "normalised") for word in names.split(",")),
    ):
        if name not in GROUPS and name not in CLASSIC + FURTHER:
            known = ", ".join([*GROUPS, *CLASSIC, *FURTHER])
            raise UsageError(f"unknown probe {name!r}; use learned, or a list from: {known}")
        chosen.update(GROUPS.get(name, [name]))
    if not chosen:
        raise UsageError("the list of probes is empty; use learned, classic, or names of probes")
    return tuple(name for name in CLASSIC + FURTHER if name in chosen)
