"""Chapter 11's worked examples, and drawn curves whose parameters are known."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy.ndimage import gaussian_filter

from nearpix.retrieval import segmentation
from nearpix.retrieval.shapes import conics, moments


def drawn(inside, width, height, fine=4):
    """The share of each pixel for which `inside(x, y)` holds."""
    x, y = ((np.arange(side * fine) + 0.5) / fine - 0.5 for side in (width, height))
    return inside(x, y[:, None]).reshape(height, fine, width, fine).mean(axis=(1, 3))


def on_the_square(inside):
    return drawn(lambda x, y: inside((x + 0.5) / 200 - 1, (y + 0.5) / 200 - 1), 400, 400)


def curves_of(pixels):
    image = pixels.clip(0, 255).round().astype(np.uint8)
    return [curve.parameters() for curve in segmentation.curves(image)[1]]


def test_the_chapters_line():
    """Its window runs from 0 to 1, so that x is half of ours, plus a half."""
    window = 4 + 5 * on_the_square(lambda x, y: 5 * (x + 1) / 2 + 3 * (y + 1) / 2 <= 4)
    c, x, y, *rest = conics.line(window)
    assert np.array([2 * x, 2 * y, c - x - y]) * 5 / (2 * x) == pytest.approx([5, 3, -4], abs=1e-3)
    assert not np.any(rest)
    # Its F is a sixteenth of ours, and a moment there is half of what it is here.
    assert conics.equations(window)[0, 0, 2] / 32 == pytest.approx(5 * 29 / 750, rel=1e-3)


def test_the_chapters_circle():
    window = on_the_square(lambda x, y: (x + 0.5) ** 2 + (y + 1) ** 2 <= 1.5**2)
    published = [0, -1.13136, 0.561783, -0.088179, 0.095968, -0.083716]
    assert conics.equations(window)[0, 0] == pytest.approx(published, abs=2e-4)
    for fit in (conics.circle, conics.conic):
        assert fit(window) / fit(window)[3] == pytest.approx([-1, 1, 2, 1, 1, 0], abs=2e-3)


@pytest.mark.parametrize(
    ("place", "formula"),
    [
        ((0, 1, 2), lambda x, y: 2 - 4 * x**2 - 4 * y**2 + 6 * x**2 * y**2),
        ((0, 3, 4), lambda x, y: 4 * x * y * (2 - 3 * x**2 - 3 * y**2 + 4 * x**2 * y**2)),
        ((1, 3, 5), lambda x, y: x**3 * (5 - 7 * x**2 - 7 * y**2 + 9 * x**2 * y**2)),
        ((2, 1, 2), lambda x, y: y * (3 - 5 * x**2 - 5 * y**2 + 7 * x**2 * y**2)),
    ],
    ids=["A23", "A45", "B46", "C23"],
)
def test_the_appendixs_functions(place, formula):
    window, centres = np.random.default_rng(0).random((8, 8)), np.linspace(-1, 1, 1601)[1::2]
    plain = (formula(centres, centres[:, None]) * np.kron(window, np.ones((100, 100)))).mean() * 4
    assert conics.equations(window)[place] == pytest.approx(plain, abs=1e-4)
    assert moments.of_windows(window)[0, 0] == pytest.approx(4 * window.mean())


@given(st.integers(0, 1000), st.integers(20, 45), st.floats(0.5, 2.5))
def test_a_blurred_noisy_circle_is_found_within_a_tenth_of_a_pixel(seed, radius, blur):
    random = np.random.default_rng(seed)
    cx, cy = random.uniform(54, 74, 2)
    disc = drawn(lambda x, y: np.hypot(x - cx, y - cy) < radius, 140, 128)
    (found,) = curves_of(gaussian_filter(50 + 150 * disc, blur) + random.normal(0, 8, disc.shape))
    assert [*found["centre"], found["radius"]] == pytest.approx([cx, cy, radius], abs=0.1)


def test_a_line_between_two_equally_bright_colours():
    side = drawn(lambda x, y: y - 30 > np.tan(np.radians(25)) * (x - 40), 90, 70)[..., None]
    (found,) = curves_of(side * (200, 80, 80) + (1 - side) * (60, 151, 80))
    assert (found["kind"], found["angle"]) == ("line", pytest.approx(25, abs=0.05))
    for x, y in found["ends"]:
        assert y - 30 == pytest.approx(np.tan(np.radians(25)) * (x - 40), abs=0.05)


def test_an_ellipse_is_given_in_the_pixels_of_a_large_original(tmp_path, cli):
    def inside(x, y):
        turned = (x - 900 + 1j * (y - 500)) * np.exp(-1j * np.radians(30))
        return np.hypot(turned.real / 500, turned.imag / 250) < 1

    Image.fromarray((255 * drawn(inside, 1600, 1200, 1)).astype("u1")).save(tmp_path / "a.png")
    run = "segment", tmp_path / "a.png", "--method", "curves"
    (found,) = cli(*run, "--format", "json", "--out", tmp_path / "b.png").json()[0]["curves"]
    assert (found["kind"], found["angle"]) == ("ellipse", pytest.approx(30, abs=0.1))
    assert found["centre"] + found["radii"] == pytest.approx([900, 500, 500, 250], abs=0.2)
    assert (tmp_path / "b.png").exists() and cli(*run, "--regions", 3).code == 2


def test_a_curves_sides_are_regions():
    disc = drawn(lambda x, y: np.hypot(x - 50, y - 40) < 25, 100, 90)
    labels = segmentation.segment((255 * disc).astype("u1"), "curves").full_labels()
    assert labels.max() == 1
    assert np.array_equal((labels == labels[40, 50])[disc % 1 == 0], disc[disc % 1 == 0])


def test_two_shapes_are_parted():
    both = drawn(lambda x, y: (np.hypot(x - 50, y - 50) < 25) | (x > 170), 200, 100)
    kinds = {one["kind"]: one for one in curves_of(255 * both)}
    assert kinds.keys() == {"circle", "line"}
    assert kinds["circle"]["radius"] == pytest.approx(25, abs=0.1)


@pytest.mark.parametrize(
    "pixels",
    [np.full((60, 80), 99.0), np.random.default_rng(0).normal(128, 30, (90, 90)), np.eye(2) * 255],
    ids=["flat", "noise", "tiny"],
)
def test_no_edge_gives_no_curve(pixels):
    assert curves_of(pixels) == []
