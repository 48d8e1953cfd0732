import json
import subprocess
import sys

import duckdb
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nearpix.index import database, locks, neighbours
from nearpix.index.catalogue import Catalogue, Change, File, Image
from nearpix.index.errors import NearpixError
from nearpix.index.neighbours import Graph
from nearpix.index.paths import PathTable
from nearpix.index.snapshot import Draft, Snapshot


@pytest.fixture
def catalogue(tmp_path):
    folder = tmp_path / "it's; an -- index"
    folder.mkdir()
    catalogue = Catalogue(folder)
    catalogue.create({"probes": "classic"})
    return catalogue


def image(number):
    return Image(number, f"{number:016x}" + "0" * 48, 3, 2, {"patches": bytes([number]) * 5000})


def test_any_bytes_come_back_as_they_went_in(catalogue):
    files = [File(b"/\xff'\n\\x41\";--", 1, 2**62 + 1, 1), File(b"/b", 0, -5, reason="it's \\ bad")]
    catalogue.commit(Change(images=[image(1)], files=files, roots=[b"/\xfe"]))
    assert list(catalogue.files().values()) == files
    assert catalogue.header().roots == [b"/\xfe"]
    assert catalogue.listing().paths == [files[0].path]


def test_descriptions_come_in_the_order_asked(catalogue):
    catalogue.commit(Change(images=[image(n) for n in range(1, 40)]))
    for ids in ([3, 1, 2, 3], [39, 2]):
        assert [blob[0] for blob in catalogue.read("patches", np.array(ids))] == ids


def test_a_commit_that_fails_changes_nothing(catalogue):
    catalogue.commit(Change(images=[image(1)], files=[File(b"/a", 1, 1, 1)]))
    before = catalogue.header().generation
    with pytest.raises(duckdb.ConstraintException):
        catalogue.commit(Change(images=[image(1)], dropped_files=[b"/a"]))
    assert list(catalogue.files()) == [b"/a"]
    assert catalogue.header().generation == before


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
    assert second.is_intact("grows")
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
    PathTable.write(draft, paths, rows, 4)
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


def test_the_scan_and_the_graph_find_the_nearest():
    vectors = unit_rows(500)
    truth = np.sort(np.argsort(-vectors[:20] @ vectors.T)[:, :7])
    graph = Graph(8)
    graph.grow(vectors[:100])
    graph.grow(vectors)
    assert (np.sort(neighbours.scan(vectors, vectors[:20], 7)) == truth).all()
    assert (np.sort(graph.nearest(vectors, vectors[:20], 7)) == truth).all()


def test_the_graph_fills_its_count_among_equal_vectors():
    vectors = np.repeat(unit_rows(1), 2000, axis=0)
    graph = Graph(8)
    graph.grow(vectors)
    assert len(set(graph.nearest(vectors, vectors[:1], 1999)[0])) == 1999
