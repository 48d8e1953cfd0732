"""Indexing, finding and showing what lies inside videos and PDFs."""

import os
import shutil
import signal

import pytest
from media import book, distance, film, held
from support import contents, drawing, local_cluster, names

from nearpix.retrieval import Archive
from nearpix.retrieval.ingest import pipeline, unpacking
from nearpix.retrieval.search.queries import Indexed
from nearpix.retrieval.sources import formats, hashing

LARGE = (640, 480)


@pytest.fixture
def mixed(photos):
    film(photos / "film.mp4", [drawing(s, LARGE) for s in (10, 11, 12) for _ in range(30)])
    book(photos / "book.pdf", [drawing(seed, LARGE) for seed in range(20, 27)])
    return photos


@pytest.fixture
def indexed(mixed):
    assert Archive().ingest(mixed, probes="classic").added == 8
    return Archive()


def place(archive, result):
    item = archive.images().item(archive.images().row_of(result.image))
    return result.path.name, item.page or item.seconds


def test_a_frame_or_a_page_is_found_and_shown(indexed, mixed, monkeypatch):
    hashed, sha256 = [], hashing.sha256
    monkeypatch.setattr(hashing, "sha256", lambda data: hashed.append(data) or sha256(data))
    for seed, expected in ((11, ("film.mp4", 3)), (25, ("book.pdf", 6))):
        found = indexed.query(drawing(seed, LARGE), top=99)
        assert (place(indexed, found[0]), len(found)) == (expected, 8)

        def shown(image=found[0].image, seed=seed):
            picture = indexed.picture(Indexed(image), pixels=10**6)
            assert distance(drawing(seed, LARGE), picture.image) < 12
            return picture.image.width >= LARGE[0]

        hashed.clear()
        assert (shown(), hashed) == (True, [])
        os.utime(file := found[0].path, (5, 5))
        assert (shown(), shown(), hashed) == (True, True, [file])
        file.write_bytes(file.read_bytes()[:-1] + b"?")
        assert not shown()
        file.unlink()
        assert not shown()


def test_a_video_or_a_pdf_is_a_query_at_any_size(mixed, tmp_path, monkeypatch):
    monkeypatch.setattr(formats, "MAX_BYTES", 5000)
    assert not (archive := Archive()).ingest(mixed, probes="classic").skipped
    other = film(tmp_path / "other.mkv", [drawing(22, LARGE)] * 30 + [drawing(3, LARGE)] * 30)
    copy = shutil.copy(mixed / "book.pdf", tmp_path)
    for file, expected in (
        (mixed / "film.mp4", ("film.mp4", 0)),
        (copy, ("book.pdf", 1)),
        (other, ("book.pdf", 3)),
    ):
        assert os.path.getsize(file) > formats.MAX_BYTES
        with open(file, "rb") as opened:
            for query in (file, opened.read()):
                assert place(archive, archive.query(query)[0]) == expected
    assert "film.mp4" not in names(archive.query(mixed / "film.mp4", include_self=False))


def test_only_identical_videos_and_documents_are_duplicates(mixed):
    shutil.copy(mixed / "film.mp4", mixed / "film copy.mp4")
    book(mixed / "same cover.pdf", [drawing(20, LARGE), drawing(30, LARGE)])
    film(mixed / "still.mp4", [drawing(20, LARGE)])
    for name in ("cover.png", "cover.jpg"):
        drawing(20, LARGE).save(mixed / name)
    (archive := Archive()).ingest(mixed, probes="classic")
    assert sorted(sorted(path.name for path in g.paths) for g in archive.duplicates()) == [
        ["cover.jpg", "cover.png"],
        ["film copy.mp4", "film.mp4"],
    ]


def test_a_file_that_changes_after_it_is_hashed_is_not_stored(mixed, monkeypatch):
    def changing(found, read=pipeline.read):
        job = read(found)
        if found[0].endswith(b".mp4"):
            film(mixed / "film.mp4", held(40, 1))
        return job

    with monkeypatch.context() as patch:
        patch.setattr(pipeline, "read", changing)
        report = Archive().ingest(mixed, probes="classic")
    assert report.skipped == {mixed / "film.mp4": "it changed while it was being read"}
    assert Archive().ingest().added == 1


def test_a_file_that_crashes_its_decoder_costs_only_itself(mixed, monkeypatch):
    def crashing(file):
        from nearpix.retrieval.ingest.unpacking import _next_part

        if file and file.suffix == ".pdf":
            os.kill(os.getpid(), signal.SIGKILL)
        return _next_part(file)

    monkeypatch.setattr(unpacking, "_next_part", crashing)
    report = Archive().ingest(mixed, probes="classic")
    assert (report.added, report.skipped) == (7, {mixed / "book.pdf": "it crashed the decoder"})


def test_workers_are_sent_a_few_pictures_and_no_path(mixed, monkeypatch):
    sent, describe = [], pipeline.describe_files
    monkeypatch.setattr(
        pipeline, "describe_files", lambda tasks, s: sent.extend(tasks) or describe(tasks, s)
    )
    Archive().ingest(mixed, probes="classic")
    parts = [task.data for task in sent if task.name in ("book.pdf", "film.mp4")]
    assert sorted(len(part) for part in parts if isinstance(part, list)) == [1, 1, 2, 2, 2, 2]


def test_a_cluster_stores_the_same(indexed, mixed, tmp_path, real_workers):
    with local_cluster() as cluster:
        remote = Archive(tmp_path / "remote")
        remote.ingest(mixed, probes="classic", cluster=cluster.scheduler_address)
    assert contents(remote) == contents(indexed)
