"""`forget` leaves nothing of a folder behind, however it ends."""

import os

import pytest
from support import draw_files, full_disk, installed, killed_at, names

from nearpix.retrieval import Archive, folders


@pytest.fixture
def private(archive, photos, tmp_path, monkeypatch, cli):
    """A folder within the root, and a way to list what holds a trace of it."""
    monkeypatch.setenv("NEARPIX_CACHE", str(tmp_path / "cache"))
    (photo,) = draw_files(photos / "sub-private", [40])
    archive.ingest()
    archive.locate(photo)
    archive.query(photo, probes="zernike")
    assert cli("query", photo, "--in", photos, "--probes", "classic").code == 0
    images = archive.images()
    row = images.row_of(archive.query(photo)[0].image)
    key = images.snapshot.keys[row]
    signs = [b"sub-private", archive.thumbnail(photo)[-300:], key.tobytes(), b"%016x" % key]

    def traces():
        kept = [
            p for top in (archive.folder, folders.cache()) for p in top.rglob("*") if p.is_file()
        ]
        return [p for p in kept if any(s in p.read_bytes() + p.name.encode() for s in signs)]

    holders = {path.suffix for path in traces()}
    assert holders >= {".duckdb", ".bin", ".npy"}
    return photo.parent, traces


def test_no_trace_is_left_and_a_like_name_is_spared(archive, photos, private):
    folder, traces = private
    assert archive.forget(photos / "sub") == 2
    assert traces()
    assert archive.forget(folder) == 1
    assert (traces(), (folder / "40.png").exists()) == ([], True)
    assert sorted(names(archive.query(folder / "40.png"))) == [f"{n}.png" for n in range(4)]


def test_it_stays_out_until_it_is_named_and_its_id_is_never_used_again(archive, photos, private):
    folder, traces = private
    (result,) = archive.query(folder / "40.png", top=1)
    archive.forget(folder)
    (new,) = draw_files(photos, [41])
    for named in ((), (photos,)):
        assert "forgotten" in archive.ingest(*named).skipped[folder]
    assert (traces(), archive.query(new)[0].image) == ([], result.image + 1)
    moved = photos.rename(photos.with_name("moved"))
    archive.relocate(photos, moved)
    assert (archive.ingest().added, traces()) == (0, [])
    assert archive.ingest(moved / folder.name).added == 1
    assert archive.ingest().skipped == {}


def test_a_folder_that_only_a_cached_index_holds(archive, tmp_path, cli):
    (card,) = draw_files(tmp_path / "card", [42])
    cli("query", card, "--in", card.parent, "--probes", "classic")
    before = len(list(folders.cached_indexes().iterdir()))
    assert cli("forget", card.parent).code == 0
    assert len(list(folders.cached_indexes().iterdir())) == before - 1


@pytest.mark.skipif(os.name != "posix", reason="sends SIGKILL")
@pytest.mark.parametrize(
    "step",
    [
        "nearpix.retrieval.search.probe_cache.erase",
        "nearpix.index.catalogue.Catalogue.rewrite",
        "nearpix.index.schema.write_scope",
        "nearpix.index.files.flush",
        "nearpix.retrieval.search.caches.Caches.publish",
    ],
)
def test_after_a_kill_the_same_command_finishes(archive, private, cli, step):
    folder, traces = private
    killed_at(step, "forget", folder)
    assert archive.check().problems == []
    assert (cli("forget", folder).code, traces(), len(archive.paths())) == (0, [], 6)


@pytest.mark.skipif(os.name != "posix", reason="limits the size of files")
def test_on_a_full_disk_it_says_so_and_works_when_there_is_room(archive, private):
    folder, traces = private
    run = installed("forget", folder, preexec_fn=full_disk(100_000), text=True)
    assert (run.returncode, "free space" in run.stderr) == (1, True), run.stderr
    assert len(Archive().paths()) == 7
    assert (archive.forget(folder), traces()) == (1, [])
