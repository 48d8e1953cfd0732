"""Deleting what `extras` lists loses nothing."""

import os
import shutil
import subprocess
import sys
from contextlib import ExitStack
from dataclasses import replace
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import draw_files

from nearpix.retrieval import Archive
from nearpix.retrieval.duplicates.aliases import FileSet, Identity, may_be_aliases
from nearpix.retrieval.duplicates.extras import extras
from nearpix.retrieval.sources import hashing
from nearpix.retrieval.sources.companions import Companions

SECOND = 10**9
FILE = Identity(1, 10, 500, modified_ns=100 * SECOND, changed_ns=901 * SECOND + 7, trusted=True)
LONG = "a photo with a name that is too long for Takeout to keep"


def listed(*paths, others=()):
    kinds, hashes = (
        ["keep"] + ["identical"] * (len(paths) - 1),
        [hashing.sha256(paths[0])] * len(paths),
    )
    group = SimpleNamespace(keep=paths[0], paths=paths, kinds=kinds, sha256s=hashes)
    return list(extras([group], [*paths, *others]))


@pytest.fixture
def mount():
    with ExitStack() as mounted:

        def mount(target, *arguments):
            target.mkdir()
            if sys.platform != "linux" or subprocess.call(["mount", *arguments, target]):
                pytest.skip("mounting is not allowed")
            mounted.callback(subprocess.check_call, ["umount", target])
            return target

        yield mount


@pytest.mark.parametrize("kind", ["bind", "overlay"])
def test_a_folder_and_a_mount_of_it(kind, mount, tmp_path, cli):
    disk = mount(tmp_path / "disk", "-t", "tmpfs", "none")
    files = draw_files(disk / "photos", range(3))
    (disk / "empty").mkdir()
    overlay = ["-t", "overlay", "none", "-o", f"lowerdir={disk}/photos:{disk}/empty"]
    view = mount(tmp_path / "view", *(["--bind", disk / "photos"] if kind == "bind" else overlay))
    Archive().ingest(disk / "photos", view, probes="classic")
    assert len(cli("duplicates", "--format", "json").json()) == len(files)
    assert cli("duplicates", "--extras", "-0").out == ""


@pytest.mark.parametrize(
    ("differences", "alias"),
    [
        ({}, True),
        ({"inode": 11}, False),
        ({"device": 2, "inode": 11}, True),
        ({"device": 2, "inode": 11, "changed_ns": 900 * SECOND}, True),
        ({"device": 2, "inode": 11, "changed_ns": 903 * SECOND}, True),
        ({"device": 2, "inode": 11, "changed_ns": 904 * SECOND}, False),
        ({"device": 2, "changed_ns": 2000 * SECOND}, True),
        ({"device": 2, "inode": 11, "changed_ns": 100 * SECOND, "trusted": False}, True),
        ({"device": 2, "inode": 11, "changed_ns": 100 * SECOND}, False),
        ({"device": 2, "inode": 11, "changed_ns": 2000 * SECOND, "trusted": False}, False),
    ],
    ids=[
        "hard link",
        "copy made at once",
        "union pool",
        "clock rounded down",
        "clock rounded up",
        "later copy on another disk",
        "overlay after chmod",
        "share with no change time",
        "camera card",
        "later copy on a share",
    ],
)
def test_what_may_be_the_same_file(differences, alias):
    other = replace(FILE, **differences)
    assert (may_be_aliases(FILE, other), may_be_aliases(other, FILE)) == (alias, alias)


def test_inodes_that_a_share_makes_up_prove_nothing():
    shared = replace(FILE, trusted=False)
    assert may_be_aliases(shared, replace(shared, inode=11))


TIMES = st.integers(0, 20).map(lambda halves: halves * SECOND // 2)
IDENTITIES = st.builds(
    lambda device, inode, *times: Identity(device, inode, 500, *times, trusted=device < 2),
    *(st.integers(0, 3), st.integers(0, 5), TIMES, TIMES),
)


@given(st.lists(IDENTITIES, max_size=3), st.lists(IDENTITIES, min_size=20))
def test_a_file_set_agrees_with_comparing_every_pair(members, others):
    files = FileSet()
    for member in members:
        files.add(member)
    for file in others:
        assert files.may_hold(file) == any(may_be_aliases(file, member) for member in members)


def test_copies_made_at_once_are_all_listed(tmp_path):
    (keeper,) = draw_files(tmp_path, [0])
    copies = [shutil.copy2(keeper, tmp_path / f"copy {i}.png") for i in range(20)]
    assert listed(keeper, *copies) == copies


def test_no_other_name_for_a_file_that_stays_or_is_listed(tmp_path):
    (keeper,) = draw_files(tmp_path, [0])
    copy, second_name = shutil.copy(keeper, tmp_path / "a.png"), tmp_path / "b.png"
    os.link(copy, second_name)
    assert listed(keeper, copy, second_name) == [copy]
    assert listed(keeper, copy, others=[second_name]) == []
    (tmp_path / "b.xmp").touch()
    assert listed(keeper, copy, second_name) == []


@pytest.mark.parametrize(
    ("photo", "companion"),
    [
        *(("IMG_1.jpg", f"IMG_1.{end}") for end in ("MOV", "mp4", "xmp", "AAE", "json", "NEF")),
        *(("IMG_1.JPG", f"img_1.jpg.{end}") for end in ("xmp", "pp3", "out.pp3", "dop", "json")),
        ("IMG_1.jpg", "IMG_1.jpg.supplemental-metadata.json"),
        ("IMG_1.jpg", "IMG_1.jpg.supplemental-me.json"),
        ("IMG_1.jpg", "IMG_1.jpg..json"),
        ("IMG_1(2).jpg", "IMG_1.jpg(2).json"),
        ("IMG_1(2).jpg", "IMG_1.jpg.supplemental-metadata(2).json"),
        ("IMG_1(2).jpg", "IMG_1(2).jpg.supplemental-metadata.json"),
        ("IMG_1-edited.jpg", "IMG_1.jpg.json"),
        (f"{LONG}.jpg", f"{LONG[:46]}.json"),
        ("IMG_1.NEF.jpg", "IMG_1.NEF"),
        ("IMG_1.NEF", "IMG_1.xmp"),
        ("IMG_E0001.HEIC", "IMG_0001.AAE"),
        ("IMG_1.HEIC", "IMG_1_HEVC.MOV"),
        ("PXL_1.MP.jpg", "PXL_1.MP"),
        ("PXL_1.RAW-01.MP.COVER.jpg", "PXL_1.RAW-02.ORIGINAL.dng"),
        ("caf\u00e9.jpg", "cafe\u0301.xmp"),
    ],
)
def test_a_file_with_a_companion_is_not_listed(photo, companion, tmp_path):
    (keeper,) = draw_files(tmp_path, [0])
    copy = shutil.copy(keeper, tmp_path / photo)
    assert listed(keeper, copy) == [copy]
    (tmp_path / companion).touch()
    assert Companions().of(copy) == [tmp_path / companion]
    assert listed(keeper, copy) == []


def test_the_companions_of_other_photos_do_not_count(tmp_path):
    for name in ("a.xmp", "a.jpg.json", "a(1).png", "a(1).png.xmp", "a(1)2.mov", "a.jpg(2).json"):
        (tmp_path / name).touch()
    assert Companions().of(tmp_path / "a(1).jpg") == []
