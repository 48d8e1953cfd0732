"""Search by outline on MPEG-7, with each image turned at random and half of them mirrored.

The settings were chosen on every other class, in the order of their names, from the first.
"""

import math
import statistics
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import typer
from PIL import Image, ImageOps

from nearpix.eval import datasets, metrics
from nearpix.eval.benchmarks.timing import markdown, seconds
from nearpix.eval.experiment import Plan, evaluate
from nearpix.index.arrays import Array
from nearpix.retrieval import Archive
from nearpix.retrieval.descriptors import shape
from nearpix.retrieval.descriptors.arc_records import STEPS
from nearpix.retrieval.measures.hausdorff import modified_hausdorff
from nearpix.retrieval.measures.sets.mirrored import MirroredSets
from nearpix.retrieval.settings import Settings
from nearpix.retrieval.shapes import conics, outlines
from nearpix.retrieval.shapes.arcs import Arcs, direction
from nearpix.retrieval.sources.items import load

RANKINGS = {
    "shape": Plan(probes=["shape"]),
    "no-context": Plan(probes=["shape"], context=False),
    "default": Plan(),
}
WINDOW_REACHES, WINDOW_PIXELS = (8, 16, 32, 64), 16
CONIC_GAINS = (0.12, 0.25)
TIMED_QUERIES = 100
COLUMNS = ("Bull's-eye", "Classes that chose the settings", "Other classes")

app = typer.Typer(help=__doc__)


@app.command()
def turn(mpeg7: Path, turned: Path) -> None:
    """Write the turned set, which the other commands take."""
    paths, random = sorted(mpeg7.glob("*.png")), np.random.default_rng(0)
    mirrored, angles = random.permutation(len(paths)) % 2, random.uniform(0, 360, len(paths))
    turned.mkdir(parents=True, exist_ok=True)
    for path, is_mirrored, angle in zip(paths, mirrored, angles, strict=True):
        with Image.open(path) as image:
            grey = (ImageOps.mirror(image) if is_mirrored else image).convert("L")
        grey.rotate(angle, Image.Resampling.BILINEAR, expand=True).save(turned / path.name)


@app.command()
def rankings(turned: Path, names: list[str]) -> None:
    """Score any of shape, no-context and default, as `nearpix eval` does."""

    def rows() -> Iterator[list[str]]:
        for name in names:
            (scores,) = evaluate(turned, RANKINGS[name]).scores
            labels = _labels([scores.data.paths[one.topic.image or 0] for one in scores.answers])
            yield [name, *_halves(scores.column("figure"), labels)]

    markdown(("Ranking", *COLUMNS), rows())


@app.command()
def descriptions(turned: Path, step: int = 1) -> None:
    """Ways to describe an arc, by modified Hausdorff alone, and Hu's moments.

    Every `step`th image is a query.
    """
    paths = datasets.load(turned).paths
    figures = [figure for path in paths if (figure := outlines.figure(load(path)))]
    views, labels = list(map(shape.cut, figures)), _labels(list(paths))
    queries = list(range(0, len(paths), step))

    def row(name: str, nearness: Callable[[int], Array]) -> list[str]:
        ranked = (labels[np.argsort(-nearness(query))] == labels[query] for query in queries)
        return [name, *_halves(np.array(list(map(metrics.bulls_eye, ranked))), labels[queries])]

    def by_arcs(name: str, *kinds: list[shape.Values]) -> list[str]:
        even, odd = (STEPS * np.dstack([[v[side] for v in k] for k in kinds]) for side in (0, 1))
        every = MirroredSets(even, odd)
        return row(name, lambda q: modified_hausdorff(MirroredSets(even[[q]], odd[[q]]), every, 0))

    def rows() -> Iterator[list[str]]:
        hu = np.array([_hu(figure.mask) for figure in figures])
        hu /= hu.std(axis=0)
        yield row("Hu moments", lambda query: -np.abs(hu - hu[query]).sum(axis=1))
        form, rest = (
            [shape.measured(v, g) for v in views] for g in (shape.FORM, shape.SURROUNDINGS)
        )
        fitted = [
            shape.measured(arcs, {partial(_conics, figure.mask): 1})
            for figure, arcs in zip(figures, views, strict=True)
        ]
        yield by_arcs("Conics by moments", fitted)
        yield by_arcs("Bends, roughness and harmonics", form)
        for gain in CONIC_GAINS:
            scaled = [(gain * even, gain * odd) for even, odd in fitted]
            yield by_arcs(f"Conics by moments times {gain}, and surroundings", scaled, rest)
        yield by_arcs("Bends, roughness, harmonics and surroundings (ours)", form, rest)

    markdown(("Description", *COLUMNS), rows())


@app.command()
def speed(turned: Path) -> None:
    """The median time of a warm query, through the library."""
    archive = Archive.cached(turned, Settings.choose("classic"))
    archive.ingest(turned, probes="classic")
    paths = archive.paths()[:: max(1, len(archive.paths()) // TIMED_QUERIES)]
    new = [ImageOps.flip(load(path).image) for path in paths]
    archive.query(new[0], probes="shape")
    rows = (
        (name, [seconds(partial(archive.query, image, probes="shape")) for image in images])
        for name, images in (("An indexed file", paths), ("A new image", new))
    )
    markdown(("Query", "ms"), ((n, f"{1000 * statistics.median(t):.0f}") for n, t in rows))


def _conics(mask: Array, arcs: Arcs) -> shape.Values:
    """The conic in windows of several sizes, each centred on an arc with its tangent as x."""
    curves, places = arcs.middles
    ahead, behind = (arcs.pixels[curves, (places + k) % arcs.pixels.shape[1]] for k in (4, -4))
    steps = (np.arange(WINDOW_PIXELS) + 0.5) * 2 / WINDOW_PIXELS - 1
    grid = direction(ahead - behind)[:, None] * (steps + 1j * steps[:, None]).ravel()
    found = []
    for reach in WINDOW_REACHES:
        z = (arcs.pixels[arcs.middles][:, None] + reach * grid).astype(np.complex64)
        grey = cv2.GaussianBlur(mask.astype(np.float32), (0, 0), reach / WINDOW_PIXELS)
        windows = cv2.remap(grey, z.real.copy(), z.imag.copy(), cv2.INTER_LINEAR)
        curve = conics.conic(windows.reshape(-1, WINDOW_PIXELS, WINDOW_PIXELS))
        found.append(curve * np.where(curve[:, 2:3] < 0, -1, 1))  # An equation has no sign.
    is_odd = np.array([power % 2 == 1 for power, _ in conics.TERMS] * len(found))
    return np.hstack(found)[:, ~is_odd], np.hstack(found)[:, is_odd]


def _hu(mask: Array) -> Array:
    """Roots make the seven moments alike in degree. The last loses the sign that a mirror flips."""
    moments = cv2.HuMoments(cv2.moments(mask, binaryImage=True)).ravel()
    moments[-1] = math.fabs(moments[-1])
    return np.asarray(np.sign(moments) * np.abs(moments) ** (1 / np.array([2, 4, 6, 6, 12, 8, 12])))


def _labels(paths: list[Path]) -> Array:
    return np.unique([path.name.rpartition("-")[0] for path in paths], return_inverse=True)[1]


def _halves(scores: Array, labels: Array) -> list[str]:
    return [f"{one.mean():.3f}" for one in (scores, *(scores[labels % 2 == i] for i in (0, 1)))]


if __name__ == "__main__":
    app()
