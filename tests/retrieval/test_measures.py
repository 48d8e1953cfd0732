"""Each measure against a brute force written from its formula."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist, directed_hausdorff
from support import drawing, photo

from nearpix.retrieval import compare, describe
from nearpix.retrieval.description import DESCRIPTORS
from nearpix.retrieval.descriptors import classic_classes, learned_classes, probes
from nearpix.retrieval.encoders.runtime import Tokens
from nearpix.retrieval.measures import MEASURES, nearness
from nearpix.retrieval.measures.sets.euclidean import EuclideanSets
from nearpix.retrieval.measures.sets.taxicab import ClassicSets

CIRCULAR = np.isin(probes.CLASSIC, probes.CIRCULAR)
seeds = st.integers(0, 2**32)


def taxicab(x, y, circular):
    gaps = np.abs(x[:, None] - y[None])
    return np.where(circular, np.minimum(gaps, 1 - gaps), gaps).sum(axis=2)


def brute_force(x, wx, y, wy, distance, counts, points, histogram, vector):
    d = distance(x, y)
    expected = {
        "hausdorff": 1 / (1 + max(d.min(axis=0).max(), d.min(axis=1).max())),
        "modified-hausdorff": 1 / (1 + max(d.min(axis=0) @ wy, d.min(axis=1) @ wx)),
    }
    top = bottom = imbalance = 0
    for z, w in zip([*x, *y], [*wx, *wy], strict=True):
        a, b = counts(distance(z[None], x)[0]) @ wx, counts(distance(z[None], y)[0]) @ wy
        top += w * (a + b) * min(a, b) / max(a, b)
        bottom += w * (a + b)
        imbalance += w * abs(a - b) / (a + b)
    expected["tnm"], expected["tcnm"] = top / bottom, 1 - np.sqrt(imbalance / 2)

    px, py = points(x), points(y)
    pooled = (
        np.atleast_2d(np.cov(px.T, aweights=wx, bias=True) + np.cov(py.T, aweights=wy, bias=True))
        / 2
    )
    if len(pooled) > 64:
        pooled = np.diag(pooled.diagonal() + pooled.diagonal().mean()) / 2
    inverse = np.linalg.inv(pooled + 1e-5 * np.eye(len(pooled)))
    expected["mahalanobis"] = 1 / (1 + cdist([wx @ px], [wy @ py], "mahalanobis", VI=inverse)[0, 0])
    expected["histogram"] = np.minimum(histogram(x, wx), histogram(y, wy)).sum()
    expected["cosine"] = 1 - cdist([vector(x, wx)], [vector(y, wy)], "cosine")[0, 0] / 2
    members = ("modified-hausdorff", "mahalanobis", "tnm", "histogram", "cosine")
    return expected | {"blend": np.mean([expected[name] for name in members])}


def agree(x, ys, epsilon, expected):
    for name, measure in ((name, MEASURES[name]) for name in expected[0]):
        assert nearness(measure, x, ys, epsilon) == pytest.approx(
            [e[name] for e in expected], abs=2e-4
        ), name


@given(seeds, st.sets(st.sampled_from(probes.CLASSIC), min_size=1, max_size=12), st.booleans())
def test_classic_measures(seed, chosen, exact):
    random = np.random.default_rng(seed)
    names = probes.select(",".join(chosen))
    columns, epsilon = (
        np.isin(probes.CLASSIC, names),
        (int(random.integers(70 * len(names))) + 0.5) / 255,
    )
    images = [np.zeros(random.integers(2, 90), DESCRIPTORS["classes"].record) for _ in range(4)]
    for image in images:
        image["centre"] = random.integers(0, 256, image["centre"].shape)
        image["size"] = 1 if exact else random.integers(1, 9, len(image))

    def sets(some):
        return ClassicSets(
            lambda name: DESCRIPTORS[name].read(
                (i["centre"] if exact else i).tobytes() for i in some
            ),
            names,
            exact,
        )

    def plain(image):
        return image["centre"][:, columns] / 255, image["size"] / image["size"].sum()

    def points(parts):
        turns = np.exp(2j * np.pi * parts[:, CIRCULAR[columns]]) / (2 * np.pi)
        return np.hstack([parts[:, ~CIRCULAR[columns]], turns.real, turns.imag])

    def histogram(parts, weights):
        return np.concatenate(
            [np.histogram(c, 16, (0, 1), weights=weights)[0] for c in parts.T]
        ) / len(names)

    formulas = (
        lambda a, b: taxicab(a, b, CIRCULAR[columns]),
        lambda d: d <= epsilon,
        points,
        histogram,
        lambda parts, weights: np.sqrt(histogram(parts, weights)),
    )
    expected = [brute_force(*plain(images[0]), *plain(other), *formulas) for other in images[1:]]
    agree(sets(images[:1]), sets(images[1:]), epsilon, expected)


@given(seeds, st.floats(0.3, 1.5))
def test_learned_measures(seed, epsilon):
    random = np.random.default_rng(seed)
    steps = np.rint(random.normal(size=(4, 8, 384)) * 8 + random.normal(size=(4, 1, 384)) * 8)
    weights = random.dirichlet(np.ones(8), 4).astype(np.float32)

    def histogram(parts, w):
        bins = np.concatenate([w @ np.maximum(parts, 0) ** 2, w @ np.minimum(parts, 0) ** 2])
        return bins / bins.sum()

    formulas = (
        cdist,
        lambda d: np.exp(-((d / epsilon) ** 2)),
        lambda p: p,
        histogram,
        lambda p, w: w @ p,
    )
    parts = steps / 320
    expected = [
        brute_force(parts[0], weights[0], parts[i], weights[i], *formulas) for i in (1, 2, 3)
    ]
    x, ys = EuclideanSets(steps[:1], weights[:1], 320), EuclideanSets(steps[1:], weights[1:], 320)
    agree(x, ys, epsilon, expected)


def test_learned_hausdorff_of_real_photos_is_scipys():
    a, b = photo(), photo("coffee.png")
    x, y = (describe(image).learned["centres"] / learned_classes.STEPS for image in (a, b))
    distance = max(directed_hausdorff(x, y)[0], directed_hausdorff(y, x)[0])
    assert compare(a, b)["hausdorff"] == pytest.approx(1 / (1 + distance))


def test_stored_histograms_are_intersected():
    a, b = drawing(1), drawing(2)
    h, g = (describe(image).histograms.astype(float) ** 2 for image in (a, b))
    expected = np.minimum(h / h.sum(), g / g.sum()).sum()
    assert compare(a, b, measures=["histogram"]) == {"histogram": pytest.approx(expected)}


@pytest.mark.parametrize("kind", ["learned", "classic", "edge,texture"])
def test_nearness_is_one_for_a_copy_and_the_same_both_ways(kind):
    flat = np.full((9, 9, 3), 77, np.uint8)
    for image in (photo(), flat):
        assert set(compare(image, image, probes=kind).values()) == {1.0}
    forward = compare(photo(), flat, probes=kind)
    assert forward == pytest.approx(compare(flat, photo(), probes=kind), abs=1e-5)
    assert all(0 <= value < 1 for value in forward.values())


@given(seeds, st.integers(1, 300), st.integers(1, 255))
def test_classic_classes_are_preclasses(seed, count, spread):
    random = np.random.default_rng(seed)
    patches = ((random.integers(0, spread, (count, 13)) + 240 * CIRCULAR) % 255).astype(np.uint8)
    classes = classic_classes.summarise(patches)
    distances = taxicab(classes["centre"] / 255, patches / 255, CIRCULAR)
    inside = distances <= classes["radius"][:, None] / 255 + 1e-9
    assert inside.any(axis=0).all()
    assert (inside.sum(axis=1) >= classes["size"]).all()
    assert classes["size"].sum() == count
    assert len(classes) <= classic_classes.MOST_CLASSES
    if len(classes) < classic_classes.MOST_CLASSES:
        for members in inside:
            assert taxicab(*[patches[members] / 255] * 2, CIRCULAR).max() <= probes.EPSILON + 1e-9


@given(seeds, st.integers(1, 30))
def test_learned_classes_cover_their_parts(seed, distinct):
    random = np.random.default_rng(seed)
    tokens = random.normal(size=(distinct, 384))[random.integers(0, distinct, 33)]
    attention = random.random(33) + 0.01
    parts, weights = learned_classes.weighted_parts(Tokens(tokens, attention, np.ones(33), None))
    assert weights == pytest.approx(attention[1:] ** 1.5 / (attention[1:] ** 1.5).sum())
    summary = learned_classes.summarise(parts, weights)
    distances = cdist(summary["centres"] / learned_classes.STEPS, parts)
    assert (distances <= summary["radii"][:, None] + 1e-6).any(axis=0).all()
    assert summary["weights"].sum() == pytest.approx(1)
