"""Every segmenter beside scikit-image's, on a data set in BSDS's layout.

Settings are chosen for covering on the 1st, 3rd, 5th... images, by one search for all, and the
table is of the others. scikit-image's methods are tuned on the image as it is, and again on
reduced ones, since ours reduce it too.
"""

import json
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import cv2
import numpy as np
import typer
from skimage import segmentation
from threadpoolctl import threadpool_limits

from nearpix.eval import segment_data, segmenting
from nearpix.eval.benchmarks.timing import markdown
from nearpix.eval.segmenting import Method
from nearpix.index.arrays import Array
from nearpix.retrieval.segmenters import SEGMENTERS, stretched
from nearpix.retrieval.segmenters.sizes import shrunk

Grid = Mapping[str, Sequence[Any]]
"""Each setting's values, in order. The search starts from the middle ones."""
Images = Sequence[tuple[Array, list[Array]]]

_COUNTS = {"regions": (2, 3, 4, 6, 8, 12, 16, 24, 32)}
_CLASSES = {"epsilon": (0.1, 0.15, 0.25, 0.35, 0.5, 0.7, 1.0, 1.4), "patch": (8, 16, 32)}
OURS: dict[str, Grid] = {
    "grid": {"patch": (32, 48, 64)},
    "volume": _COUNTS,
    "area": _COUNTS,
    "depth": {"regions": (25, 50, 100, 200, 400, 800, 1600, 3200)},
    "waterfall": {"levels": (2, 3, 4, 5, 6)},
    "fuzzy-mean-shift": {"regions": (2, 3, 4, 6, 8)},
    "dirichlet": {"regions": (3, 4, 6, 8, 12, 16)},
    "merging": {"threshold": (0.5, 0.6, 0.7, 0.85, 1.0, 1.2, 1.4, 1.7, 2.0)},
    "palette": {"regions": (2, 3, 4, 6, 8)},
    "equivalence": _CLASSES,
    "tolerance": _CLASSES,
}
THEIRS: dict[str, Grid] = {
    "felzenszwalb": {
        "scale": (25, 50, 100, 150, 200, 300, 450, 700, 1000, 1500, 2200),
        "sigma": (0, 0.25, 0.5, 0.8, 1.2, 1.8, 2.7),
        "min_size": (20, 50, 100, 200, 400, 800, 1600, 3200, 6400),
        "lab": (False,),
    },
    "slic": {
        "n_segments": (2, 4, 6, 9, 14, 20, 35),
        "compactness": (0.3, 1, 3, 6, 10, 20),
        "sigma": (0, 0.5, 1, 2, 4, 8),
        "min_size_factor": (0.01, 0.03, 0.1, 0.25, 0.5),
    },
    "quickshift": {
        "kernel_size": (3, 5, 8, 12),
        "max_dist": (10, 15, 22, 33, 50, 75),
        "ratio": (0.25, 0.5, 1.0),
        "sigma": (0, 1, 2),
    },
}
REDUCTIONS = {"felzenszwalb": (1, 2, 4), "slic": (1, 2, 4), "quickshift": (1, 4, 8)}
# At full size quickshift takes seconds, and a wider kernel is what a reduction gives it anyway.
_FULL_QUICKSHIFT: Grid = {"kernel_size": (5,), "max_dist": (15, 33, 75), "ratio": (0.5,)}


def main(
    dataset: Path,
    only: Annotated[list[str] | None, typer.Option(help="A method's name. Repeatable.")] = None,
    cache: Annotated[Path | None, typer.Option(help="Keep scores here, to resume from.")] = None,
) -> None:
    """Print the table. Times are of one core, from decoded pixels to labels at full size."""
    cv2.setNumThreads(1)
    images = [example.read() for example in segment_data.examples(dataset)]
    known = json.loads(cache.read_text()) if cache and cache.exists() else {}

    def measured(half: str, method: Method) -> segmenting.Scores:
        key = f"{half} {method.name} {segmenting.spelt(method.options)}"
        if key not in known:
            known[key] = _measured(method, images[half == "reported" :: 2])
            if cache:
                cache.write_text(json.dumps(known, indent=1))
        return dict(known[key])

    def rows() -> Iterator[list[str]]:
        for name, make, grid in _entrants():
            if not only or name.split()[0] in only:
                method = tuned(make, grid, lambda one: measured("tuning", one)["covering"])
                scores = measured("reported", method)
                figures = [f"{scores[key]:.3f}" for key in ("covering", "pri", "vi")]
                counts = [f"{scores[key]:.0f}" for key in ("regions", "ms")]
                yield [name, segmenting.spelt(method.options), *figures, *counts]

    with threadpool_limits(1):
        markdown(["method", "settings", "covering", "PRI", "VI", "regions", "ms"], rows())


def tuned(make: Callable[..., Method], grid: Grid, score: Callable[[Method], float]) -> Method:
    """Climb from the middle of `grid`, one setting at a time, until no step raises `score`."""

    def at(places: dict[str, int]) -> Method:
        return make(**{name: grid[name][place] for name, place in places.items()})

    best = {name: (len(values) - 1) // 2 for name, values in grid.items()}
    while True:
        start = best
        for name, values in grid.items():
            steps = [best | {name: best[name] + step} for step in (0, -1, 1)]
            within = [places for places in steps if 0 <= places[name] < len(values)]
            best = max(within, key=lambda places: score(at(places)))
        if best == start:
            return at(best)


def _entrants() -> Iterator[tuple[str, Callable[..., Method], Grid]]:
    for name in SEGMENTERS:
        yield name, partial(_ours, name), OURS.get(name, {})
    for name, grid in THEIRS.items():
        for reduction in REDUCTIONS[name]:
            yield (
                name if reduction == 1 else f"{name} at 1/{reduction}",
                partial(_theirs, name, reduction),
                _FULL_QUICKSHIFT if (name, reduction) == ("quickshift", 1) else grid,
            )
    # CIELAB needs another scale, which a climb that began in RGB would never reach.
    for reduction in (1, 2):
        make = partial(_theirs, "felzenszwalb", reduction)
        name = "felzenszwalb in CIELAB" + (f" at 1/{reduction}" if reduction > 1 else "")
        yield name, make, {**THEIRS["felzenszwalb"], "lab": (True,)}
    # The whole image as one region: what a method must beat to be of any use.
    yield "none", lambda: Method("none", lambda rgb: np.zeros(rgb.shape[:2], int)), {}


def _ours(name: str, **options: Any) -> Method:
    return segmenting.chosen([name], **options)[0]


def _theirs(name: str, reduction: int, lab: bool | None = None, **options: Any) -> Method:
    """slic and quickshift convert to CIELAB themselves; `lab` does it for felzenszwalb."""

    def cut(rgb: Array) -> Array:
        height, width = rgb.shape[:2]
        small = shrunk(rgb, height * width // reduction**2)
        colours = cv2.cvtColor(small, cv2.COLOR_RGB2Lab) if lab else small
        return stretched(getattr(segmentation, name)(colours, **options), height, width)

    return Method(name, cut, {**options, "lab": lab, "reduction": reduction})


def _measured(method: Method, images: Images) -> segmenting.Scores:
    return segmenting.summary(
        [segmenting.scored(method, rgb, truths, time.process_time) for rgb, truths in images]
    )


if __name__ == "__main__":
    typer.run(main)
