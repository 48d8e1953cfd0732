"""The width benchmark's jobs on one image or two."""

from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from nearpix.eval.benchmarks import plain, plain_regions
from nearpix.eval.benchmarks.cleaning import A4, drawn
from nearpix.eval.benchmarks.race import Rows, plainly, row
from nearpix.eval.benchmarks.width_bench import Bench, decoding
from nearpix.retrieval import compare, describe, fragments
from nearpix.retrieval.cleaning import Cleaner, learn
from nearpix.retrieval.description import DESCRIPTORS
from nearpix.retrieval.segmentation import segment
from nearpix.retrieval.segmenters import SEGMENTERS

RIVALS = {
    **dict.fromkeys(("volume", "area", "depth", "waterfall"), plain_regions.watershed),
    **dict.fromkeys(("grid", "equivalence"), plain_regions.equivalence),
    "mean-shift": plain_regions.mean_shift,
    "fuzzy-mean-shift": plain_regions.fuzzy_mean_shift,
    "dirichlet": plain_regions.dirichlet,
    "snake": plain_regions.snake,
    "merging": plain_regions.merging,
    "palette": plain_regions.palette,
    "tolerance": plain_regions.tolerance,
    "curves": plain_regions.curves,
}


def images(bench: Bench) -> Rows:
    """Describing and comparing, on each kind of file."""
    small, huge = bench.small_photo, bench.at("huge.jpg")
    Image.open(bench.large_photo).resize((10_900, 8_200)).save(huge)  # Pillow warns of more.
    for given, path in {"small JPEG": small, **bench.large_images, "89 MP JPEG": huge}.items():
        reading, both = decoding(path), ["compare", path, small]
        yield row("describe", given, bench.both_models.on(1) + reading, partial(_describe, path))
        yield row(
            "compare", given, bench.model.on(2) + reading, partial(compare, path, small), both
        )
        yield row(
            "compare, classic",
            given,
            plainly(plain.compare, path, small),
            partial(compare, path, small, probes="classic"),
            [*both, "--probes", "classic"],
        )
        yield row(
            "compare --fragments",
            given,
            plainly(plain.fragments, path, small),
            partial(fragments, path, small),
            [*both, "--fragments"],
        )


def segmenters(bench: Bench) -> Rows:
    """Each method of `segment`. Only decoding grows with the image, except for a palette."""
    for given, path in (("small JPEG", bench.small_photo), ("10 MP JPEG", bench.large_photo)):
        costs = {rival: plainly(rival, path) for rival in dict.fromkeys(RIVALS.values())}
        learned = bench.model.on(1) + decoding(path)
        for method in SEGMENTERS:
            yield row(
                f"segment, {method}",
                given,
                learned if method == "learned" else costs[RIVALS[method]],
                partial(segment, path, method),
                ["segment", path, "--method", method],
            )


def cleaning(bench: Bench) -> Rows:
    """Learning from one pair of pages, and cleaning a page."""
    scan, corrected, model, out = map(bench.at, ("scan.png", "fixed.png", "forms.npz", "out.png"))
    for given, size in (("a tenth of A4", (784, 1109)), ("A4", A4)):
        for file, pixels in zip((scan, corrected), drawn(0, size), strict=True):
            Image.fromarray(pixels).save(file)
        yield row(
            "clean --learn",
            given,
            plainly(plain_regions.learn_cleaning, scan, corrected),
            partial(learn, [(scan, corrected)]),
            ["clean", "--learn", scan, corrected, "--model", model],
            reset=partial(model.unlink, missing_ok=True),
        )
    page = drawn(1)[0]
    for given, tiles in (("A4", (1, 1)), ("ten times A4", (2, 5))):
        Image.fromarray(np.tile(page, tiles)).save(scan, compress_level=1)
        yield row(
            "clean",
            given,
            plainly(plain_regions.clean, scan, out),
            partial(Cleaner.load(model).clean_file, scan, out),
            ["clean", scan, "--model", model, "--out", out],
            reset=partial(out.unlink, missing_ok=True),
        )


def _describe(path: Path) -> None:
    image = describe(path)
    for name in DESCRIPTORS:
        image[name]
