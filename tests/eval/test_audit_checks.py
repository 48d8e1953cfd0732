"""The audit's checks, each on inputs whose answer is known."""

from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageFilter
from skimage import data
from sklearn.neighbors import NearestNeighbors
from support import photo

from nearpix.eval.audit import doubts, mislabels, pixels, quality
from nearpix.eval.audit.repeats import repeats
from nearpix.eval.datasets import Dataset
from nearpix.retrieval.duplicates.group import Group
from nearpix.retrieval.search.context import Links
from nearpix.retrieval.sources.decoding import from_array
from nearpix.retrieval.vectors import unit


def clusters(truth, seed=0, spread=0.5):
    random = np.random.default_rng(seed)
    centres = random.normal(size=(truth.max() + 1, 32))
    vectors = unit(centres[truth] + spread * random.normal(size=(len(truth), 32)))
    distances, rows = NearestNeighbors(n_neighbors=16, metric="cosine").fit(vectors).kneighbors()
    return vectors, Links(rows, 1 - distances)


@given(st.integers(0, 1000), st.integers(2, 14))
def test_swapped_labels_are_the_most_doubted(seed, classes):
    truth, swapped = np.arange(30 * classes) % classes, [3, 10]
    told = truth.copy()
    told[swapped] = (told[swapped] + 1) % classes
    found = doubts.judge(*clusters(truth, seed), told)
    assert np.flatnonzero(found.chance > 0.5).tolist() == swapped
    assert (found.likelier[swapped] == truth[swapped]).all()


def test_many_wrong_labels_do_not_hide_each_other():
    truth = np.arange(600) % 5
    told = np.where(np.arange(600) % 7 == 0, (truth + 1) % 5, truth)
    assert ((doubts.judge(*clusters(truth), told).chance > 0.5) == (told != truth)).all()


@pytest.mark.parametrize("classes", [2, 5, 40])
def test_labels_that_the_pictures_cannot_tell_accuse_nobody(classes):
    told = np.random.default_rng(1).integers(0, classes, 400)
    assert doubts.judge(*clusters(np.arange(400) % 8), told).chance.max() < 0.5


def test_a_class_with_two_looks_a_rare_class_and_no_class_are_left_alone():
    truth = np.repeat(np.arange(6), [100, 20, 100, 5, 2, 9])
    told = np.array([0, 0, 1, 2, 3, -1])[truth]
    assert doubts.judge(*clusters(truth), told).chance.max() < 0.5


def test_an_image_is_left_out_of_its_own_mean_and_the_covariance():
    truth = np.arange(40) % 4
    vectors, _ = clusters(truth)
    offsets = vectors - np.array([vectors[truth == label].mean(0) for label in truth])
    floor = doubts.SHRINKAGE * offsets.var(axis=0).mean() * np.eye(32)
    contenders, scores = doubts._discriminants(vectors, truth)
    for image, place in np.ndindex(contenders.shape):
        others, theirs = np.delete(vectors, image, 0), np.delete(truth, image)
        means = np.array([others[theirs == label].mean(0) for label in range(4)])
        inverse = np.linalg.inv((others - means[theirs]).T @ (others - means[theirs]) / 40 + floor)
        away = vectors[image] - means[contenders[image, place]]
        assert scores[image, place] == pytest.approx(-away @ inverse @ away / 2, rel=1e-3)


def named(truth, sets, originals=None):
    paths = [Path(f"/{image:03}") for image in range(len(truth))]
    told = Dataset.of(Path("/"), "", dict(zip(paths, sets, strict=True)))
    originals = np.arange(len(truth)) if originals is None else originals
    vectors, links = clusters(truth)
    links = mislabels.links_within(links, np.arange(len(truth)), originals)
    found = mislabels.wrong_labels(told, vectors, links, originals, [])
    return {int(one.path.name): one.likelier for one in found}


def test_a_missing_and_a_spare_label_among_several():
    truth = np.arange(240) % 4
    sets = [[{"cow", "grass"}, {"grass"}, {"car"}, {"car", "road"}][kind] for kind in truth]
    sets[0], sets[2] = {"grass"}, {"car", "cow"}
    assert named(truth, sets) == {0: "cow|grass", 2: "car"}


def test_copies_do_not_vouch_for_each_other():
    truth = np.repeat([0, 1, 2], [30, 30, 30])
    sets, originals = ["abc"[kind] for kind in truth], np.arange(90)
    sets[:12], originals[:12] = ["b"] * 12, 0
    assert named(truth, sets, originals) == dict.fromkeys(range(12), "a")


@given(st.floats(1.5, 5), st.integers(60, 255))
def test_the_blur_of_an_edge_is_its_width_at_any_contrast(width, contrast):
    edge = np.tile(np.repeat([0.0, contrast], 60), (100, 1))
    grey = cv2.GaussianBlur(edge, (0, 0), width).round().astype(np.uint8)
    assert pixels.blur(np.dstack([grey] * 3)) == pytest.approx(width, rel=0.2)


def bokeh():
    image = photo().filter(ImageFilter.GaussianBlur(8))
    mask = Image.new("L", image.size)
    mask.paste(255, (130, 50, 230, 150))
    return np.asarray(Image.composite(photo(), image, mask.filter(ImageFilter.GaussianBlur(4))))


DECOYS = {
    "bokeh": bokeh,
    "night sky": lambda: (255 * (data.hubble_deep_field() / 255) ** 2).astype(np.uint8),
    "silhouette": lambda: data.horse().astype(np.uint8) * 255,
    "lines": lambda: 255 - cv2.Canny(np.asarray(photo()), 200, 400),
    "stripes": lambda: np.tile(np.repeat(np.uint8([0, 255] * 9), 10), (99, 1)),
    "tiny": lambda: np.asarray(photo(side=32)),
    "tiny gradient": lambda: np.tile(np.arange(0, 256, 8, dtype=np.uint8), (32, 1)),
    "thin": lambda: np.asarray(photo())[:3],
    "on grey": lambda: np.pad(photo(), ((50, 50), (0, 0), (0, 0)), constant_values=128),
}


@pytest.mark.parametrize("name", DECOYS)
def test_a_decoy_is_not_spoilt(name):
    rgb = pixels.reduced(from_array(DECOYS[name]()))
    assert pixels.blur(rgb) < quality.BLUR_WIDTH
    assert pixels.highlight(rgb) > quality.DARK_LEVEL
    assert (pixels.is_blank(rgb), pixels.filler_share(rgb)) == (False, 0)


def test_a_shaken_photo_and_one_that_ends_in_grey():
    rgb = np.array(photo())
    assert pixels.blur(cv2.filter2D(rgb, -1, np.eye(11) / 11)) > quality.BLUR_WIDTH
    rgb[300:] = 128
    assert pixels.filler_share(rgb) == 0.25


def test_a_variant_is_a_leak_but_never_a_copy():
    splits = {"kept": "test", "small": "train", "marked": "val", "shot": "train", "like": "val"}
    paths = list(map(Path, [*splits, "outside"]))
    kinds = ["keep", "copy", "variant", "variant", "variant", "copy"]
    group = Group(paths, [1, 1, 0.95, 0.95, 0.75, 1], [], [], kinds, sha256s=list("abcdef"))
    found = repeats([group], {Path(name): split for name, split in splits.items()})
    assert {(one.path.name, one.problem, one.other.name, one.sureness) for one in found} == {
        ("kept", "leak", "small", 0.99),
        ("marked", "leak", "small", 0.6),
    }
