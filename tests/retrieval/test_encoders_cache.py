"""The built graph's file: damage, folders that refuse it, and what opening it imports."""

import errno
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from support import photo

from nearpix.index.errors import NearpixError
from nearpix.retrieval import folders
from nearpix.retrieval.encoders import graph_cache, runtime
from nearpix.retrieval.encoders.models import DINOV2, Schedule
from nearpix.retrieval.sources.decoding import from_pillow

DAMAGE = {
    "zeroed": lambda data: data[:5_000_000] + bytes(4096) + data[5_004_096:],
    "cut short": lambda data: data[: len(data) // 2],
    "lengthened": lambda data: data + b"\0",
    "empty": lambda data: b"",
}


@pytest.fixture
def built(tmp_path, monkeypatch):
    """A sound graph, in a cache folder of this test's own."""
    original = runtime.prepare(DINOV2, "fast")
    copy = tmp_path / original.relative_to(folders.cache())
    copy.parent.mkdir()
    shutil.copy(original, copy)
    monkeypatch.setenv("NEARPIX_CACHE", str(tmp_path))
    return copy


@pytest.mark.parametrize("damage", DAMAGE)
def test_verify_finds_damage_and_mends_it(built, damage):
    sound = built.read_bytes()
    built.write_bytes(DAMAGE[damage](sound))
    assert not runtime.verify(DINOV2, "fast")
    assert built.read_bytes() == sound
    assert runtime.verify(DINOV2, "fast")


def test_a_damaged_graph_is_never_run(built):
    picture = from_pillow(photo())
    expected = runtime.tokens(replace(DINOV2), picture, "fast").values
    built.write_bytes(DAMAGE["zeroed"](built.read_bytes()))
    not_yet_open = replace(DINOV2)
    np.testing.assert_array_equal(runtime.tokens(not_yet_open, picture, "fast").values, expected)


def test_verify_does_not_build_an_absent_graph(built):
    built.unlink()
    assert runtime.verify(DINOV2, "fast")
    assert not built.exists()


def test_a_sound_graph_needs_no_weights_and_no_writing(built, tmp_path, monkeypatch):
    monkeypatch.setenv("NEARPIX_MODEL", str(tmp_path / "absent"))
    assert runtime.prepare(DINOV2, "fast") == built
    assert list(built.parent.iterdir()) == [built]


@pytest.mark.parametrize("name", ["café 猫", "caf\udce9", "link"], ids=ascii)
def test_a_graph_is_mapped_from_any_folder(built, tmp_path, monkeypatch, name):
    picture = from_pillow(photo())
    expected = runtime.vector(replace(DINOV2), picture, "fast")
    if name == "link":
        (tmp_path / name).symlink_to(tmp_path)
    else:
        shutil.copytree(built.parent, tmp_path / name / "models")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("NEARPIX_CACHE", name)
    np.testing.assert_array_equal(runtime.vector(replace(DINOV2), picture, "fast"), expected)


def test_a_changed_schedule_gets_a_file_of_its_own():
    schedules = Schedule(9), Schedule(9, {5: 60}), Schedule(9, {5: 50})
    assert len({graph_cache.path(DINOV2, schedule) for schedule in schedules}) == 3


def test_of_several_at_once_one_builds_and_clears_what_a_killed_one_left(tmp_path):
    (tmp_path / ".draft-0.onnx").write_bytes(b"half")
    builds = []

    def build():
        builds.append(1)
        return b"graph"

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(graph_cache.ensure, [tmp_path / "g.onnx"] * 4, [build] * 4))
    assert builds == [1]
    assert [path.name for path in tmp_path.glob("*.onnx")] == ["g.onnx"]


def test_an_unusable_cache_folder_is_named(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("NEARPIX_CACHE", str(tmp_path / "file"))
    with pytest.raises(NearpixError, match=r"^cannot keep .*NEARPIX_CACHE.*$") as raised:
        runtime.prepare(DINOV2, "fast")
    assert str(tmp_path / "file") in str(raised.value)


def test_a_full_disk_is_named_and_leaves_no_graph(built, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    built.unlink()
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(NearpixError, match="No space left on device; set NEARPIX_CACHE"):
        runtime.prepare(DINOV2, "fast")
    assert not list(built.parent.glob("*.onnx"))


@pytest.mark.parametrize(
    ("is_built", "unused"),
    [(True, {"cv2", "onnx", "huggingface_hub", "safetensors", "skimage"}), (False, {"skimage"})],
)
def test_running_imports_only_what_it_needs(built, is_built, unused):
    if not is_built:
        built.unlink()
    script = (
        "import sys, numpy\n"
        "from nearpix.retrieval.encoders import models, runtime\n"
        "from nearpix.retrieval.sources.decoding import from_array\n"
        "runtime.vector(models.DINOV2, from_array(numpy.eye(64)), 'fast')\n"
        "print(*sys.modules)"
    )
    modules = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert modules & {"onnxruntime", *unused} == {"onnxruntime"}
