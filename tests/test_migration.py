"""From format 1 to format 2: whole, atomic, and not needed for a search."""

import os

import pytest
from released_files import DESCRIPTORS, INDEXES, unpack
from support import full_disk, installed, killed_at, make_read_only, sql

from nearpix.index.records import Change
from nearpix.retrieval import Archive
from nearpix.retrieval.description import stored_by
from nearpix.retrieval.sources.items import READER_VERSION


def record(archive):
    """All that a catalogue of either format holds, by that format's own SQL."""
    ((stored,),) = sql(archive, "SELECT value FROM meta WHERE key = 'format'")
    tables = {name for (name,) in sql(archive, "SHOW TABLES")}
    blobs = [
        name
        if stored == "1"
        else f"(SELECT data FROM descriptions_{name} WHERE item = id)"
        if f"descriptions_{name}" in tables
        else "NULL"
        for name in DESCRIPTORS
    ]
    queries = (
        "SELECT path, size, mtime_ns, image, missing, reason FROM files",
        f"SELECT id, sha256, width, height, {', '.join(blobs)} FROM images",
        "FROM labels",
        "FROM roots",
        "FROM meta WHERE key = 'excludes'",
    )
    return int(stored), [sql(archive, f"{query} ORDER BY ALL") for query in queries]


@pytest.fixture
def old(tmp_path):
    return Archive(unpack("learned", tmp_path / "released"))


def answers(archive):
    path = archive.paths()[0]
    return (
        archive.query(path, exact=True)[:],
        archive.query(path, measure="tnm", probes="classic")[:],
        archive.query(path, label="coffee")[:],
        archive.duplicates(),
    )


@pytest.mark.parametrize("name", INDEXES)
def test_it_runs_by_itself_and_keeps_every_byte(name, tmp_path):
    archive = Archive(unpack(name, tmp_path / "released"))
    archive.folder.chmod(0o755)
    stored, before = record(archive)
    assert stored == 1 and all(before)
    archive.query(archive.paths()[0])
    assert record(archive) == (2, before)
    assert archive.catalogue.header().next_id == before[1][-1][0] + 1
    assert os.name != "posix" or archive.folder.stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("name", INDEXES)
def test_its_descriptions_are_recorded_as_what_made_them(name, tmp_path):
    archive = Archive(unpack(name, tmp_path / "released"))
    unchanged = [
        one.under(archive.settings) for one in stored_by(archive.settings) if one.version == 1
    ]
    assert len(unchanged) >= 4
    assert archive.catalogue.lacks(unchanged, 1) == {}
    assert archive.catalogue.lacks(unchanged, READER_VERSION + 1)


@pytest.mark.skipif(os.name != "posix", reason="sends SIGKILL")
@pytest.mark.parametrize(
    ("step", "format_after"),
    [
        ("nearpix.index.catalogue.Catalogue.rewrite", 1),
        ("nearpix.index.schema.create", 1),
        ("nearpix.index.database.register", 1),
        ("nearpix.index.schema.write_meta", 1),
        ("nearpix.index.schema.write_scope", 1),
        ("nearpix.index.files.flush", 1),
        ("nearpix.index.files._replace", 1),
        ("nearpix.retrieval.search.caches.Caches.publish", 2),
        ("nearpix.index.snapshot.Draft.publish", 2),
    ],
)
def test_a_kill_at_any_step_loses_nothing(old, step, format_after):
    _, before = record(old)
    killed_at(step, "outliers", "--index", old.folder)
    assert record(old) == (format_after, before)
    assert (len(old.outliers()), old.check().problems) == (10, [])
    assert record(old) == (2, before)
    assert list(old.folder.glob("**/.draft*")) == []


def test_the_last_commit_of_a_killed_ingest_comes_along(old):
    import duckdb

    with duckdb.connect(old.catalogue.path) as db:
        db.execute(
            "PRAGMA disable_checkpoint_on_shutdown; INSERT INTO labels VALUES (1, 'late', 1)"
        )
    assert os.path.getsize(f"{old.catalogue.path}.wal")
    assert (old.info().format, old.catalogue.labelled("late")) == (2, [1])
    old.catalogue.commit(Change(labels={"late": []}))
    assert old.catalogue.labelled("late") == []


def test_a_read_only_index_is_searched_as_it_is(old, tmp_path, monkeypatch):
    expected = answers(Archive(unpack("learned", tmp_path / "writable")))
    make_read_only(monkeypatch)
    files = {path: path.read_bytes() for path in old.folder.rglob("*") if path.is_file()}
    assert (answers(old), old.info().format, old.check().problems) == (expected, 1, [])
    assert {path: path.read_bytes() for path in old.folder.rglob("*") if path.is_file()} == files


@pytest.mark.skipif(os.name != "posix", reason="limits the size of files")
def test_with_no_room_for_a_copy_it_is_searched_as_it_is(old):
    _, before = record(old)
    run = installed(
        *("outliers", "--index", old.folder, "--format", "paths"),
        preexec_fn=full_disk(400_000),
    )
    assert (run.returncode, len(run.stdout.splitlines())) == (0, 10), run.stderr
    assert record(old) == (1, before)
