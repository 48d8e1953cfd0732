"""The `clean` command."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scanned_pages import UNCHANGED, page


@pytest.fixture
def desk(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for side, folder, suffix in (0, "before", "png"), (1, "after", "tif"):
        Path(folder).mkdir()
        for number in range(2):
            image = Image.fromarray(page(number)[side][:200, :300])
            image.save(f"{folder}/p.{number}.{suffix}", dpi=(300, 300))
    UNCHANGED.save("same.npz")


def shown(path):
    with Image.open(path) as image:
        return np.asarray(image)


def test_the_command_learns_from_folders_or_pairs_and_cleans(desk, cli):
    assert cli("clean", "--learn", "before", "after", "--model", "a.npz").code == 0
    pairs = [w for n in "01" for w in ("--learn", f"before/p.{n}.png", f"after/p.{n}.tif")]
    assert cli("clean", *pairs, "--model", "b.npz").code == 0
    assert cli("clean", "before/p.0.png", "--model", "a.npz", "--out", "one.tif").code == 0
    assert cli("clean", "before", "--model", "b.npz", "--out", "out").code == 0
    assert sorted(path.name for path in Path("out").iterdir()) == ["p.0.png", "p.1.png"]
    cleaned, text = shown("one.tif"), shown("after/p.0.tif")
    assert np.array_equal(cleaned, shown("out/p.0.png"))
    assert 2 * np.sum(cleaned != text) < np.sum(shown("before/p.0.png") != text)
    Image.fromarray(text).save("fine.png", dpi=(600, 600))
    assert "600 dpi" in cli("clean", "fine.png", "--model", "a.npz", "--out", "out").err


@pytest.mark.parametrize(
    ("line", "code", "cause"),
    [
        ("before/p.0.png --model same.npz --out before/p.0.png", 1, "replaces no file"),
        ("before/p.0.png --model same.npz --out before", 1, "replaces no file"),
        ("--learn before after --model same.npz", 1, "replaces no file"),
        ("--learn before --model new.npz", 2, "takes pairs"),
        ("--learn before after/p.0.tif --model new.npz", 2, "two folders"),
        ("--learn before . --model new.npz", 1, "no file of its name"),
        ("before/p.0.png --model same.npz", 2, "--out"),
        ("before/p.0.png --model same.npz --out a.jpg", 2, "PNG or TIFF"),
        ("before --model same.npz --out a.png", 2, "takes a folder"),
        ("before --model same.npz --out before/clean", 2, "outside"),
        ("before/p.0.png after/p.0.png --model same.npz --out out", 2, "would both"),
        ("gone.png --model same.npz --out a.png", 1, "cannot read gone.png"),
        ("gone.png --model same.npz --out out", 1, "cannot read gone.png"),
        ("before --model before/p.0.png --out out", 1, "no model"),
        ("before --model gone.npz --out out", 1, "gone.npz"),
    ],
)
def test_a_refused_command_changes_no_file(desk, cli, line, code, cause):
    def contents():
        return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}

    before, run = contents(), cli("clean", *line.split())
    assert (run.code, cause in run.err) == (code, True), run.err
    assert contents() == before


def test_a_bad_scan_does_not_stop_the_others(desk, cli):
    Path("before/a.png").write_text("no image")
    run = cli("clean", "before", "--model", "same.npz", "--out", "out")
    assert (run.code, "a.png" in run.err, len(list(Path("out").iterdir()))) == (1, True, 2)
