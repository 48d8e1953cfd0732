"""The shortcuts that keep a small change to a large archive cheap."""

import os
import shutil
from dataclasses import replace

import numpy as np
import pytest
from support import draw_files

from nearpix.index import database, neighbours, snapshot
from nearpix.index.catalogue import Catalogue
from nearpix.index.neighbours import Graph
from nearpix.index.records import Change, File
from nearpix.index.snapshot import DamagedSnapshotError, Draft, Snapshot
from nearpix.retrieval import Archive, UsageError
from nearpix.retrieval.measures.comparison import Comparison
from nearpix.retrieval.measures.sets import taxicab
from nearpix.retrieval.search import context
from nearpix.retrieval.search.context import Links
from nearpix.retrieval.search.gallery import Gallery
from nearpix.retrieval.search.queries import Indexed
from nearpix.retrieval.settings import Settings
from nearpix.retrieval.vectors import unit

VECTORS = unit(np.random.default_rng(0).normal(size=(400, 16))).astype(np.float32)


def test_a_graph_holds_the_same_ids_whether_its_changes_were_saved_or_redone(tmp_path, monkeypatch):
    monkeypatch.setattr(neighbours, "UNSAVED_SHARE", 0.05)
    random, ids, saved, files = np.random.default_rng(1), np.arange(300), None, []
    (graph := Graph(VECTORS[ids], ids)).add()
    for _ in range(40):
        graph.save(draft := Draft(tmp_path, saved))
        saved = draft.publish({})
        files.append(saved.entries["graph"].file)
        found = Graph(VECTORS[ids], ids, saved).nearest(VECTORS, 1)
        assert (found == neighbours.scan(VECTORS[ids], VECTORS, 1)).all()
        # So few ids come and go that some return before the graph is saved again.
        toggled = random.choice(np.arange(285, 315), 3, replace=False)
        kept, gone = ids[~np.isin(ids, toggled)], ids[np.isin(ids, toggled)]
        ids = np.append(kept, np.setdiff1d(toggled, gone))
        graph = Graph(VECTORS[ids], ids, saved)
        graph.remove(gone)
        graph.add(len(kept))
    assert 1 < len(set(files)) < 15


def test_diffusing_a_few_rows_solves_their_equations_and_leaves_the_rest():
    cosines = VECTORS @ VECTORS.T - 2 * np.eye(400, dtype=np.float32)
    links = Links.best_of(np.tile(np.arange(400), (400, 1)), cosines)
    rows, contexts = np.append(7, links.rows[7, :3]), VECTORS.copy()
    context.diffuse(contexts, np.sort(rows), VECTORS, links)
    own, theirs = context.shares(links, links)
    solved = own * VECTORS + np.einsum("rn,rnc->rc", theirs, contexts[links.rows])
    assert contexts[rows] == pytest.approx(solved[rows], abs=1e-5)
    assert (np.delete(contexts, rows, 0) == np.delete(VECTORS, rows, 0)).all()


@pytest.mark.parametrize(("large", "later"), [(False, False), (True, True), (True, False)])
def test_only_silent_damage_to_a_large_snapshot_waits_for_its_reader(
    tmp_path, monkeypatch, large, later
):
    if large:
        monkeypatch.setattr(snapshot, "QUICKLY_CHECKED_BYTES", 0)
    (draft := Draft(tmp_path, None)).put("vectors", VECTORS)
    assert draft.publish({}).seems_intact()
    (path,) = tmp_path.glob("*.bin")
    path.write_bytes(path.read_bytes()[::-1])
    time = (tmp_path / snapshot.MANIFEST).stat().st_mtime + (5 if later else -5)
    os.utime(path, (time, time))
    damaged = Snapshot.open(tmp_path)
    assert damaged.seems_intact() == (large and not later)
    assert not damaged.is_intact()
    with pytest.raises(DamagedSnapshotError):
        damaged["vectors"]


@pytest.mark.parametrize("new", [b"/b", b"/a/a", b"/", b"/a", b"/\xff\\x41'"])
def test_a_folder_is_its_paths_bytes_and_no_neighbour(tmp_path, new):
    inside, outside = [b"/a/1", b"/a/a/\xfe\\x00", b"/a/\xff"], [b"/a", b"/a.", b"/a0", b"/ab/1"]
    (catalogue := Catalogue(tmp_path)).create({})
    files = [File(path, 1, 1, missing=path == b"/a0") for path in inside + outside]
    catalogue.commit(Change(files=files))
    assert list(catalogue.files([b"/a"])) == inside
    assert list(catalogue.files([b"/ab"], or_missing=True)) == [b"/a0", b"/ab/1"]
    catalogue.commit(Change(moved=(b"/a", new)))
    assert set(catalogue.files()) == {*outside, *(new.rstrip(b"/") + p[2:] for p in inside)}


def test_a_missing_file_is_found_again_in_a_folder_that_is_ingested_alone(
    archive, photos, tmp_path
):
    draw_files(other := tmp_path / "other", [20])
    shutil.move(photos / "0.png", other)
    assert archive.ingest(photos).missing == 1
    report = archive.ingest(other)
    assert (report.moved, report.added, archive.info().missing) == (1, 1, 0)


def test_a_relocated_snapshot_is_the_one_that_a_listing_gives(
    archive, photos, tmp_path, monkeypatch
):
    def files():
        snapshot = Archive(archive.folder).images().snapshot
        pairs = enumerate(snapshot.paths.rows)
        return [(snapshot.paths[f], snapshot.ids[r], snapshot.facts.of(f, r)) for f, r in pairs]

    draw_files(tmp_path / "a", [20])
    shutil.copy(photos / "0.png", tmp_path / "a")
    (tmp_path / "a/0.png.json").write_text('{"photoTakenTime": {"timestamp": "1500000000"}}')
    archive.ingest(tmp_path / "a")
    with monkeypatch.context() as patch:
        patch.delattr(Catalogue, "listing")
        assert archive.relocate(tmp_path / "a", (tmp_path / "a").rename(tmp_path / "z")) == 2
        followed = files()
    archive.galleries.caches.discard()
    assert followed == files()
    assert [place for place, file in enumerate(followed) if file[2]["taken"]] == [6]


def test_an_ingest_keeps_the_cache_of_a_search_by_vector_but_not_one_that_words_replace(tmp_path):
    archive = Archive()
    draw_files(tmp_path / "photos", range(2))
    archive.ingest(tmp_path / "photos", words=False)
    archive.ingest(words=True)
    assert archive.galleries.caches.published("learned") is None
    vector = archive.vectors().vectors[0]
    archive.query(vector=vector)
    draw_files(tmp_path / "photos", [2])
    archive.ingest()
    assert archive.galleries.caches.published("learned") is not None
    assert len(archive.query(vector=vector)) == 3


def test_a_default_query_on_a_classic_index_does_not_visit_the_catalogue(archive, monkeypatch):
    monkeypatch.delattr(database, "visit")
    assert len(Archive(archive.folder).query(Indexed(1))) == 6


@pytest.mark.parametrize("measure", ["modified-hausdorff", "hamming", "blend"])
def test_a_scan_in_pieces_gives_what_single_pairs_do(archive, monkeypatch, measure):
    monkeypatch.setattr(taxicab, "_PIECE_VALUES", 1)
    comparison = Comparison.choose(measure, "edge,texture", None, False)
    gallery, rows = archive.galleries.current(), np.random.default_rng(0).integers(6, size=150)
    sets = [gallery.source.sets(np.array([row]), comparison.probes) for row in range(6)]
    pairs = np.array([comparison.measure(sets[0], one, one.epsilon)[0] for one in sets])
    chunked = Gallery(gallery.source, replace(gallery.space, chunk_rows=40))
    assert chunked.nearness(sets[0], rows, comparison) == pytest.approx(pairs[rows], abs=1e-5)


def test_an_index_refuses_a_segmenter_that_needs_a_point():
    with pytest.raises(UsageError, match="nearpix segment"):
        Settings.choose(method="snake")
