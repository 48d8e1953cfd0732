import errno
import hashlib
import os

import duckdb
import numpy as np
import pytest
from support import contents, draw_files, names

from nearpix.index import database
from nearpix.index.catalogue import Catalogue
from nearpix.retrieval import Archive, NearpixError
from nearpix.retrieval.ingest import run as ingest


def test_relocate_keeps_every_description(archive, photos, tmp_path):
    with pytest.raises(NearpixError, match="not a folder"):
        archive.relocate(photos, tmp_path / "new")
    with pytest.raises(NearpixError, match="none of the files"):
        archive.relocate(photos, tmp_path)
    photos.rename(tmp_path / "new")
    assert archive.relocate(photos, tmp_path / "new") == 6
    assert archive.info().folders == [tmp_path / "new"]
    assert all(result.path.exists() for result in archive.query(tmp_path / "new/0.png"))
    assert archive.ingest().unchanged == 6


def test_forget_leaves_no_trace_and_spares_a_like_name(archive, photos, tmp_path):
    (private,) = draw_files(tmp_path / "photos-private", [40])
    archive.ingest(private.parent)
    thumbnail = archive.thumbnail(private)

    def traces():
        data = b"".join(path.read_bytes() for path in archive.folder.rglob("*") if path.is_file())
        return [b"photos-private" in data, thumbnail[-300:] in data]

    assert traces() == [True, True]
    assert archive.forget(private.parent) == 1
    assert traces() == [False, False]
    assert private.exists()
    archive.ingest(private.parent)
    assert archive.forget(photos) == 6
    assert names(archive.query(private)) == ["40.png"]


def test_an_index_can_be_emptied_and_filled_again(archive, photos):
    before = contents(archive)
    archive.forget(photos)
    assert (len(archive.query(photos / "0.png")), archive.check().problems) == (0, [])
    with pytest.raises(NearpixError, match="nothing under"):
        archive.forget(photos)
    archive.ingest(photos)
    assert contents(archive) == before


def test_check_rebuilds_a_cache_with_one_wrong_byte(archive, photos):
    before = archive.query(photos / "0.png")[:]
    assert archive.check().repaired == []
    with open(archive.search().snapshot.path("contexts"), "r+b") as file:
        file.write(b"\x7b\x7b")
    assert archive.check().repaired == ["the classic search cache"]
    assert archive.query(photos / "0.png")[:] == before


def test_check_reports_a_damaged_catalogue(archive, cli):
    with database.visit(archive.catalogue.path, write=True) as db:
        db.execute("DELETE FROM images WHERE id = 1; UPDATE images SET regions = NULL WHERE id = 2")
    assert archive.check().problems == ["1 images lack a description", "1 files have no image"]
    archive.catalogue.path.write_bytes(b"garbage" * 5000)
    run = cli("check")
    assert (run.code, len(run.err.splitlines())) == (1, 1)


def test_export(archive, photos, tmp_path):
    (photos / "0.png").rename(photos / os.fsdecode(b"\xff.png"))
    archive.ingest()
    found = archive.vectors()
    assert archive.export(tmp_path / "it's.parquet") == archive.export(tmp_path / "out.npz") == 6
    arrays = np.load(tmp_path / "out.npz")
    assert arrays["path"].tolist() == list(map(str, found.paths))
    assert (arrays["vector"] == found.vectors).all()
    query = "SELECT path_bytes, sha256, size, width, vector FROM read_parquet(?)"
    rows = duckdb.connect().execute(query, [str(tmp_path / "it's.parquet")]).fetchall()
    for row, path, vector in zip(rows, found.paths, found.vectors, strict=True):
        data = path.read_bytes()
        assert row == (
            bytes(path),
            hashlib.sha256(data).hexdigest(),
            len(data),
            160,
            vector.tolist(),
        )


@pytest.mark.parametrize("room", [True, False])
def test_an_ingest_sheds_the_space_that_its_commits_left(tmp_path, monkeypatch, room):
    def full(catalogue):
        raise OSError(errno.ENOSPC, "full")

    draw_files(tmp_path / "many", range(240))
    monkeypatch.setattr(ingest, "BATCH_FILES", 60)
    if not room:
        monkeypatch.setattr(Catalogue, "rewrite", full)
    archive = Archive()
    assert archive.ingest(tmp_path / "many", probes="classic").added == 240
    assert (archive.catalogue.free_bytes() < 2 << 20) == room
    assert len(archive.query(tmp_path / "many/0.png", top=500)) == 240
