"""The rest of the NEAR toolkit: further probes, cliques, Hamming nearness and the segmenters."""

import math
from collections import Counter

import networkx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from skimage.color import rgb2luv
from support import drawing, photo

from nearpix.retrieval import Archive, NearpixError, compare, describe
from nearpix.retrieval.description import DESCRIPTORS
from nearpix.retrieval.descriptors import grid, probes
from nearpix.retrieval.drawing.shared_classes import shared_classes
from nearpix.retrieval.measures import MEASURES, nearness, probe_sets
from nearpix.retrieval.measures.bron_kerbosch import clique_weights
from nearpix.retrieval.measures.sets.taxicab import ClassicSets
from nearpix.retrieval.segmentation import segment
from nearpix.retrieval.segmenters import SEGMENTERS, palette

seeds = st.integers(0, 2**32)
RADIAL = {
    "11": lambda r: r,
    "20": lambda r: 2 * r**2 - 1,
    "22": lambda r: r**2,
    "31": lambda r: 3 * r**3 - 2 * r,
    "33": lambda r: r**3,
    "40": lambda r: 6 * r**4 - 6 * r**2 + 1,
    "42": lambda r: 4 * r**4 - 3 * r**2,
    "44": lambda r: r**4,
}


@pytest.mark.parametrize("corner", [0, 100, 200])
def test_further_probes(corner):
    cut = grid.cut(np.asarray(photo())[corner : corner + 20, corner : corner + 20], 20)
    mean, shares = (
        cut.rgb.mean(axis=(0, 1)) / 255,
        [n / 400 for n in Counter(cut.grey.ravel().tolist()).values()],
    )
    expected = [
        *(mean / mean.sum()),
        *((rgb2luv(mean) + np.array([0, 134, 140])) / [100, 354, 262]),
    ]
    expected += [
        -sum(p * math.log2(p) for p in shares) / 8,
        (sum(p * math.exp(1 - p) for p in shares) - 1) / (math.e - 1),
    ]
    points = {complex(x - 9.5, y - 9.5) / 10: cut.grey[y, x] / 255 for y, x in np.ndindex(20, 20)}
    z, f = map(np.array, zip(*((z, f) for z, f in points.items() if abs(z) <= 1), strict=True))
    for (n, m), radial in RADIAL.items():
        moment = (int(n) + 1) * np.mean(
            (f - f.mean()) * radial(abs(z)) * np.exp(-1j * int(m) * np.angle(z))
        )
        expected.append(abs(moment) / (math.sqrt(int(n) + 1) / 2))
    assert probes.measure_patches(cut, probes.FURTHER)[0] == pytest.approx(
        255 * np.array(expected), abs=0.6
    )


def test_further_probes_rank_an_index_that_does_not_store_them(archive, photos):
    found = archive.query(photos / "0.png", probes="luv,zernike,hue", measure="tnm")
    pair = compare(photos / "0.png", found[1].path, probes="luv,zernike,hue")
    assert (found[0].path.name, found[1].nearness) == ("0.png", pytest.approx(pair["tnm"]))


@given(seeds, st.integers(1, 140), st.floats(0, 1))
def test_cliques_are_networkxs(seed, count, density):
    density = density if count < 25 else density * 0.3
    graph = networkx.gnp_random_graph(count, density, seed)
    members = clique_weights(networkx.to_numpy_array(graph) > 0, np.eye(count), 10_000)
    assert sorted(np.flatnonzero(row).tolist() for row in members) == sorted(
        map(sorted, networkx.find_cliques(graph))
    )


@given(seeds)
def test_tnm_cliques_and_hamming_follow_their_formulas(seed):
    random, epsilon = np.random.default_rng(seed), 60.5 / 255
    images = [random.integers(0, 256, (random.integers(1, 30), 13), np.uint8) for _ in range(3)]
    x, ys = (
        ClassicSets(
            lambda name, s=s: DESCRIPTORS[name].read(i.tobytes() for i in s), ("grey", "red"), True
        )
        for s in (images[:1], images[1:])
    )
    tnms, hammings = [], []
    for other in images[1:]:
        points, split = np.vstack([images[0], other])[:, :2] / 255, len(images[0])
        graph = networkx.from_numpy_array(np.abs(points[:, None] - points).sum(axis=2) <= epsilon)
        sides = [
            (sum(n < split for n in c) / split, sum(n >= split for n in c) / len(other))
            for c in networkx.find_cliques(graph)
        ]
        tnms.append(sum((a + b) * min(a, b) / max(a, b) for a, b in sides) / np.sum(sides))
        ours, theirs = (
            {tuple(point // epsilon) for point in half} for half in (points[:split], points[split:])
        )
        hammings.append(1 - len(ours ^ theirs) / len(ours | theirs))
    assert nearness(MEASURES["tnm-cliques"], x, ys, epsilon) == pytest.approx(tnms, abs=1e-5)
    assert nearness(MEASURES["hamming"], x, ys, epsilon) == pytest.approx(hammings)


@pytest.mark.parametrize(
    "options", [{"patch": 4}, {"patch": 8, "epsilon": 1.6}], ids=["parts", "cliques"]
)
def test_past_its_limit_tnm_cliques_refuses(options):
    with pytest.raises(NearpixError, match="tnm-cliques stops at"):
        compare(photo(), photo("coffee.png"), measures=["tnm-cliques"], **options)


@pytest.mark.parametrize("method", SEGMENTERS)
def test_every_method_draws_labels_and_serves_ingest(method, cli, tmp_path):
    (tmp_path / "photos").mkdir()
    photo("coffee.png", 200).save(image := tmp_path / "photos/a.png")
    Image.new("RGB", (1, 1)).save(tmp_path / "photos/dot.png")
    files = ["--out", tmp_path / "out.png", "--labels", tmp_path / "labels.png"]
    (line,) = cli("segment", image, "--method", method, *files, "--format", "json").json()
    labels = Image.open(tmp_path / "labels.png")
    assert (labels.mode, labels.size) == ("I;16", Image.open(image).size)
    assert 1 < len(np.unique(labels)) <= line["regions"] > np.max(labels)
    if method == "snake":  # It outlines one object, and an index needs whole images cut.
        assert "outlines one object" in cli("ingest", image.parent, "--method", method).err
        return
    probes = "learned" if method == "learned" else "classic"
    report = Archive().ingest(tmp_path / "photos", method=method, probes=probes, words=False)
    assert (
        report.added,
        Archive().query(np.asarray(Image.open(image)), measure="histogram")[0].nearness,
    ) == (2, 1)


def halves(left, right):
    return np.repeat(np.array([[left, right]], np.uint8), (192, 192), axis=1).repeat(256, axis=0)


@pytest.mark.parametrize("method", [name for name in SEGMENTERS if name not in ("grid", "learned")])
def test_two_colours_are_two_regions(method):
    cut = segment(
        halves((200, 0, 0), (0, 0, 200)), method, **({"levels": 0} if method == "waterfall" else {})
    )
    assert (cut.regions, cut.around(10, 10)[:, :190].all(), cut.around(10, 10)[:, 194:].any()) == (
        2,
        True,
        False,
    )


def test_at_highlights_every_patch_within_epsilon():
    cut = segment(photo("coffee.png"), "tolerance", probes="rgb", epsilon=0.3)
    colours = cut.image.patches[:, 1:4] / 255
    expected = (np.abs(colours - colours[0]).sum(axis=1) <= 0.3).reshape(cut.image.grid.shape)
    assert (cut.around(3, 3)[::16, ::16][: len(expected), : expected.shape[1]] == expected).all()


@pytest.mark.parametrize("algorithm", palette.PALETTES)
def test_palettes_beat_median_cut(algorithm):
    image = photo(side=200)
    cut, original = segment(image, "palette", palette=algorithm), np.asarray(image, float)

    def psnr(copy):
        return 20 * math.log10(255 / np.sqrt(np.mean((original - np.asarray(copy)) ** 2)))

    assert (len(cut.colours), cut.psnr) == (16, pytest.approx(psnr(cut.drawn())))
    theirs = image.quantize(16, Image.Quantize.MEDIANCUT, dither=Image.Dither.NONE)
    assert cut.psnr > psnr(theirs.convert("RGB")) + 0.5


def test_shared_classes_are_the_parts_that_match():
    a, b = describe(halves((200, 0, 0), (0, 0, 200))), describe(halves((0, 200, 0), (200, 0, 0)))
    ours, theirs = shared_classes(a, b, probe_sets.parse("rgb"), None)
    assert (set(ours[:, 192:].ravel()), set(theirs[:, :192].ravel())) == ({-1}, {-1})
    assert set(ours[:, :192].ravel()) == set(theirs[:, 192:].ravel()) != {-1}
    cat = describe(photo("chelsea.png"))
    assert (
        shared_classes(cat, describe(drawing(0)), probe_sets.parse("learned"), None)[0] == -1
    ).all()
    assert (shared_classes(cat, cat, probe_sets.parse("learned"), None)[0] >= 0).all()


def test_a_heat_map(cli, tmp_path):
    Image.fromarray(halves((0, 0, 0), (255, 0, 0))).save(tmp_path / "a.png")
    run = cli(
        "segment",
        tmp_path / "a.png",
        "--probe",
        "red",
        "--out",
        tmp_path / "heat.png",
        "--format",
        "json",
    )
    assert run.json() == [{"regions": 384, "least": 0, "greatest": 1}]
    heat = np.asarray(Image.open(tmp_path / "heat.png"), int)
    assert (heat[0, 0].argmax(), heat[0, -1].argmax()) == (2, 0)
