"""Geometry in the default ranking."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import names, photo
from threadpoolctl import threadpool_info, threadpool_limits

from nearpix.retrieval import Archive
from nearpix.retrieval.search import batches, diffusion
from nearpix.retrieval.search.context import Links
from nearpix.retrieval.search.queries import Query
from nearpix.retrieval.vectors import unit


@pytest.fixture(scope="module")
def tables(tmp_path_factory):
    """Two posters, each on three grounds. The vectors go by the ground, which is the larger."""
    folder = tmp_path_factory.mktemp("tables")
    for number, ground in enumerate(("coffee", "chelsea", "rocket")):
        for poster in ("astronaut", "motorcycle_left"):
            scene = photo(ground, 640).resize((640, 480))
            if (
                poster == "astronaut"
            ):  # Another corner of the ground, so that only its look is shared.
                scene = scene.crop((0, 0, 320, 480)).resize((640, 480))
            else:
                scene = scene.crop((320, 0, 640, 480)).resize((640, 480))
            turned = photo(poster, 330).convert("RGBA").rotate(12 * number - 10, 3, expand=True)
            scene.paste(turned, (60 + 70 * number, 40), turned)
            scene.save(folder / f"{poster}-{ground}.png", compress_level=0)
    archive = Archive(tmp_path_factory.mktemp("tables-index"))
    archive.ingest(folder)
    return archive, folder


def test_what_is_verified_comes_first_in_a_band_of_its_own(tables):
    archive, folder = tables
    found = archive.query(folder / "astronaut-coffee.png")
    assert [name.split("-")[0] for name in names(found)[:3]] == ["astronaut"] * 3
    assert found.scores[0] == 1 and found.scores[1:3].min() > 0.9 >= found.scores[3:].max()
    plain = {r.path: r for r in archive.query(folder / "astronaut-coffee.png", geometry=False)}
    assert all(result.nearness == plain[result.path].nearness for result in found)


def test_locate_gives_the_nearness_of_query_and_a_score_in_that_band(tables):
    archive, folder = tables
    queried = {r.path: r.nearness for r in archive.query(folder / "astronaut-coffee.png")}
    itself, *others = found = archive.locate(folder / "astronaut-coffee.png", top=3)
    assert [r.nearness for r in found] == [queried[r.path] for r in found]
    assert (itself.score, [0.9 < r.score < 1 for r in others]) == (1, [True, True])


def test_a_batch_leaves_blas_with_its_threads(tables):
    archive, folder = tables
    queries = [Query(folder / "astronaut-coffee.png")] * 2

    def threads():
        return {one["num_threads"] for one in threadpool_info() if one["user_api"] == "blas"}

    with threadpool_limits(2):
        usual, both = threads(), [batches.prepared(archive.galleries, queries) for _ in range(2)]
        for batch in both * 2:
            next(batch)
        assert threads() == {1}
        for batch in both:
            assert list(batch) == []
        assert threads() == usual


def test_a_bad_example_is_not_put_first_for_being_verified(tables):
    archive, folder = tables
    found = archive.query(folder / "astronaut-coffee.png", unlike=[folder / "astronaut-rocket.png"])
    assert names(found).index("astronaut-rocket.png") > 2


def test_the_order_does_not_depend_on_how_many_are_asked_for(tables):
    archive, folder = tables
    few, many = (archive.query(folder / "astronaut-rocket.png", top=top) for top in (4, 99))
    assert few[:] == many[:4]


@given(st.integers(0, 99), st.integers(2, 60))
def test_diffusion_solves_its_equation(seed, count):
    vectors = unit(np.random.default_rng(seed).normal(size=(count, 4)))
    cosines = np.where(np.eye(count, dtype=bool), -1, vectors @ vectors.T)
    links = Links.best_of(np.tile(np.arange(count), (count, 1)), cosines)
    linked = np.zeros((count, count))
    np.maximum.at(linked, (np.c_[:count], links.rows), links.cosines.clip(min=0) ** 3)
    linked = np.minimum(linked, linked.T)
    roots = np.sqrt(linked.sum(axis=1) + 1e-9)
    seeds = np.bincount([0, 1], [1.5, 0.3], count)
    wanted = np.linalg.solve(np.eye(count) - 0.95 * linked / roots / roots[:, None], seeds)
    rows, reach = diffusion.spread(links, np.array([0, 1, 0]), np.array([1, 0.3, 0.5]))
    assert np.bincount(rows, reach, count) == pytest.approx(wanted / wanted.max(), abs=0.06)
