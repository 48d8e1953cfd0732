"""A floor under the quality of rankings, on drawn classes that are hard to tell apart."""

import colorsys

import numpy as np
import pytest
from PIL import Image, ImageDraw
from sklearn.metrics import average_precision_score

from nearpix.retrieval import Archive

SIZE = (192, 144)
PER_CLASS = 10
ANGLES = np.arange(120) * 2 * np.pi / 120


def polygon(sides):
    return np.exp(2j * np.pi * np.arange(sides) / sides)


# Each class's outline, as complex numbers.
SHAPES = {
    "triangle": polygon(3),
    "square": polygon(4),
    "disc": polygon(60),
    "star": polygon(10) * np.tile([1, 0.4], 5),
    "flower": np.exp(1j * ANGLES) * (0.3 + 0.7 * np.abs(np.cos(3 * ANGLES))),
    "bar": np.array([1 + 0.15j, -1 + 0.15j, -1 - 0.15j, 1 - 0.15j]),
    "gear": polygon(48) * np.tile([1, 1, 0.7, 0.7], 12),
    "crescent": np.r_[polygon(60)[5:56], (0.45 + 0.65 * polygon(60)[8:53])[::-1]],
}


def scene(label, random):
    """Five of the class's shapes, in hues that overlap the next class's, over three others."""
    outlines = list(SHAPES.values())
    image = Image.new("RGB", SIZE, tuple(random.integers(190, 236, 3).tolist()))
    clutter = [(random.integers(len(SHAPES)), random.random()) for _ in range(3)]
    hue = label / len(SHAPES) + random.normal(0, 0.04)
    for shape, colour in clutter + [(label, hue + random.normal(0, 0.03)) for _ in range(5)]:
        pose = random.uniform(16, 28) * np.exp(2j * np.pi * random.random())
        corners = outlines[shape] * pose + complex(*random.uniform(0.1, 0.9, 2) * SIZE)
        rgb = colorsys.hsv_to_rgb(colour % 1, *random.uniform(0.6, 0.9, 2))
        ImageDraw.Draw(image).polygon(
            [(corner.real, corner.imag) for corner in corners], tuple(int(255 * c) for c in rgb)
        )
    return image


@pytest.fixture(scope="module")
def shapes(tmp_path_factory):
    root, random = tmp_path_factory.mktemp("shapes"), np.random.default_rng(0)
    for label, name in enumerate(SHAPES):
        (root / name).mkdir()
        for number in range(PER_CLASS):
            scene(label, random).save(root / name / f"{number}.png")
    archive = Archive(tmp_path_factory.mktemp("shapes-index"))
    archive.ingest(root)
    return archive, sorted(root.glob("*/*.png"))


def mean_average_precision(archive, paths, **options):
    precisions = []
    for path in paths:
        results = archive.query(path, top=len(paths), include_self=False, **options)
        relevant = [result.path.parent == path.parent for result in results]
        assert sum(relevant) == PER_CLASS - 1
        precisions.append(average_precision_score(relevant, -np.arange(len(relevant))))
    return np.mean(precisions)


# What release 0.1.0 scores, where chance is about 0.16. The model's rounding depends on the CPU, so
# its rankings have a wider margin.
@pytest.mark.parametrize(
    ("options", "released", "margin"),
    [
        pytest.param({}, 0.826, 0.025, id="default"),
        pytest.param({"measure": "modified-hausdorff"}, 0.751, 0.025, id="learned-measure"),
        pytest.param({"probes": "classic"}, 0.259, 0.01, id="classic-default"),
        pytest.param({"probes": "classic", "measure": "histogram"}, 0.418, 0.01, id="histogram"),
        pytest.param({"probes": "classic", "measure": "tnm"}, 0.205, 0.01, id="classic-tnm"),
    ],
)
def test_a_ranking_keeps_its_mean_average_precision(shapes, options, released, margin):
    assert mean_average_precision(*shapes, **options) > released - margin
