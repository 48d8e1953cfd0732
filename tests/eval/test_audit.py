"""The audit from end to end, on drawings with planted faults."""

import csv
import io
import os
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageFilter
from skimage import data
from support import draw_files, drawing, photo

from nearpix.cli import main
from nearpix.eval import datasets
from nearpix.eval.audit import audit, quality


@pytest.fixture(autouse=True)
def _command(monkeypatch):
    monkeypatch.setitem(main.COMMANDS, "audit", "auditing:audit")


@pytest.fixture(scope="module")
def faulty(tmp_path_factory):
    root = tmp_path_factory.mktemp("faulty")
    for number, folder in enumerate(("train/a", "train/b", "test/a", "test/b")):
        draw_files(root / folder, range(5 * number, 5 * number + 5))
    shutil.copy(root / "train/a/0.png", root / "test/a/leak.png")
    shutil.copy(root / "train/a/1.png", root / "train/a/=<b>twin.png")
    photo("coffee.png").save(root / "test/b/large.png")
    photo("coffee.png", 200).save(root / "train/b/small.jpg", quality=90)
    drawing(30).filter(ImageFilter.GaussianBlur(4)).save(root / "train/a/soft.png")
    drawing(31).point(lambda level: level // 8).save(root / "train/a/dim.png")
    Image.new("RGB", (90, 90), "white").save(root / "train/b/blank.png")
    (root / "train/b/empty.jpg").touch()
    photo().save(whole := root / "train/b/whole.jpg")
    (root / "train/b/cut.jpg").write_bytes(whole.read_bytes()[:15_000])
    return root


def problems(done, *ignored):
    found = (one for one in done.findings if one.problem not in ignored)
    return {one.path.relative_to(done.data.root).as_posix(): one.problem for one in found}


def test_each_planted_fault_is_named_and_nothing_else(faulty, cli):
    run = cli("audit", faulty, "--probes", "classic", "--format", "json")
    lines = run.json()
    assert {Path(line["path"]).stem: line["problem"] for line in lines} == {
        "leak": "leak",
        "large": "leak",
        "=<b>twin": "copy",
        "soft": "blurred",
        "dim": "dark",
        **dict.fromkeys(("blank", "empty", "cut"), "damaged"),
    }
    sureness = [line["sureness"] for line in lines]
    assert sureness == sorted(sureness, reverse=True)
    others = {Path(line["path"]).stem: Path(line["other"]).stem for line in lines if line["other"]}
    assert others == {"leak": "0", "large": "small", "=<b>twin": "1"}
    assert "2 leak, 1 copy, 3 damaged" in run.err
    assert "too few or too alike" in run.err
    assert not Path(os.environ["NEARPIX_INDEX"]).exists()


def test_the_table_the_csv_and_the_report(faulty, cli, tmp_path):
    command = "audit", faulty, "--probes", "classic"
    assert "in test and in train: the same bytes as train/a/0.png" in cli(*command).out
    run = cli(*command, "--format", "csv", "--top", 2, "--report", tmp_path / "out")
    assert len(list(csv.DictReader(io.StringIO(run.out)))) == 2
    assert len((tmp_path / "out/findings.csv").read_text().splitlines()) == 1 + 8
    html = (tmp_path / "out/index.html").read_text()
    assert "&lt;b&gt;twin" in html and "<b>" not in html
    for problem in ("leak", "copy", "damaged", "blurred", "dark"):
        assert f'src="{problem}.png"' in html
        Image.open(tmp_path / f"out/{problem}.png").verify()
    assert "holds other files" in cli(*command, "--report", faulty).err


def test_files_are_measured_once_until_they_change(tmp_path, monkeypatch):
    first, *_ = draw_files(tmp_path / "set", range(1000, 1005))
    measured, measure = [], quality._measure
    monkeypatch.setattr(quality, "_measure", lambda job: measured.extend(job) or measure(job))
    assert audit(tmp_path / "set", "classic").findings == []
    drawing(9).filter(ImageFilter.GaussianBlur(4)).save(first)
    done = audit(tmp_path / "set", "classic")
    assert (problems(done), measured[5:]) == ({first.name: "blurred"}, [first])
    assert "Labels were not checked" in done.notes[0]
    next(done.archive.folder.glob("*/audit-*")).write_bytes(b"PK\x03\x04 broken")
    assert audit(tmp_path / "set", "classic").findings == done.findings


@pytest.mark.parametrize("folders", [("train/a", "train/b"), ("train", "train")])
def test_a_leak_into_a_split_without_labels(tmp_path, folders):
    root = tmp_path / "set"
    first, _ = draw_files(root / folders[0], range(2))
    draw_files(root / folders[1], range(2, 4))
    draw_files(root / "test", range(4, 6))
    shutil.copy(first, root / "test/again.png")
    assert problems(audit(root, "classic")) == {"test/again.png": "leak"}


def test_folders_with_next_to_nothing(tmp_path, cli):
    (root := tmp_path / "set").mkdir()
    assert "there are no images" in cli("audit", root).err
    assert cli("audit", tmp_path / "absent").code == 1
    (root / "a.jpg").write_text("no picture")
    run = cli("audit", root, "--probes", "classic", "--report", tmp_path / "out")
    assert (run.code, run.out.split()[4]) == (0, "damaged")
    Image.new("RGB", (1, 1)).save(root / "b.png")
    assert problems(audit(root, "classic")) == {"a.jpg": "damaged", "b.png": "damaged"}
    drawing(0).save(root / "c.png")
    assert len(audit(root, "classic").findings) == 2


def test_a_class_that_is_meant_to_be_dark_is_not_named(tmp_path):
    draw_files(tmp_path / "set/day", range(6))
    for path in draw_files(tmp_path / "set/night", range(6, 11)):
        Image.open(path).point(lambda level: level // 6).save(path)
    assert problems(audit(tmp_path / "set", "classic")) == {}


def test_a_wrong_label_and_a_stray_with_the_real_model(tmp_path, cli):
    root = tmp_path / "set"
    draw_files(root / "shapes", range(12))
    for name in ("brick", "grass"):
        (root / name).mkdir()
        for y, x in np.ndindex(3, 4):
            tile = getattr(data, name)()[128 * y :, 128 * x :][:128, :128]
            Image.fromarray(tile).save(root / name / f"{y}{x}.png")
    (root / "grass/00.png").rename(root / "brick/moved.png")
    photo().save(root / "shapes/stray.png")
    done = audit(root)
    found = {(one.path.stem, one.problem): one for one in done.findings}
    assert found["moved", "label"].likelier == "grass"
    assert ("stray", "odd") in found
    assert {stem for stem, problem in found if problem == "label"} <= {"moved", "stray"}
    assert cli("audit", root, "--report", tmp_path / "out").code == 0
    assert (tmp_path / "out/label.png").exists()

    given = datasets.load(root)
    alone = replace(given, classes=[*given.classes, "people"], labels=given.labels.copy())
    alone.labels[given.paths.index(root / "shapes/stray.png")] = len(given.classes)
    done = audit(alone)
    assert "stray" not in {one.path.stem for one in done.findings}
    assert "1 of 4" in done.notes[0]
