"""Folders, and how they change between runs."""

import errno
import os
import shutil
import sys
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import contents, draw_files, drawing, names

from nearpix.retrieval import Archive, NearpixError
from nearpix.retrieval.ingest import pipeline
from nearpix.retrieval.sources import formats


def counts(report):
    figures = {
        name: getattr(report, name)
        for name in ("added", "updated", "moved", "missing", "unchanged")
    }
    return {name: count for name, count in figures.items() if count}


def visible(archive):
    return archive.vectors().paths


@pytest.fixture
def work(monkeypatch):
    """The names of the files that get read, and of those that get described."""
    log = {"read": [], "described": []}
    read, describe = formats.read_file, pipeline.describe_files

    def reading(path):
        log["read"].append(Path(os.fsdecode(path)).name)
        return read(path)

    def describing(files, chosen):
        log["described"] += [task.name for task in files]
        return describe(files, chosen)

    monkeypatch.setattr(formats, "read_file", reading)
    monkeypatch.setattr(pipeline, "describe_files", describing)
    return log


def fail(monkeypatch, owner, function, path):
    real = getattr(owner, function)

    def failing(target, *rest, **options):
        if not isinstance(target, int) and os.fsdecode(target) == str(path):
            raise OSError(errno.EIO, "Input/output error")
        return real(target, *rest, **options)

    monkeypatch.setattr(owner, function, failing)


def test_a_second_run_reads_and_writes_nothing(archive, work):
    stamp = archive.catalogue.stamp()
    assert counts(archive.ingest()) == {"unchanged": 6}
    assert (work["read"], archive.catalogue.stamp()) == ([], stamp)


@pytest.mark.parametrize("dry_run", [False, True])
def test_each_kind_of_change(archive, photos, work, dry_run):
    before = contents(archive)
    (photos / "0.png").rename(photos / "sub/renamed.png")
    shutil.copy(photos / "1.png", photos / "copy.png")
    drawing(20).save(photos / "2.png")
    (photos / "3.png").unlink()
    os.utime(photos / "sub/4.png", (5, 5))
    draw_files(photos, [21])
    shutil.copy(photos / "21.png", photos / "22.PNG")
    report = archive.ingest(dry_run=dry_run)
    assert counts(report) == {"added": 3, "updated": 1, "moved": 1, "missing": 1, "unchanged": 3}
    assert sorted(work["described"]) == ([] if dry_run else ["2.png", "21.png"])
    assert (contents(archive) == before) == dry_run


def test_a_dry_run_makes_no_index(photos):
    assert counts(Archive().ingest(photos, dry_run=True)) == {"added": 6}
    assert not Archive().folder.exists()


def test_a_file_that_has_gone_returns_free_until_compacted(archive, photos, tmp_path, work):
    for drop_missing, described in ((False, []), (True, ["4.png", "5.png"])):
        (photos / "sub").rename(tmp_path / "away")
        assert counts(archive.ingest()) == {"missing": 2, "unchanged": 4}
        assert "4.png" not in names(archive.query(tmp_path / "away/4.png"))
        archive.compact(drop_missing=drop_missing)
        (tmp_path / "away").rename(photos / "sub")
        assert counts(archive.ingest()) == {"added": 2, "unchanged": 4}
        assert sorted(work["described"]) == described


def test_a_bad_file_is_reported_each_time_and_read_once(archive, photos, work):
    (photos / "0.png").write_text("no longer a picture")
    for _ in range(2):
        assert "not an image" in archive.ingest().skipped[photos / "0.png"]
    assert work["read"] == ["0.png"]
    assert photos / "0.png" not in visible(archive)


def test_skips_from_io_or_a_missing_extra_are_tried_again(archive, photos, monkeypatch):
    import pillow_heif

    pillow_heif.from_pillow(drawing(8)).save(photos / "8.heic")
    (new,) = draw_files(photos, [9])
    with monkeypatch.context() as patch:
        fail(patch, formats, "read_file", new)
        patch.setitem(sys.modules, "pillow_heif", None)
        assert set(archive.ingest().skipped) == {new, photos / "8.heic"}
    assert counts(archive.ingest()) == {"added": 2, "unchanged": 6}


def test_files_in_a_folder_that_cannot_be_listed_are_not_gone(archive, photos, monkeypatch):
    fail(monkeypatch, os, "scandir", photos / "sub")
    report = archive.ingest()
    assert (counts(report), list(report.skipped)) == ({"unchanged": 4}, [photos / "sub"])
    assert len(visible(archive)) == 6


def test_a_drive_that_drops_out_midway_and_leaves_empty_folders(
    archive, photos, tmp_path, monkeypatch
):
    real = os.scandir

    def dropping(path):
        if path == bytes(photos / "sub"):
            photos.rename(tmp_path / "away")
            photos.mkdir()
            path = bytes(photos)
        return real(path)

    monkeypatch.setattr(os, "scandir", dropping)
    assert list(archive.ingest().failed) == [photos]
    assert len(visible(archive)) == 6


@pytest.mark.parametrize("fault", ["offline", "empty", "unreadable"])
def test_a_root_that_fails_changes_nothing_while_others_go_on(
    archive, photos, tmp_path, monkeypatch, cli, fault
):
    draw_files(tmp_path / "other", [30])
    archive.ingest(tmp_path / "other")
    draw_files(tmp_path / "other", [31])
    if fault == "unreadable":
        fail(monkeypatch, os, "scandir", photos)
    else:
        photos.rename(tmp_path / "away")
    if fault == "empty":
        photos.mkdir()
    run = cli("ingest", "--format", "json")
    assert (run.code, run.json()[0]["added"], run.json()[0]["missing"]) == (1, 1, 0)
    assert str(photos) in run.err
    assert len(visible(archive)) == 8


def test_search_works_with_the_drive_unplugged(archive, photos, tmp_path, cli):
    before = archive.query(photos / "1.png", measure="tnm", exact=True)[:]
    shutil.rmtree(photos)
    assert Archive().query(photos / "1.png", measure="tnm", exact=True)[:] == before
    assert cli("query", photos / "1.png", "--sheet", tmp_path / "sheet.png").code == 0


def test_what_is_passed_over(photos):
    hidden = [
        ".git",
        "@eaDir",
        "#recycle",
        "$RECYCLE.BIN",
        "X Previews.lrdata",
        "P.photoslibrary",
        "index",
    ]
    for seed, name in enumerate(hidden, 10):
        draw_files(photos / name, [seed])
    shutil.copy(photos / "0.png", photos / "._0.png")
    (photos / "notes.txt").write_text("hello")
    if hasattr(os, "mkfifo"):
        os.mkfifo(photos / "pipe.jpg")
    report = Archive(photos / "index").ingest(photos, probes="classic")
    assert (counts(report), report.skipped) == ({"added": 6}, {})


def test_links_and_nested_roots_give_each_file_once(photos, tmp_path):
    outside, lone = draw_files(tmp_path / "outside", [7])[0], draw_files(tmp_path / "lone", [8])[0]
    links = {
        "loop": photos,
        "up": tmp_path,
        "again": photos / "sub",
        "out": outside.parent,
        "link.png": lone,
    }
    for name, target in links.items():
        (photos / name).symlink_to(target)
    (outside.parent / "itself").symlink_to(outside.parent)
    (photos / "knot").symlink_to(photos / "knot")
    archive = Archive()
    assert counts(archive.ingest(photos / "sub", photos, photos / "loop", probes="classic")) == {
        "added": 8
    }
    assert {photos / "link.png", photos / "out/7.png", photos / "sub/4.png"} <= set(
        visible(archive)
    )
    outside.parent.rename(tmp_path / "unplugged")
    assert counts(archive.ingest()) == {"unchanged": 7}


def test_excludes_are_remembered_until_cleared(photos):
    draw_files(photos / "[raw]", [7])
    archive = Archive()
    archive.ingest(photos, probes="classic", exclude=["sub/", "[raw]"])
    archive.ingest(exclude=["0.*"])
    assert [path.name for path in visible(archive)] == ["1.png", "2.png", "3.png"]
    assert counts(archive.ingest(clear_excludes=True)) == {"added": 4, "unchanged": 3}


def test_an_exclude_does_not_match_the_folders_above_the_root(photos):
    assert counts(Archive().ingest(photos, probes="classic", exclude=["*photos*"])) == {"added": 6}


@pytest.mark.parametrize("setting", [{"patch": 8}, {"method": "grid"}], ids=str)
def test_conflicting_settings_are_refused(archive, setting):
    with pytest.raises(NearpixError, match="this index was made with --"):
        archive.ingest(**setting)


@settings(max_examples=6)
@given(
    st.lists(
        st.dictionaries(st.sampled_from(["a", "b", "c", "d/a", "d/b"]), st.integers(0, 3)),
        min_size=2,
        max_size=4,
    )
)
def test_any_history_ends_as_a_fresh_ingest_would(tmp_path_factory, history):
    scratch = tmp_path_factory.mktemp("history")
    photos, archive = scratch / "photos", Archive(scratch / "grown")
    for state in history:
        shutil.rmtree(photos, ignore_errors=True)
        (photos / "d").mkdir(parents=True)
        for name, seed in {"anchor": 9, **state}.items():
            drawing(seed).save(photos / f"{name}.png")
            os.utime(photos / f"{name}.png", (seed, seed))
        archive.ingest(photos, probes="classic")
    fresh = Archive(scratch / "fresh")
    fresh.ingest(photos, probes="classic")
    assert contents(archive) == contents(fresh)
    assert visible(archive) == visible(fresh)


def test_thousands_of_copies_and_one_huge_file(tmp_path):
    (first,) = draw_files(tmp_path / "photos", [0])
    for number in range(2500):
        os.link(first, first.with_name(f"copy {number}.png"))
    with open(huge := first.with_name("copy 1234 huge.png"), "wb") as file:
        file.truncate(3 << 30)  # It is sparse, and takes no room.
    report = Archive().ingest(first.parent, probes="classic")
    assert (report.added, list(report.skipped)) == (2501, [huge])
    assert Archive().ingest().unchanged == 2501
