"""Damaged caches, and indexes that this nearpix must not read."""

import json
import shutil
from pathlib import Path

import pytest
from support import crop, draw_files, sql, write_classes

from nearpix.retrieval import Archive, NearpixError, describe
from nearpix.retrieval.encoders import runtime
from nearpix.retrieval.encoders.models import DINOV2

CAT = describe(crop("chelsea.png", 99))


def answers(archive):
    return (
        archive.query(CAT, top=2, candidates=4, use_graph=True)[:],
        archive.query(CAT, top=99)[:],
        archive.locate(CAT),
        archive.outliers()[:],
    )


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    archive = Archive(tmp_path_factory.mktemp("sound"))
    archive.ingest(write_classes(tmp_path_factory.mktemp("pairs"), 2), probes="classic")
    return archive.folder, answers(archive)


def damage(path, how):
    data = path.read_bytes()
    middle = slice(len(data) // 2, len(data) // 2 + 4096)
    if how == "missing":
        path.unlink()
    elif how == "short":
        path.write_bytes(data[: middle.start])
    else:
        flipped = bytes(byte ^ 1 for byte in data[middle])
        path.write_bytes(data[: middle.start] + flipped + data[middle.stop :])


def test_any_damaged_file_of_a_snapshot_is_rebuilt_by_the_search_that_reads_it(sound, tmp_path):
    folder, expected = sound
    cached = [path for path in sorted(folder.glob("search-cache/*/*")) if path.stat().st_size]
    assert len(cached) > 20
    for number, path in enumerate(cached):
        copy = shutil.copytree(folder, tmp_path / str(number))
        damage(copy / path.relative_to(folder), "flipped")
        assert answers(Archive(copy)) == expected, path.name


@pytest.mark.parametrize("how", ["missing", "short", "flipped"])
@pytest.mark.parametrize("name", ["graph-data_level0-*", "contexts-*", "manifest.json"])
@pytest.mark.parametrize("mender", ["check", "ingest"])
def test_check_and_ingest_rebuild_a_damaged_snapshot(sound, tmp_path, how, name, mender):
    archive = Archive(shutil.copytree(sound[0], tmp_path / "copy"))
    assert archive.check().repaired == []
    (path,) = archive.folder.glob(f"search-cache/classic/{name}")
    damage(path, how)
    if mender == "check":
        assert archive.check().repaired == ["the classic search cache"]
    else:
        archive.ingest()
    assert archive.galleries.caches.published("classic").is_intact()


def test_a_cache_of_another_state_or_index_is_not_believed(archive, photos, tmp_path):
    draw_files(tmp_path / "others", range(50, 56))
    (other := Archive(tmp_path / "other")).ingest(tmp_path / "others", probes="classic")
    shutil.copytree(archive.folder, tmp_path / "earlier")
    draw_files(photos, [9])
    archive.ingest()
    expected = archive.query(CAT)[:]
    for source in (tmp_path / "earlier", other.folder):
        shutil.rmtree(archive.folder / "search-cache")
        shutil.copytree(source / "search-cache", archive.folder / "search-cache")
        assert Archive().query(CAT)[:] == expected


def test_check_rebuilds_a_damaged_model(learned, tmp_path, monkeypatch):
    built = runtime.prepare(DINOV2, "normal")
    (tmp_path / "models").mkdir()
    monkeypatch.setenv("NEARPIX_CACHE", str(tmp_path))
    copy = Path(shutil.copy(built, tmp_path / "models"))
    assert learned.check().repaired == []
    damage(copy, "flipped")
    assert "the built model facebook/dinov2-small" in learned.check().repaired
    assert learned.check().repaired == []


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("UPDATE meta SET value = '99' WHERE key = 'format'", "upgrade nearpix"),
        ("UPDATE meta SET value = '0' WHERE key = 'format'", "has format 0"),
        ("UPDATE meta SET value = 'two' WHERE key = 'format'", "has format two"),
        ("DELETE FROM meta WHERE key = 'format'", "has format none"),
        ("UPDATE meta SET value = '{' WHERE key = 'settings'", "is damaged"),
        ("UPDATE descriptors SET version = 99 WHERE name = 'keypoints'", "upgrade nearpix"),
    ],
)
def test_an_index_that_would_be_misread_is_refused(sound, classes, cli, change, message):
    shutil.copytree(sound[0], (archive := Archive()).folder)
    sql(archive, change, write=True)
    for command in (["ingest"], ["query", classes / "coffee/coffee0.jpg"], ["info"], ["check"]):
        run = cli(*command)
        assert (run.code, message in run.err) == (1, True), (command, run.err)


def test_an_index_of_another_model_is_refused(learned, classes, tmp_path, cli):
    archive = Archive(shutil.copytree(learned.folder, tmp_path / "copy"))
    settings = json.dumps(archive.catalogue.header().settings | {"model_sha256": "0" * 64})
    sql(archive, f"UPDATE meta SET value = '{settings}' WHERE key = 'settings'", write=True)
    for use in (archive.ingest, lambda: archive.query(CAT)):
        with pytest.raises(NearpixError, match="made with another model"):
            use()
    run = cli("query", classes / "coffee/coffee0.jpg", "--index", archive.folder)
    assert (run.code, "made with another model" in run.err) == (1, True)
