"""Probes and measures, beside the plain way to get them from scikit-image and SciPy."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import typer
from scipy.spatial.distance import cdist

from nearpix.eval.benchmarks.plain import texture
from nearpix.eval.benchmarks.timing import markdown, median_seconds
from nearpix.retrieval import Description, describe
from nearpix.retrieval.description import reader_of
from nearpix.retrieval.descriptors import grid, probes
from nearpix.retrieval.measures import MEASURES, nearness
from nearpix.retrieval.measures.sets.taxicab import ClassicSets
from nearpix.retrieval.sources.walk import images_in


def main(folder: Path) -> None:
    """On 50 images spread through `folder`."""
    paths = images_in(folder)
    images = [describe(path, patch=8) for path in paths[:: max(1, len(paths) // 50)]]
    rows = ([n, f"{1e3 * a:.3g}", f"{1e3 * b:.3g}", f"{a / b:.0f}"] for n, a, b in _timings(images))
    markdown(["", "plain, ms", "nearpix, ms", "times faster"], rows)


def _timings(images: list[Description]) -> Iterator[tuple[str, float, float]]:
    first, rgb = images[0], images[0].rgb
    for patch in (16, 8):
        plain = median_seconds(partial(texture, grid.cut(rgb, patch).grey, patch), 3)
        ours = median_seconds(lambda p=patch: probes.measure_patches(grid.cut(rgb, p)), 50)  # type: ignore[misc]
        yield f"all 13 probes, against 5 by `graycomatrix`, p = {patch}", plain, ours
    x, y = first.patches / probes.STEPS, images[-1].patches / probes.STEPS
    plain = median_seconds(lambda: cdist(x, y, "cityblock"))
    for exact, what in ((True, "all patches"), (False, "summaries")):
        for name in ("hausdorff", "tnm", "mahalanobis"):
            ours = median_seconds(partial(_one_against_all, images, name, exact)) / len(images)
            yield f"`{name}` on {what}, against one `cdist`, p = 8", plain, ours


def _one_against_all(images: list[Description], measure: str, exact: bool) -> None:
    """From the stored bytes, with nothing kept from an earlier query."""
    x = ClassicSets(reader_of(images[:1]), probes.CLASSIC, exact)
    ys = ClassicSets(reader_of(images), probes.CLASSIC, exact)
    nearness(MEASURES[measure], x, ys, None)


if __name__ == "__main__":
    typer.run(main)
