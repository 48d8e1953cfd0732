"""Drives that come and go, and roots that hold nothing to index."""

import os
import shutil
import subprocess
from types import SimpleNamespace

import psutil
import pytest
from support import draw_files, sql

from nearpix.retrieval import Archive, folders


@pytest.fixture
def drive(tmp_path, monkeypatch):
    """Mounts a folder of three photos at a point. Without the privilege, it pretends to."""
    disk, points = draw_files(tmp_path / "disk", range(10, 13))[0].parent, []

    def mount(point):
        point.mkdir(exist_ok=True)
        real = shutil.which("mount") and not subprocess.call(["mount", "--bind", disk, point])
        if not real:
            shutil.copytree(disk, point, dirs_exist_ok=True)
            monkeypatch.setattr(psutil, "disk_partitions", pretended)
        points.append((point, real))

    def pretended(all):
        return [SimpleNamespace(mountpoint=str(point), fstype="ext4") for point, _ in points]

    def unmount():
        point, real = points.pop()
        if real:
            subprocess.run(["umount", point], check=True)
        else:
            shutil.rmtree(point)
            point.mkdir()

    yield SimpleNamespace(mount=mount, unmount=unmount)
    while points:
        unmount()


@pytest.mark.parametrize("then", ["empty", "removed", "written to"])
@pytest.mark.parametrize("linked", [False, True])
def test_an_unmounted_subfolder_is_not_deleted(archive, photos, tmp_path, drive, then, linked):
    drive.mount(point := (tmp_path if linked else photos) / "nas")
    if linked:
        (photos / "nas").symlink_to(point)
    assert archive.ingest().added == 3
    drive.unmount()
    if then == "removed":
        point.rmdir()
    elif then == "written to":
        draw_files(point, [20])
    for _ in range(2):
        report = archive.ingest()
        assert (report.missing, report.added, report.failed) == (0, 0, {})
        assert "nothing is mounted" in report.skipped[photos / "nas"]
        archive.compact(drop_missing=True)
        assert len(archive.paths()) == 9
    shutil.rmtree(point, ignore_errors=True)
    drive.mount(point)
    (point / "10.png").unlink()
    report = archive.ingest()
    assert (report.missing, report.unchanged, report.skipped) == (1, 8, {})


def test_an_unmounted_root_with_a_stray_photo_fails(tmp_path, drive):
    drive.mount(root := tmp_path / "nas")
    Archive().ingest(root, probes="classic")
    drive.unmount()
    draw_files(root, [20])
    report = Archive().ingest()
    assert (report.missing, report.failed) == (0, {root: "nothing is mounted there now"})


def test_an_emptied_folder_is_deleted_unless_it_may_have_been_a_drive(archive, photos, tmp_path):
    migrated = Archive(shutil.copytree(archive.folder, tmp_path / "migrated"))
    sql(migrated, "UPDATE meta SET value = '{}' WHERE key = 'mounts'", write=True)
    for path in (photos / "sub").iterdir():
        path.unlink()
    assert archive.ingest().missing == 2
    assert [migrated.ingest().missing for _ in range(2)] == [0, 0]


@pytest.mark.parametrize("pattern", ["*.png", "*", "{root}", "{root}/*"])
@pytest.mark.parametrize("offline", [False, True])
def test_a_wholly_excluded_root_is_hidden(archive, photos, tmp_path, pattern, offline):
    if offline:
        photos.rename(tmp_path / "away")
    report = archive.ingest(exclude=[pattern.format(root=photos)])
    assert (report.missing, archive.paths()) == (6, [])
    assert offline or not (report.failed or archive.ingest().failed)


def test_two_spellings_of_one_folder_are_one_root(tmp_path, monkeypatch):
    """On a file system that, like macOS's, ignores case and Unicode form, and so is pretended."""
    draw_files(listed := tmp_path / "Köln" / "Photos", [0])
    typed, real = tmp_path / "ko\u0308ln" / "photos", os.stat

    def stat(path, **options):
        text = os.fspath(path)
        for ours in (listed, listed.parent):
            if (
                isinstance(text, str)
                and text.casefold().replace("o\u0308", "ö") == str(ours).casefold()
            ):
                return real(ours, **options)
        return real(path, **options)

    assert folders.absolute(typed) == typed
    monkeypatch.setattr(os, "stat", stat)
    for folder in (listed, typed):
        Archive().ingest(folder, probes="classic")
    assert Archive().info().folders == [listed]
