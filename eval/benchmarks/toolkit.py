"""The watershed, cliques and palettes, beside Higra, NetworkX and Pillow. Needs the dev group."""

from functools import partial
from pathlib import Path

import higra
import networkx
import numpy as np
import typer
from PIL import Image

from nearpix.eval.benchmarks.timing import markdown, median_seconds
from nearpix.index.arrays import Array
from nearpix.retrieval import describe
from nearpix.retrieval.description import reader_of
from nearpix.retrieval.descriptors import probes
from nearpix.retrieval.measures.cliques import tnm_cliques
from nearpix.retrieval.measures.sets.taxicab import ClassicSets
from nearpix.retrieval.segmenters import palette
from nearpix.retrieval.segmenters.watershed import watershed
from nearpix.retrieval.sources.walk import images_in


def main(folder: Path) -> None:
    """On 20 images spread through `folder`, and 10 pairs of them."""
    paths = images_in(folder)
    images = [describe(path, patch=20) for path in paths[:: max(1, len(paths) // 20)]]
    pixels = [image.rgb for image in images]
    times = {
        "watershed by volume, Higra": np.sum(
            [
                [median_seconds(partial(f, rgb, 100), 1) for f in (_higra, watershed)]
                for rgb in pixels
            ],
            axis=0,
        )
        / len(pixels)
    }
    sets = [ClassicSets(reader_of([image]), probes.CLASSIC, True) for image in images]
    for epsilon in (0.4, 0.6):
        pairs = [
            [
                median_seconds(partial(_networkx, x.related(y, 0, epsilon)), 1),
                median_seconds(partial(tnm_cliques, x, y, epsilon), 3),
            ]
            for x, y in zip(sets[::2], sets[1::2], strict=False)
        ]
        times[f"`tnm-cliques` at p = 20 and ε = {epsilon}, NetworkX"] = np.mean(pairs, axis=0)
    rows = (
        [name, f"{1e3 * a:.3g}", f"{1e3 * b:.3g}", f"{a / b:.1f}"] for name, (a, b) in times.items()
    )
    markdown(["", "theirs, ms", "nearpix, ms", "times faster"], rows)

    def quantised(rgb: Array, name: str) -> Array:
        if name == "median cut":
            cut = Image.fromarray(rgb).quantize(
                16, Image.Quantize.MEDIANCUT, dither=Image.Dither.NONE
            )
            return np.asarray(cut.convert("RGB"))
        labels, colours = palette.quantise(rgb, 16, name)
        return np.asarray(colours[labels])

    names = ["median cut", *palette.PALETTES]
    means = [
        np.mean([palette.psnr(rgb, quantised(rgb, name)) or np.inf for rgb in pixels])
        for name in names
    ]
    markdown(["PSNR at 16 colours", *names], [["dB", *(f"{mean:.2f}" for mean in means)]])


def _higra(rgb: Array, regions: int) -> None:
    graph = higra.get_4_adjacency_graph(rgb.shape[:2])
    heights = higra.weight_graph(graph, rgb.astype(float), higra.WeightFunction.L1)
    higra.labelisation_horizontal_cut_from_num_regions(
        *higra.watershed_hierarchy_by_volume(graph, heights), regions
    )


def _networkx(related: Array) -> int:
    """Only lists the cliques of a relation that it is given."""
    return sum(1 for _ in networkx.find_cliques(networkx.Graph(np.argwhere(related).tolist())))


if __name__ == "__main__":
    typer.run(main)
