"""Region merging, and mean shift's three hybrids."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage, sparse
from scipy.sparse.linalg import spsolve
from skimage.measure import label
from sklearn.cluster import kmeans_plusplus
from sklearn.metrics import adjusted_rand_score
from support import photo

from nearpix.index.errors import UsageError
from nearpix.retrieval import segmenters
from nearpix.retrieval.description import Description
from nearpix.retrieval.segmentation import segment
from nearpix.retrieval.segmenters import c_means, fuzzy_mean_shift, mean_shift, merging, snake
from nearpix.retrieval.segmenters.watershed import pixel_graph, watershed
from nearpix.retrieval.settings import Settings
from nearpix.retrieval.sources.items import load

METHODS = ("merging", "fuzzy-mean-shift", "dirichlet", "snake", "curves")
COLOURS = np.array([(200, 40, 40), (40, 60, 200), (40, 180, 60), (230, 220, 60), (20, 20, 20)])
Y, X = np.mgrid[:96, :128]


def painted(labels, noise=10):
    grain = np.random.default_rng(0).normal(0, noise, (*labels.shape, 3))
    return (COLOURS[labels.astype(int)] + grain).clip(0, 255).astype(np.uint8)


def cut(rgb, method, **options):
    return segmenters.cut(None, rgb, method, **options)


def agreement(a, b):
    return adjusted_rand_score(a.ravel(), b.ravel())


def overlap(a, b):
    return (a & b).sum() / (a | b).sum()


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("shape", [(1, 1), (1, 40), (40, 1), (2, 3), (30, 30)])
def test_any_shape_gets_labels_from_zero_and_a_plain_one_is_one_region(method, shape):
    noise = np.random.default_rng(0).integers(0, 256, (*shape, 3), np.uint8)
    labels = cut(noise, method)
    assert labels.shape == shape
    assert np.bincount(labels.ravel()).all()
    assert (labels == cut(noise, method)).all()
    assert not cut(np.full_like(noise, 90), method).any()


@pytest.mark.parametrize("method", ["merging", "dirichlet"])
@pytest.mark.parametrize("count", [1, 2, 3, 5])
def test_the_count_of_regions_comes_from_the_image(method, count):
    truth = X * count // 128
    labels = cut(painted(truth), method)
    assert labels.max() + 1 == count
    assert agreement(labels, truth) > 0.95


@pytest.mark.parametrize("shape", [(50, 50), (9, 3000), (3000, 20)])
def test_mean_shift_cuts_an_indexs_regions_at_their_own_size(shape, monkeypatch):
    rgb = np.random.default_rng(0).integers(0, 256, (*shape, 3), np.uint8)
    given = load(rgb), Settings.choose("classic", method="mean-shift")
    stored = Description(*given).regions
    monkeypatch.setattr(mean_shift, "PIXELS", np.inf)
    assert np.array_equal(stored, Description(*given).regions)


def test_fuzzy_mean_shift_is_not_fooled_by_heavy_noise():
    truth = (X > 40) * (1 + (Y > 48))
    assert agreement(cut(painted(truth, 60), "fuzzy-mean-shift", regions=3), truth) > 0.95


@pytest.mark.parametrize("count", [1, 4, 30])
def test_the_seeds_are_scikit_learns(count):
    random = np.random.default_rng(count)
    colours, weights = random.uniform(0, 255, (500, 3)), random.uniform(1, 9, 500)
    expected, _ = kmeans_plusplus(colours, count, sample_weight=weights, random_state=0)
    assert np.array_equal(c_means.seeds(colours, weights, count), expected)


def test_the_kernel_stretches_along_a_stripe_and_the_shift_keeps_its_edges():
    clean = np.where((Y == 48)[..., None], 200.0, np.full(3, 50.0))
    noisy = clean + np.random.default_rng(0).normal(0, 3, clean.shape)
    variances = fuzzy_mean_shift.bandwidths(noisy)
    assert (variances[48, 5:-5, 1] > 8 * variances[48, 5:-5, 0]).all()
    assert variances[20, 5:-5].mean(axis=0) == pytest.approx([20 / 3] * 2, rel=0.05)
    error = fuzzy_mean_shift.shifted(noisy, variances) - clean
    assert error.std() < 0.6 * 3
    assert abs(error[48].mean()) < 0.5


def test_merging_tells_textures_of_the_same_colours_apart():
    rgb = painted(np.where(X < 64, X // 2 % 2, Y // 2 % 2), 3)
    assert agreement(cut(rgb, "merging", regions=2), X < 64) > 0.8


def test_merging_is_a_hierarchy_of_connected_regions():
    rgb = np.asarray(photo(side=150))
    fine, coarse = (cut(rgb, "merging", regions=count) for count in (40, 7))
    assert (label(fine + 1, connectivity=1).max(), coarse.max() + 1) == (40, 7)
    assert len(np.unique(fine * 7 + coarse)) == 40
    counts = [cut(rgb, "merging", threshold=cost).max() + 1 for cost in (0.1, 1, np.inf)]
    assert counts[0] > counts[1] > counts[2] == 1


def merged_from_scratch(labels, lab, gradient, count):
    """The module's formula, with everything measured again from the pixels for each merge."""
    while labels.max() >= count:
        areas = np.bincount(labels.ravel())
        roots = np.sqrt(merging._histograms(labels, lab) / areas[:, None])
        sides = np.r_[sides_of(labels), sides_of(labels.T)]
        contrasts = np.r_[sides_of(gradient), sides_of(gradient.T)].mean(axis=1)
        sides.sort(axis=1)
        costs = {}
        for a, b in {(a, b) for a, b in sides.tolist() if a != b}:
            border = contrasts[(sides == (a, b)).all(axis=1)]
            costs[a, b] = (
                (((roots[a] - roots[b]) ** 2).sum() + merging.DISTANCE_FLOOR)
                * (border.mean() + merging.CONTRAST_FLOOR)
                * (1 / (1 / areas[a] + 1 / areas[b]) / labels.size) ** merging.SIZE_POWER
                / (len(border) / min(areas[[a, b]]) ** 0.5) ** merging.CONTACT_POWER
            )
        a, b = min(costs, key=costs.get)
        labels = segmenters.renumbered(np.where(labels == b, a, labels))
    return labels


def sides_of(values):
    return np.column_stack([values[:-1].ravel(), values[1:].ravel()])


@given(st.integers(0, 10**6), st.integers(1, 8))
def test_merging_agrees_with_brute_force(seed, count):
    random = np.random.default_rng(seed)
    levels = random.integers(0, 256, (10, 12, 3), np.uint8)
    lab, gradient, first = levels.astype(np.float32), random.random((10, 12)), watershed(levels, 14)
    pairs, borders = merging._borders(first.ravel(), pixel_graph(levels)[0], gradient.ravel())
    areas = np.bincount(first.ravel()).astype(float)
    owners = merging._merge(pairs, borders, merging._histograms(first, lab), areas, np.inf, count)
    assert agreement(owners[first], merged_from_scratch(first, lab, gradient, count)) == 1


def test_the_flow_solves_its_equation():
    edges = ndimage.gaussian_filter((np.hypot(X - 20, Y - 16) // 2 == 5)[:40, :48] * 1.0, 1)
    gradient = np.dstack(np.gradient(edges)).reshape(-1, 2)
    weights = (gradient**2).sum(axis=1)
    down, across = (
        sparse.csgraph.laplacian(sparse.eye(n, k=1) + sparse.eye(n, k=-1)) for n in (40, 48)
    )
    system = snake.SMOOTHNESS * sparse.kronsum(across, down) + sparse.diags(weights)
    exact = spsolve(system.tocsc(), weights[:, None] * gradient)
    error = snake.flow(edges).reshape(-1, 2) - exact
    assert np.linalg.norm(error) < 0.05 * np.linalg.norm(exact)


DISC = np.hypot(X - 34, Y - 40) < 22
CUP = (abs(X - 92) < 26) & (abs(Y - 50) < 32) & ~((abs(X - 92) < 10) & (Y < 60))


@pytest.mark.parametrize(
    ("at", "shape"), [((34, 40), DISC), ((16, 40), DISC), ((72, 24), CUP), ((92, 75), CUP)]
)
def test_the_snake_outlines_the_object_at_its_start_and_enters_a_hollow(at, shape):
    rgb = cv2.GaussianBlur(painted(DISC | CUP, 15), (0, 0), 1)
    assert overlap(cut(rgb, "snake", at=at) == 1, shape) > 0.9


def test_the_start_is_a_pixel_of_the_original():
    rgb = cv2.resize(painted(DISC | CUP), None, fx=6, fy=6)
    labels = segment(rgb, "snake", at=(200, 240)).full_labels()
    assert overlap(labels[3::6, 3::6] == 1, DISC) > 0.9


@pytest.mark.parametrize(
    ("method", "options", "cause"),
    [
        ("snake", {"at": (128, 0)}, "outside the image"),
        ("dirichlet", {"regions": 65}, "1 to 64 classes"),
        ("fuzzy-mean-shift", {"regions": 0}, "1 to 64 classes"),
        ("merging", {"regions": 601}, "at most 600"),
        ("merging", {"threshold": np.nan}, "0 or more"),
        ("merging", {"levels": 1}, "takes no --levels"),
    ],
)
def test_bad_options_are_refused(method, options, cause):
    with pytest.raises(UsageError, match=cause):
        cut(painted(DISC), method, **options)


def test_an_index_cannot_use_a_method_that_starts_from_a_point():
    segmenters.check_for_index("merging")
    with pytest.raises(UsageError, match="from a point"):
        segmenters.check_for_index("snake")
    with pytest.raises(UsageError, match="unknown method"):
        segmenters.check_for_index("snail")
