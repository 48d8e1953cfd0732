"""Grouping an archive by subject: the clusters, their names, and the command."""

import csv
import io
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from media import film, held
from PIL import Image
from sklearn.metrics import adjusted_rand_score, silhouette_score
from support import PHOTOS, crop, draw_files, drawing

from nearpix.retrieval import Archive
from nearpix.retrieval.search.queries import Filter
from nearpix.retrieval.themes import clustering, naming
from nearpix.retrieval.themes.grouping import _titles, themes
from nearpix.retrieval.vectors import unit


def around(centres, labels, spread, seed=0):
    noise = unit(np.random.default_rng(seed).normal(size=(len(labels), 128)))
    return unit(centres[labels] + spread * noise)


def subjects(sizes):
    random = np.random.default_rng(1)
    labels = random.permutation(np.repeat(np.arange(len(sizes)), sizes))
    return around(unit(random.normal(size=(len(sizes), 128))), labels, 0.8), labels


def grouped(archive, text=(), **filters):
    return themes(archive.galleries, Filter(**filters), text)


def contents(found):
    return [[path.read_bytes() for path in one.paths] for one in found]


def classic(folder):
    archive = Archive(folder.with_name(f"{folder.name}-index"))
    archive.ingest(folder, probes="classic")
    return archive


@given(st.integers(0, 1000), st.integers(2, 9))
def test_the_silhouette_is_scikit_learns(seed, count):
    random = np.random.default_rng(seed)
    vectors = unit(random.normal(size=(20, 5)))
    labels = np.r_[np.arange(count), random.integers(count, size=20 - count)]
    expected = silhouette_score(vectors, labels, metric="cosine")
    assert clustering.silhouette(vectors, labels) == pytest.approx(expected, abs=1e-4)


@given(st.lists(st.integers(0, 6), max_size=25), st.integers(1, 30))
def test_any_vectors_get_labels_with_no_gaps_and_equal_ones_share_theirs(choices, sample):
    pool = np.r_[np.eye(3), -np.eye(3), np.zeros((1, 3))].astype(np.float32)
    labels = clustering.clusters(pool[choices], sample)
    assert len(labels) == len(choices)
    assert set(labels) == set(range(len(set(labels))))
    if sample >= len(choices):
        assert all(len(set(labels[np.equal(choices, one)])) <= 1 for one in range(6))


@pytest.mark.parametrize("sizes", [[40, 40], [200, 50, 12, 4], [8] * 40])
def test_the_count_is_found(sizes):
    vectors, truth = subjects(sizes)
    assert adjusted_rand_score(truth, clustering.clusters(vectors)) == 1


def test_the_loose_parts_of_one_subject_stay_together():
    parts, truth = subjects([3, 3, 3])
    members = np.repeat(np.arange(len(parts)), 30)
    assert adjusted_rand_score(truth[members], clustering.clusters(around(parts, members, 1))) == 1


def test_a_burst_with_more_shots_than_links_is_no_theme_of_its_own():
    photos, truth = subjects([8, 8, 8])
    shots = np.repeat(np.arange(len(photos)), 20)
    assert adjusted_rand_score(truth[shots], clustering.clusters(around(photos, shots, 0.3))) == 1


def test_a_subject_that_the_sample_missed_gets_its_own_cluster():
    vectors, truth = subjects([300, 300, 6])
    order = np.argsort(truth == 2, kind="stable")
    assert adjusted_rand_score(truth[order], clustering.clusters(vectors[order], 100)) == 1


def test_a_name_must_fit_and_must_not_mean_another_theme():
    cosines = [[0.16, 0.02], [0.15, 0.02], [0.11, 0.09], [0.03, 0.07], [0.02, 0.1]]
    assert naming.choose(np.array(cosines)) == [0, 0, None, None, 1]


def test_no_two_titles_are_the_same():
    titles = _titles(["dog (2)", "dog", "dog", "theme 5", None])
    assert list(titles) == ["dog (2)", "dog", "dog (3)", "theme 5", "theme 5 (2)"]


def test_each_subject_is_a_theme_and_only_what_fits_names_it(learned, cli):
    words = "-t", "a cat", "-t", "a cup of coffee", "-t", "a giraffe"
    run = cli("themes", "--index", learned.folder, "--format", "json", *words)
    found = {
        frozenset(path.split("/")[-2] for path in one["paths"]): one["name"] for one in run.json()
    }
    assert len(run.json()) == len(PHOTOS)
    assert found == {frozenset([name.split(".")[0]]): None for name in PHOTOS} | {
        frozenset(["chelsea"]): "a cat",
        frozenset(["coffee"]): "a cup of coffee",
    }
    assert "No theme is named 'a giraffe'." in run.err
    assert [one["paths"] for one in run.json()] == [
        list(map(str, one.paths)) for one in grouped(learned)
    ]


def test_the_most_typical_file_is_nearest_to_the_rest(learned):
    snapshot = learned.images().snapshot
    for one in grouped(learned):
        vectors = snapshot.vectors(snapshot.rows_of(np.array(one.images)))
        sums = (vectors @ vectors.T).sum(axis=1)
        assert (np.diff(sums) < 1e-3).all()
        assert one.typicality == pytest.approx(sums / np.sqrt(sums.sum()), abs=1e-4)


@pytest.fixture(scope="module")
def plain(classes, tmp_path_factory):
    (archive := Archive(tmp_path_factory.mktemp("plain"))).ingest(classes, probes="classic")
    return archive


def extended(archive, folder):
    """A copy of the index, with this folder too."""
    (copy := Archive(shutil.copytree(archive.folder, f"{folder}-index"))).ingest(folder)
    return copy


def test_file_names_identical_files_and_filtered_files_change_nothing(classes, plain, tmp_path):
    files, expected = sorted(classes.rglob("*.jpg")), contents(grouped(plain))
    assert 1 < len(expected) < 30
    (tmp_path / "other/in").mkdir(parents=True)
    for number, file in zip(np.random.default_rng(0).permutation(30), files, strict=True):
        shutil.copy(file, tmp_path / f"other/in/{number}.jpg")
    assert contents(grouped(classic(tmp_path / "other"))) == expected

    draw_files(tmp_path / "other/out", range(10))
    shutil.copy(files[0], tmp_path / "other/out")
    assert contents(grouped(classic(tmp_path / "other"), under=tmp_path / "other/in")) == expected

    (tmp_path / "twins").mkdir()
    for number in range(20):
        shutil.copy(files[0], tmp_path / f"twins/{number}.jpg")
    found = contents(grouped(extended(plain, tmp_path / "twins")))
    assert [list(dict.fromkeys(one)) for one in found] == expected
    assert sum(map(len, found)) == 50


def test_a_video_comes_once_with_what_it_mostly_shows(plain, tmp_path):
    (tmp_path / "photos").mkdir()
    shots = [crop("chelsea.png", seed).resize((160, 120)) for seed in range(3)]
    frames = [frame for n, shot in enumerate(shots) for frame in held(n, 2) + [shot] * 20]
    video = film(tmp_path / "photos/film.mp4", frames)
    archive = extended(plain, tmp_path / "photos")
    assert len(archive.images().snapshot) > 33
    (theme,) = [one for one in grouped(archive) if video in one.paths]
    assert {path.parent.name for path in theme.paths} == {"chelsea", "photos"}
    assert len(theme.paths) == 7
    assert [one.paths for one in grouped(archive, kind="video")] == [[video]]


@pytest.mark.parametrize("count", range(4))
def test_a_tiny_index(tmp_path, cli, count):
    files = draw_files(tmp_path / "photos", range(max(count, 1)))[:count]
    Archive().ingest(tmp_path / "photos", probes="classic")
    if not files:
        Archive().forget(tmp_path / "photos")
    run = cli("themes", "--format", "json", "--sheet", tmp_path / "sheet.png")
    assert run.code == 0
    assert sorted(path for one in run.json() for path in one["paths"]) == list(map(str, files))
    assert (tmp_path / "sheet.png").exists() == bool(count)


def test_one_picture_in_several_formats_is_one_theme(tmp_path):
    (tmp_path / "photos").mkdir()
    for suffix in ("png", "bmp", "tiff"):
        drawing(0).save(tmp_path / f"photos/a.{suffix}")
    assert [len(one.paths) for one in grouped(classic(tmp_path / "photos"))] == [3]


def test_the_table_the_csv_and_the_sheet(learned, classes, cli, tmp_path):
    index, found = ("--index", learned.folder), grouped(learned)
    lines = cli("themes", *index, "--sheet", tmp_path / "sheet.png").out.splitlines()
    assert [line.split() for line in lines[1:]] == [
        ["theme", str(number), "6", str(one.paths[0])] for number, one in enumerate(found, 1)
    ]
    with Image.open(tmp_path / "sheet.png") as sheet:
        assert sheet.width > sheet.height > 5 * 100
    run = cli("themes", *index, "--format", "csv", "--under", classes / "rocket")
    paths = sorted(row["path"] for row in csv.DictReader(io.StringIO(run.out)))
    assert paths == sorted(map(str, (classes / "rocket").iterdir()))
    run = cli("themes", *index, "--date", "1900", "-t", "a cat")
    assert (run.code, run.out) == (0, "")


def test_an_index_without_words_has_themes_but_no_names(photos, cli):
    Archive().ingest(photos, words=False)
    assert sum(len(one["paths"]) for one in cli("themes", "--format", "json").json()) == 6
    run = cli("themes", "--text", "a cat")
    assert run.code != 0
    assert "has no words" in run.err


def test_bad_input_is_refused(learned, photos, cli):
    before = (photos / "0.png").read_bytes()
    for arguments, message in (
        (["--text", " "], "blank"),
        (["--sheet", photos / "0.png"], "did not draw it"),
    ):
        run = cli("themes", "--index", learned.folder, *arguments)
        assert (bool(run.code), run.out) == (True, "")
        assert message in run.err
    assert (photos / "0.png").read_bytes() == before
