import errno
import hashlib
import os
import shutil

import duckdb
import numpy as np
import pytest
from support import contents, draw_files, drawing, names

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


def test_an_index_can_be_emptied_and_filled_again(archive, photos):
    before = contents(archive)
    archive.forget(photos)
    assert (len(archive.query(photos / "0.png")), archive.check().problems) == (0, [])
    with pytest.raises(NearpixError, match="nothing under"):
        archive.forget(photos)
    archive.ingest(photos)
    assert contents(archive) == before


def test_check_reports_a_damaged_catalogue(archive, cli):
    with database.visit(archive.catalogue.path, write=True) as db:
        db.execute("DELETE FROM items WHERE id = 1")
        db.execute("DELETE FROM descriptions_regions WHERE item = 2")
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
    def full(*_):
        raise OSError(errno.ENOSPC, "full")

    draw_files(tmp_path / "many", range(240))
    monkeypatch.setattr(ingest, "BATCH_FILES", 60)
    if not room:
        monkeypatch.setattr(Catalogue, "rewrite", full)
    archive = Archive()
    assert archive.ingest(tmp_path / "many", probes="classic").added == 240
    assert (archive.catalogue.free_bytes() < 2 << 20) == room
    assert len(archive.query(tmp_path / "many/0.png", top=500)) == 240


def test_relocate_onto_other_photos_matches_none_of_them(archive, photos, tmp_path):
    """The two folders use the same names, as two cameras do. Only 1.png is the same photo."""
    other = tmp_path / "other"
    other.mkdir()
    for folder, seed in ((photos, 30), (other, 31)):  # Equal in size and time, but not in content.
        drawing(seed).save(folder / "twin.bmp")
        os.utime(folder / "twin.bmp", (5, 5))
    drawing(20).save(other / "0.png")
    shutil.copy(photos / "1.png", other)
    archive.ingest(photos, other)
    drawing(22).save(other / "2.png")  # The index has not seen this one.
    archive.relocate(photos, other)
    for name, equal in (("0.png", []), ("twin.bmp", []), ("2.png", []), ("1.png", ["1.png"])):
        assert names(archive.query(photos / name, threshold=1)) == equal
    archive.ingest()
    fresh = Archive(tmp_path / "fresh")
    fresh.ingest(other, probes="classic")
    assert contents(archive) == contents(fresh)


@pytest.mark.parametrize("name", ["out.npz", "OUT.NPZ", "o[u]t.parquet"])
def test_export_replaces_only_an_export(archive, tmp_path, name):
    out = tmp_path / name
    assert archive.export(out) == archive.export(out) == 6
    if out.suffix == ".parquet":
        duckdb.connect().sql("SELECT 1 AS path, 2 AS vector").write_parquet(str(out))
    else:
        with open(out, "wb") as file:
            np.savez(file, path=["mine"], vector=[[1]])
    for theirs in (out.read_bytes(), b"not an archive at all"):
        out.write_bytes(theirs)
        with pytest.raises(NearpixError, match="is no export"):
            archive.export(out)
        assert out.read_bytes() == theirs


@pytest.mark.skipif(os.name != "posix", reason="reads POSIX modes")
@pytest.mark.parametrize("shared", [False, True], ids=["empty", "in use"])
def test_an_index_in_an_existing_folder_is_private(photos, tmp_path, shared):
    (folder := tmp_path / "existing").mkdir()
    folder.chmod(0o755)
    if shared:
        (folder / "notes.txt").touch()
    archive = Archive(folder)
    archive.ingest(photos, probes="classic")
    archive.compact()
    with database.visit(archive.catalogue.path, write=True) as db:
        db.execute("DELETE FROM labels; INSERT INTO labels VALUES (1, 'private', 1)")
        holding = [path for path in folder.iterdir() if path.is_dir() or path.stat().st_size]
        assert len(holding) == 3  # The catalogue, its log and the search cache.
        assert [path for path in holding if path.stat().st_mode & 0o077] == []
    assert folder.stat().st_mode & 0o777 == (0o755 if shared else 0o700)


def test_a_question_mark_in_the_index_path_is_named(photos, tmp_path):
    with pytest.raises(NearpixError, match=r"path with a '\?'"):
        Archive(tmp_path / "what?").ingest(photos, probes="classic")
    assert [path.name for path in tmp_path.iterdir()] == ["photos"]
