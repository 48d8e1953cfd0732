import json
import os
import shutil
import subprocess
import sys
from datetime import datetime

import duckdb
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import installed

from nearpix.index import database, files, locks, neighbours
from nearpix.index.catalogue import Catalogue
from nearpix.index.errors import NearpixError
from nearpix.index.neighbours import Graph
from nearpix.index.paths import PathTable
from nearpix.index.records import Change, Content, DescriptorVersion, File, Item, Metadata, Scope
from nearpix.index.snapshot import BLOCK_BYTES, DamagedSnapshotError, Draft, Snapshot


@pytest.fixture
def catalogue(tmp_path):
    folder = tmp_path / "it's; an -- index"
    folder.mkdir()
    catalogue = Catalogue(folder)
    catalogue.create({"probes": "classic"})
    return catalogue


PATCHES = DescriptorVersion("patches", 1, "{}")


def adding(*numbers, **more):
    change = Change(**more)
    for number in numbers:
        change.contents.append(Content(number, f"{number:016x}" + "0" * 48, 1))
        change.items.append(Item(number, number, 3, 2))
        change.descriptions[PATCHES][number] = bytes([number]) * 5000
    return change


def test_any_bytes_come_back_as_they_went_in(catalogue):
    listed = [
        File(b"/\xff'\n\\x41\";--", 1, 2**62 + 1, 1),
        File(b"/b", 0, -5, reason="it's \\ bad"),
    ]
    scope = Scope([b"/\xfe"], ["'*"], {b"/\xfe": [b"/\xfe/\xfd"]}, [(b"/\xfe", "00")])
    catalogue.commit(adding(1, files=listed, scope=scope))
    for _ in range(2):
        assert list(catalogue.files().values()) == listed
        assert catalogue.header().scope == scope
        assert catalogue.listing(["patches"])[1].paths == [listed[0].path]
        catalogue.rewrite()


@given(st.integers(0, 4999))
@settings(max_examples=5)
def test_one_odd_row_among_thousands_keeps_its_values(tmp_path_factory, place):
    catalogue = Catalogue(tmp_path_factory.mktemp("odd"))
    catalogue.create({})
    rows = [File(b"/%d" % number, 1, 1, 1 if place % 2 else None) for number in range(5000)]
    rows[place] = File(b"/odd", 3 << 30, 2**62, 2**40, True, "a reason", 1, "{}")
    rows[place - 1] = File(b"/refused", 1, 1)
    catalogue.commit(Change(files=rows))
    assert list(catalogue.files().values()) == rows


def test_a_content_keeps_its_metadata_and_its_items(catalogue):
    facts = Metadata("video", datetime(2019, 6, 1, 12), "it's", "50mm", -1.5, 2.5, "Köln", 5, ["a"])
    items = [Item(1, 1, 4, 3, None, 0.0), Item(2, 1, 4, 3, None, 7.5), Item(3, 3, 9, 9, 1)]
    contents = [Content(1, "1" * 64, 1, facts), Content(3, "3" * 64, 1)]
    catalogue.commit(Change(contents=contents, items=items))
    assert [item for (item,) in catalogue.read_items(np.arange(1, 4))] == items
    with database.visit(catalogue.path) as db:
        stored = db.execute("SELECT * EXCLUDE (id, sha256, reader) FROM contents").fetchall()
    assert stored == [facts, Metadata()]


def test_descriptions_come_in_the_order_asked(catalogue):
    catalogue.commit(adding(*range(1, 40)))
    for ids in ([3, 1, 2, 3], [39, 2]):
        assert [blob[0] for blob in catalogue.read("patches", np.array(ids))] == ids


def test_what_is_lacking_follows_versions_and_readers(catalogue):
    newer, other = PATCHES._replace(version=2), DescriptorVersion('it"s', 1, "{}")
    catalogue.commit(adding(1, 2))
    revision = catalogue.header().revisions["patches"]
    catalogue.commit(adding(3))
    assert (catalogue.lacks([PATCHES], 1), catalogue.header().revisions["patches"]) == (
        {},
        revision,
    )
    assert catalogue.lacks([PATCHES], 2).keys() == {1, 2, 3}
    catalogue.commit(Change(descriptions={newer: {1: b"new"}, other: {1: b"", 2: b""}}))
    assert catalogue.lacks([newer, other], 1) == {
        2: ({"patches"}, [2]),
        3: ({"patches", 'it"s'}, [3]),
    }
    assert catalogue.read("patches", np.array([1])) == [b"new"]
    assert catalogue.header().revisions["patches"] != revision


def test_a_commit_that_fails_changes_nothing(catalogue):
    catalogue.commit(adding(1, files=[File(b"/a", 1, 1, 1)]))
    before = catalogue.header().generation
    with pytest.raises(duckdb.ConstraintException):
        catalogue.commit(adding(2, 2, dropped_files=[b"/a"]))
    assert list(catalogue.files()) == [b"/a"]
    assert catalogue.header().generation == before


def test_the_storage_version_is_pinned(catalogue, tmp_path, monkeypatch):
    def version():
        with database.visit(catalogue.path) as db:
            query = "SELECT tags FROM duckdb_databases() WHERE database_name = 'catalogue'"
            return db.execute(query).fetchall()[0][0]["storage_version"]

    assert version() == "v2.0.0+"
    monkeypatch.setattr(database, "STORAGE_VERSION", "v1.4.0")  # Not DuckDB's own default.
    catalogue.rewrite()
    assert version() == "v1.4.0+"


FORKING = """
import os, sys, threading, time
from pathlib import Path
from nearpix.index import database
from nearpix.index.catalogue import Catalogue

catalogue, reading = Catalogue(Path(sys.argv[1])), threading.Event()

def read():
    with database.visit(catalogue.path):
        reading.set()
        time.sleep(0.3)

threading.Thread(target=read).start()
reading.wait()
if not os.fork():
    import signal
    signal.alarm(60)
    sys.exit(7 + len(catalogue.files()))
print(os.waitstatus_to_exitcode(os.wait()[1]), len(catalogue.files()))
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="forks")
def test_a_fork_during_another_threads_visit(catalogue):
    assert subprocess.check_output([sys.executable, "-c", FORKING, catalogue.folder]) == b"7 0\n"


NO_LOCKS = """
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#define WITHOUT_LOCKS(name) int name(int fd, int command, void *argument) { \\
    if (command == F_SETLK || command == F_GETLK) { errno = ERROR; return -1; } \\
    return ((int (*)(int, int, void *))dlsym(RTLD_NEXT, #name))(fd, command, argument); }
WITHOUT_LOCKS(fcntl) WITHOUT_LOCKS(fcntl64)
int flock(int fd, int operation) { errno = ERROR; return -1; }
"""


@pytest.mark.skipif(sys.platform != "linux" or not shutil.which("cc"), reason="preloads C")
@pytest.mark.parametrize("error", ["ENOLCK", "ENOSYS"])
def test_a_file_system_without_locks_is_named_at_once(archive, photos, tmp_path, error):
    source = NO_LOCKS.replace("<fcntl.h>", "<asm/fcntl.h>").replace("ERROR", error)
    library = tmp_path / "no-locks.so"
    compiling = ["cc", "-shared", "-fPIC", "-x", "c", "-", "-o", library, "-ldl"]
    subprocess.run(compiling, input=source, text=True, check=True)
    for command in (["info"], ["ingest"], ["ingest", photos, "--index", tmp_path / "new"]):
        run = installed(*command, env=os.environ | {"LD_PRELOAD": str(library)}, text=True)
        assert (run.returncode, "has no file locks" in run.stderr) == (1, True), run.stderr


def test_replacing_waits_for_a_reader_that_blocks_it(tmp_path, monkeypatch):
    """As a reader does on Windows."""
    refusals, real = [PermissionError()] * 2, os.replace

    def replace(*paths):
        if refusals:
            raise refusals.pop()
        real(*paths)

    monkeypatch.setattr(os, "replace", replace)
    monkeypatch.setattr(files, "REPLACE_PATIENCE_SECONDS", 5)
    with files.replacing(tmp_path / "file") as draft:
        draft.write_text("whole")
    with pytest.raises(KeyError), files.replacing(tmp_path / "file") as draft:
        draft.write_text("half")
        raise KeyError
    assert [path.read_text() for path in tmp_path.iterdir()] == ["whole"]


@given(st.lists(st.integers(0, 9000), min_size=1, max_size=4), st.floats(0, 1, exclude_max=True))
def test_one_wrong_byte_is_found_by_any_read_of_its_row(tmp_path_factory, sizes, where):
    folder, width = tmp_path_factory.mktemp("checked"), 23
    whole = np.random.default_rng(0).integers(0, 256, (sum(sizes) + 1, width), np.uint8)
    draft = Draft(folder, None)
    for part in np.split(whole, np.cumsum(sizes)):
        draft.extend("rows", part)
    assert (draft.publish({})["rows"] == whole).all()
    byte = int(where * whole.size)
    with open(folder / draft.entries["rows"].file, "r+b") as file:
        file.seek(byte)
        file.write(bytes([whole.flat[byte] ^ 1]))
    snapshot, rows = Snapshot.open(folder), np.arange(len(whole))
    far = rows[abs(rows * width - byte) > BLOCK_BYTES + width]
    assert (snapshot.take("rows", far) == whole[far]).all()
    with pytest.raises(DamagedSnapshotError):
        snapshot.take("rows", np.array([byte // width]))
    assert not snapshot.is_intact()


def hold(catalogue, seconds):
    code = "import duckdb,sys,time; c=duckdb.connect(sys.argv[1]); print(flush=True); "
    code += f"time.sleep({seconds})"
    holder = subprocess.Popen([sys.executable, "-c", code, catalogue.path], stdout=subprocess.PIPE)
    holder.stdout.readline()
    return holder


def test_a_reader_waits_for_another_process(catalogue):
    with hold(catalogue, 0.3):
        assert catalogue.files() == {}


def test_but_not_for_ever(catalogue, monkeypatch):
    monkeypatch.setattr(database, "PATIENCE_SECONDS", 0.05)
    with hold(catalogue, 60) as holder:
        try:
            with pytest.raises(NearpixError, match="another program holds"):
                catalogue.files()
        finally:
            holder.kill()


def test_a_second_writer_is_told_why_not(tmp_path, monkeypatch):
    monkeypatch.setattr(locks, "PATIENCE_SECONDS", 0.01)
    with locks.writing(tmp_path):
        assert locks.is_being_written(tmp_path)
        with pytest.raises(NearpixError, match="another nearpix"), locks.writing(tmp_path):
            pass
    assert not locks.is_being_written(tmp_path)


def test_a_reader_keeps_its_snapshot_while_the_next_is_published(tmp_path):
    draft = Draft(tmp_path, None)
    draft.put("grows", np.arange(3))
    draft.put("replaced", np.ones(4))
    first = draft.publish({})
    Draft(tmp_path, first).extend("grows", np.full(9, -1))  # A writer that was killed.
    draft = Draft(tmp_path, first)
    draft.extend("grows", np.array([3]))
    draft.put("replaced", np.zeros(2))
    assert Snapshot.open(tmp_path)["grows"].tolist() == [0, 1, 2]
    draft.publish({})
    second = Snapshot.open(tmp_path)
    assert first["replaced"].tolist() == [1] * 4
    assert second["grows"].tolist() == [0, 1, 2, 3]
    assert second.is_intact()
    assert len(list(tmp_path.glob("*.bin"))) == 2


@pytest.mark.parametrize(
    "manifest", ["", "[]", "{}", json.dumps({"notes": {}, "entries": {"a": {}}})]
)
def test_a_broken_manifest_is_no_snapshot(tmp_path, manifest):
    (tmp_path / "manifest.json").write_text(manifest)
    assert Snapshot.open(tmp_path) is None


@given(
    st.sets(
        st.lists(st.sampled_from([b"a", b"a b", b"a0", b"\xff"]), min_size=1, max_size=3).map(tuple)
    )
)
def test_the_path_table_agrees_with_a_plain_list(tmp_path_factory, chains):
    paths = sorted(b"/" + b"/".join(chain) for chain in chains)
    rows = np.arange(len(paths)) % 3
    draft = Draft(tmp_path_factory.mktemp("paths"), None)
    PathTable.write(draft, paths, rows, np.arange(4))
    table = PathTable(draft)
    assert [table.find(path) for path in paths] == list(range(len(paths)))
    assert table.find(b"/b") is None
    assert [table[i] for i in table.under(b"/a")] == [p for p in paths if p.startswith(b"/a/")]
    files, places = table.files_of(np.array([2, 3, 0]))
    assert sorted(files) == np.flatnonzero(rows != 1).tolist()
    assert (np.array([2, 3, 0])[places] == rows[files]).all()


def unit_rows(count):
    rows = np.random.default_rng(0).normal(size=(count, 8)).astype(np.float32)
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def test_the_scan_and_the_graph_find_the_nearest(tmp_path):
    vectors = unit_rows(500)
    truth = np.sort(np.argsort(-vectors[:20] @ vectors.T)[:, :7])
    ids = np.arange(500)[::-1] * 3
    (graph := Graph(vectors[:100], ids[:100])).add()
    graph.save(draft := Draft(tmp_path, None))
    (graph := Graph(vectors, ids, draft.publish({}))).add(100)
    assert (np.sort(neighbours.scan(vectors, vectors[:20], 7)) == truth).all()
    assert (np.sort(graph.nearest(vectors[:20], 7)) == truth).all()


def test_the_graph_fills_its_count_among_equal_vectors():
    vectors = np.repeat(unit_rows(1), 2000, axis=0)
    (graph := Graph(vectors, np.arange(2000))).add()
    assert len(set(graph.nearest(vectors[:1], 1999)[0])) == 1999
