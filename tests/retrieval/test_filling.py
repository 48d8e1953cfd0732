"""One loop computes whatever an index lacks: a model, a detail, a newer descriptor or reader."""

import io
import shutil
from dataclasses import replace

import pytest
from PIL import Image, ImageSequence
from support import contents, drawing, names, sql

from nearpix.index.records import Change, Metadata
from nearpix.retrieval import Archive, NearpixError, UsageError
from nearpix.retrieval.description import DESCRIPTORS
from nearpix.retrieval.ingest import pipeline, run, survey
from nearpix.retrieval.search.queries import Indexed
from nearpix.retrieval.sources import decoding, items
from nearpix.retrieval.sources.reading import Decoded, Reading


@pytest.fixture
def asked(monkeypatch):
    """The descriptors that workers are asked for, file by file."""
    log, real = [], pipeline.describe_files

    def describing(tasks, settings):
        log.extend(set(task.descriptors) for task in tasks)
        return real(tasks, settings)

    monkeypatch.setattr(pipeline, "describe_files", describing)
    return log


def fresh(photos, **options):
    archive = Archive(photos.parent / f"fresh {options}")
    archive.ingest(photos, **options)
    return archive


def test_a_model_is_added_and_its_detail_changed(archive, photos, asked):
    shutil.copy(photos / "0.png", photos / "copy.png")
    archive.ingest()
    for options in ({"probes": "learned", "detail": "fast"}, {"detail": "normal"}):
        asked.clear()
        assert archive.ingest(dry_run=True, **options).updated == 6
        report = archive.ingest(**options)
        assert (report.updated, report.unchanged) == (6, 1)
        assert all("learned" in wanted and "keypoints" not in wanted for wanted in asked)
        assert (len(asked), archive.ingest().unchanged) == (6, 7)
        other = fresh(photos, words=False, **options)
        assert contents(archive) == contents(other)
        assert archive.query(drawing(9))[:] == other.query(drawing(9))[:]
    with pytest.raises(NearpixError, match="made with --probes learned"):
        archive.ingest(probes="classic")


def test_a_half_added_model_hides_no_photo(archive, photos):
    def interrupt(done, total):
        if done == 2:
            raise KeyboardInterrupt

    before = archive.query(drawing(9))[:]
    with pytest.raises(KeyboardInterrupt):
        archive.ingest(probes="learned", progress=interrupt)
    assert (archive.query(drawing(9))[:], archive.check().problems) == (before, [])
    assert len(archive.query(drawing(9), probes="learned")) == 2
    assert archive.ingest().updated == 4
    assert archive.query(drawing(9))[:] == fresh(photos, words=False).query(drawing(9))[:]


@pytest.mark.parametrize("probes", ["zernike", "edge,texture", "mine.py:f"])
def test_other_probes_make_no_index(photos, probes):
    with pytest.raises(UsageError, match="learned or classic"):
        Archive().ingest(photos, probes=probes)
    assert not Archive().folder.exists()


def test_a_newer_descriptor_is_computed_alone(archive, asked, monkeypatch):
    old = DESCRIPTORS["histograms"]
    newer = replace(old, version=old.version + 1, compute=lambda image: old.compute(image)[::-1])
    monkeypatch.setitem(DESCRIPTORS, "histograms", newer)
    before = archive.vectors().vectors
    assert (archive.ingest().updated, asked) == (6, [{"histograms"}] * 6)
    assert archive.vectors().vectors == pytest.approx(before[:, ::-1], abs=1e-6)


def test_a_descriptor_that_fails_costs_one_file_until_it_is_mended(photos, monkeypatch):
    old = DESCRIPTORS["keypoints"]
    drawing(7, (50, 70)).save(photos / "2a.png")
    with monkeypatch.context() as patch:
        broken = replace(old, compute=lambda i: old.compute(i) if 1 / (i.picture.width - 50) else 0)
        patch.setitem(DESCRIPTORS, "keypoints", broken)
        report = Archive().ingest(photos, probes="classic")
    assert (report.added, list(report.skipped)) == (6, [photos / "2a.png"])
    assert "ZeroDivisionError" in report.skipped[photos / "2a.png"]
    assert Archive().ingest().added == 1


def read_pages(data, name, pixels=decoding.WORKING_PIXELS):
    pages = ImageSequence.all_frames(Image.open(io.BytesIO(data)))
    found = (Decoded(decoding.from_pillow(p, pixels), n) for n, p in enumerate(pages, 1))
    return Reading(Metadata("page"), found, [])


def test_a_newer_reader_finds_more_items_and_a_search_gives_each_file_once(photos, monkeypatch):
    drawing(20).save(photos / "book.tif", append_images=[drawing(21), drawing(21).rotate(2)])
    shutil.copy(photos / "book.tif", photos / "sub/copy.tif")
    drawing(22).save(photos / "refused.png", "SGI")
    archive = Archive()
    assert list(archive.ingest(photos, probes="classic").skipped) == [photos / "refused.png"]
    cover = archive.query(photos / "book.tif")[0].image
    archive.catalogue.commit(Change(labels={"kept": [(cover, 1.0)]}))

    monkeypatch.setattr(items, "read", read_pages)
    for module in (run, survey):
        monkeypatch.setattr(module, "READER_VERSION", items.READER_VERSION + 1)
    report = archive.ingest()
    assert (report.added, report.skipped, archive.ingest().unchanged) == (1, {}, 9)
    pages = sql(archive, f"SELECT id FROM items WHERE content = {cover} ORDER BY page")
    assert (len(pages), pages[0]) == (3, (cover,))
    found = archive.query(drawing(21), top=99)
    assert (len(found), names(found)[:2]) == (9, ["book.tif", "copy.tif"])
    assert (found[0].nearness, found[0].image) == (1, pages[1][0])
    assert names(archive.query(drawing(21), under=photos / "sub", top=1)) == ["copy.tif"]
    assert archive.query(drawing(21), label="kept")[0].image == cover
    assert archive.picture(Indexed(found[0].image)).image.tobytes() == drawing(21).tobytes()
    archive.forget(photos / "sub")
    assert archive.query(drawing(21))[0].image == pages[1][0]
