import io
import shutil
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from support import crop, draw_files, drawing, names, write_classes

from nearpix.index import neighbours
from nearpix.index.records import Listing
from nearpix.retrieval import Archive, NearpixError, UsageError, compare, describe
from nearpix.retrieval.matching.views import View
from nearpix.retrieval.measures import MEASURES
from nearpix.retrieval.measures.spaces import Space
from nearpix.retrieval.search import context, fitting
from nearpix.retrieval.search.context import Links
from nearpix.retrieval.search.snapshots import Origin, VectorSnapshot
from nearpix.retrieval.vectors import unit

CAT = describe(crop("chelsea.png", 99))


@pytest.mark.parametrize(
    ("measure", "probes"),
    [
        (m, p)
        for m in (None, *MEASURES)
        for p in ("learned", "classic", "colour,texture")
        if (m, p) != ("hamming", "learned")
    ],
)
def test_every_measure_finds_the_cat(learned, measure, probes):
    found = learned.query(CAT, top=3, measure=measure, probes=probes)
    assert [result.path.parent.name for result in found] == ["chelsea"] * 3
    assert list(found.scores) == sorted(found.scores, reverse=True)


@pytest.mark.parametrize("probes", ["learned", "classic", "edge"])
def test_exact_nearness_is_what_compare_gives(learned, classes, probes):
    query, other = classes / "coffee/coffee0.jpg", classes / "rocket/rocket1.jpg"
    for measure, value in compare(query, other, probes=probes).items():
        found = learned.query(query, top=99, measure=measure, probes=probes, exact=True)
        assert {r.path: r.nearness for r in found}[other] == pytest.approx(value, abs=1e-6)


def test_an_indexed_image_finds_itself_first_and_a_resized_copy_finds_it(learned, classes):
    for path in sorted(classes.glob("*/*0.jpg")):
        (first,) = learned.query(path, top=1)
        assert (first.path, first.nearness) == (path, 1)
        image, copy = Image.open(path), io.BytesIO()
        image.resize((image.width * 2, image.height * 2)).save(copy, "JPEG", quality=90)
        assert learned.query(Image.open(copy), top=1)[0].path == path


def test_copies_follow_the_query_and_no_self_drops_only_the_query(archive, photos):
    for name in ("a.png", "z.png"):
        shutil.copy(photos / "2.png", photos / name)
    archive.ingest()
    assert names(archive.query(photos / "z.png", top=3)) == ["z.png", "2.png", "a.png"]
    assert names(archive.query(photos / "z.png", top=2, include_self=False)) == ["2.png", "a.png"]


@pytest.mark.parametrize("use_graph", [False, True])
def test_top_is_filled_whenever_enough_images_pass(learned, classes, use_graph):
    few = {"candidates": 2, "use_graph": use_graph}
    under = learned.query(CAT, top=4, under=classes / "rocket", **few)
    assert [result.path.parent.name for result in under] == ["rocket"] * 4
    edges = learned.query(CAT, top=99, measure="mahalanobis", probes="classic")
    for passing in (1, 9, 20):
        bar = edges.nearness[passing - 1]
        found = learned.query(
            CAT, top=passing, measure="mahalanobis", probes="classic", threshold=bar, **few
        )
        assert names(found) == names(edges)[:passing]
    assert len(learned.query(CAT, threshold=0.99, **few)) == 0


def test_a_box_searches_for_one_part(learned):
    both = Image.new("RGB", (600, 200))
    for left, name in ((0, "coffee.png"), (300, "rocket.jpg")):
        both.paste(crop(name, 99).resize((300, 200)), (left, 0))
    for left, name in ((0, "coffee"), (300, "rocket")):
        assert {
            r.path.parent.name for r in learned.query(both, box=(left, 0, 300, 999), top=6)
        } == {name}


def test_examples_steer_the_order_but_not_the_nearness(learned, classes):
    plain = learned.query(CAT, top=99)
    runner_up = plain[6].path.parent
    liked = learned.query(CAT, top=12, also=[plain[-1].path], candidates=3)
    assert {r.path.parent for r in liked} == {classes / "chelsea", plain[-1].path.parent}
    disliked = learned.query(CAT, top=99, unlike=[plain[6].path])
    assert {r.path.parent for r in disliked[-6:]} == {runner_up}
    assert {r.path: r.nearness for r in disliked} == {r.path: r.nearness for r in plain}


def test_the_graph_gives_the_exact_top(learned):
    assert (
        learned.query(CAT, top=5, candidates=10, use_graph=True)[:]
        == learned.query(CAT, top=5, exact=True)[:]
    )


def test_nearness_stays_as_the_archive_grows_from_one_image(tmp_path):
    archive, seen = Archive(), set()
    for count in (1, 2, 10):
        draw_files(tmp_path / "photos", range(count))
        archive.ingest(tmp_path / "photos")
        found = archive.query(drawing(0).rotate(2), top=99)
        assert (len(found), names(found)[0]) == (count, "0.png")
        assert np.isfinite(found.scores).all()
        seen.add(found[0].nearness)
    assert len(seen) == 1


def test_ties_do_not_follow_file_names(tmp_path):
    orders = []
    for run, seeds in enumerate(([0, 1, 2, 3, 4], [4, 3, 2, 1, 0])):
        (folder := tmp_path / f"photos{run}").mkdir()
        for name, seed in enumerate(seeds):
            drawing(seed).save(folder / f"{name}.png")
        archive = Archive(tmp_path / f"index{run}")
        archive.ingest(folder, probes="classic")
        found = archive.query(CAT, measure="tnm", epsilon=0)
        assert not found.nearness.any()
        orders.append([seeds[int(result.path.stem)] for result in found])
    assert orders[0] == orders[1]


@pytest.mark.parametrize(
    "options",
    [
        {"top": 0},
        {"threshold": 2},
        {"threshold": np.nan},
        {"epsilon": -1},
        {"measure": "x"},
        {"probes": "x"},
        {"probes": "edge", "context": True},
    ],
    ids=str,
)
def test_wrong_options(learned, options):
    with pytest.raises(UsageError):
        learned.query(CAT, **options)


def test_a_classic_index_has_no_learned_probes(archive):
    with pytest.raises(NearpixError, match="has no learned probes"):
        archive.query(CAT, probes="learned")


def test_the_default_query_leaves_the_slow_imports_alone(learned, tmp_path):
    drawing(0).save(tmp_path / "new.png")
    code = (
        "import sys; from nearpix.cli.main import run; assert run(sys.argv[1:]) == 0;"
        "slow = 'numba sklearn scipy duckdb huggingface_hub onnx matplotlib'.split();"
        "sys.exit(str([name for name in slow if name in sys.modules]))"
    )
    command = [sys.executable, "-c", code, "query", tmp_path / "new.png", "--index", learned.folder]
    assert subprocess.run(command, capture_output=True, text=True).stderr.strip() == "[]"


def clusters(seed, count):
    random = np.random.default_rng(seed)
    return unit(
        random.normal(size=(6, 40))[random.integers(0, 6, count)] + random.normal(size=(count, 40))
    )


def fitted(folder, vectors, ids, base=None):
    listing = Listing(ids, ids.astype(np.uint64), ids, [b"%9d" % i for i in ids], ids)
    space = Space("given", ("given",), lambda read: read("given").stacked().view(np.float32))
    arrays = base and base.arrays
    return VectorSnapshot(
        fitting.update(
            folder, arrays, listing, Origin(), space, lambda _, i: list(map(bytes, vectors[i]))
        )
    )


def solved_contexts(vectors):
    """The module's equation, with every link found by sorting, as one dense linear system."""
    cosines = vectors @ vectors.T
    np.fill_diagonal(cosines, -9)
    linked = cosines.argsort(axis=1)[:, ::-1].argsort(axis=1) < context.NEIGHBOURS
    weights = linked * cosines.clip(0) ** 3 * np.where(
        linked.T, 1, context.USUAL_LINKING.one_way
    ) + np.eye(len(vectors))
    walk = weights / weights.sum(axis=1, keepdims=True)
    return np.linalg.solve(
        np.eye(len(vectors)) - context.ALPHA * walk, (1 - context.ALPHA) * vectors
    )


@given(st.integers(0, 2**32), st.integers(1, 80))
def test_context_solves_its_equation(tmp_path_factory, seed, count):
    rows = np.arange(count)
    snapshot = fitted(tmp_path_factory.mktemp("fit"), clusters(seed, count), rows)
    vectors, contexts, archive = snapshot.vectors(), snapshot.contexts(rows), snapshot.links
    assert (unit(contexts) * unit(solved_contexts(vectors))).sum(axis=1).min() > 0.998
    first = Links(archive.rows[:1], archive.cosines[:1])
    again = context.of_newcomer(vectors[0], first, archive, contexts[first.rows[0]])
    assert unit(again) @ unit(contexts[0]) > 0.999


@pytest.mark.parametrize("scan_rows", [0, 10_000], ids=["graph", "scan"])
def test_coming_and_going_in_steps_reaches_the_same_context(tmp_path, monkeypatch, scan_rows):
    monkeypatch.setattr(neighbours, "SCAN_ROWS", scan_rows)
    monkeypatch.setattr(fitting, "ALWAYS_REFIT_ROWS", 0)
    monkeypatch.setattr(fitting, "REFIT_SHARE", 9)
    vectors, snapshot = clusters(0, 400), None
    for ids in (
        np.r_[:320],
        np.r_[:321],
        np.r_[30:321],
        np.r_[10:20, 50:360],
        np.r_[:100, 110:400],
    ):
        snapshot = fitted(tmp_path, vectors, ids, snapshot)
        assert (snapshot.origin.fitted, sorted(snapshot.ids)) == (320, list(ids))
        projected = snapshot.projection.apply(vectors[snapshot.ids])
        np.testing.assert_allclose(snapshot.vectors(), projected, atol=1e-5)
        contexts = unit(snapshot.contexts(np.arange(len(ids))))
        assert (contexts * unit(solved_contexts(projected))).sum(axis=1).min() > 0.995
        graph = neighbours.Graph(snapshot.vectors(), snapshot.ids, snapshot.arrays)
        assert graph.nearest(projected, 1)[:, 0].tolist() == list(range(len(ids)))


def test_the_default_score_is_its_formula(learned, classes):
    """As docs/measures.md gives it, from nothing but the images' own descriptions."""
    paths = learned.paths()
    described = [describe(path) for path in paths]
    summaries = [image.learned for image in described]
    centres, weights = (
        np.array([s[key] for s in summaries], float) for key in ("centres", "weights")
    )
    own = unit(np.einsum("ik,ikd->id", weights, centres)).astype(float)
    blocks = [v - v.sum(axis=0) / (30 + 4) for v in (own, np.array([d.words for d in described]))]
    offsets = np.hstack([block / np.linalg.norm(block) for block in blocks])
    _, singular, axes = np.linalg.svd(offsets, full_matrices=False)
    floor = 0.1 * (singular**2).sum() / 128
    contexts = unit(solved_contexts(unit(offsets @ axes.T * (singular**2 + floor) ** -0.125)))
    for query in (0, 13, 29):
        gaps = np.linalg.norm(centres[query][None, :, None] - centres[:, None], axis=3) / 320
        directed = gaps.min(axis=2) @ weights[query], (gaps.min(axis=1) * weights).sum(axis=1)
        nearness = 1 / (1 + np.maximum(*directed))
        scores = 0.1 * nearness + 0.9 * contexts @ contexts[query]
        for result in learned.query(paths[query], top=99, geometry=False):
            place = paths.index(result.path)
            assert result.nearness == pytest.approx(nearness[place], abs=1e-5)
            assert result.score == pytest.approx(scores[place], abs=0.01)


@pytest.mark.parametrize("way", ["deleted", "excluded", "forgotten"])
def test_photos_that_are_gone_steer_nothing(tmp_path, way):
    photos = write_classes(tmp_path / "photos", 4)
    (photos / "half").mkdir()
    for path in sorted(photos.glob("*/*.jpg"))[::2]:
        path.rename(photos / "half" / path.name)
    archive, fresh = Archive(), Archive(tmp_path / "fresh")
    archive.ingest(photos, probes="classic")
    archive.locate(CAT)
    if way == "deleted":
        shutil.rmtree(photos / "half")
    elif way == "forgotten":
        archive.forget(photos / "half")
    archive.ingest(exclude=["half"] if way == "excluded" else [])
    fresh.ingest(photos, probes="classic", exclude=["half"])
    for query in (CAT, *fresh.paths()):
        ours, theirs = archive.query(query), fresh.query(query)
        assert names(ours) == names(theirs)
        assert ours.scores == pytest.approx(theirs.scores, abs=1e-3)
    keypoints = View.of(CAT.picture).keypoints
    ours, theirs = (one.galleries.inverted_file().vote(keypoints)[1] for one in (archive, fresh))
    assert len(ours) and ours == pytest.approx(theirs)


def test_an_archive_sees_what_another_adds(archive, photos, monkeypatch):
    monkeypatch.setattr(fitting, "ALWAYS_REFIT_ROWS", 0)
    monkeypatch.setattr(fitting, "REFIT_SHARE", 1)
    assert len(archive.query(CAT)) == 6
    (new,) = draw_files(photos, [50])
    Archive().ingest()
    assert archive.query(drawing(50).rotate(1))[0].path == new
    assert archive.images().snapshot.origin.fitted == 6
