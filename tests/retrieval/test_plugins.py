import numpy as np
import pytest
from support import drawing

from nearpix.retrieval import Archive, NearpixError, compare, describe

MINE = """
from pathlib import Path
Path(__file__).with_name("loaded").touch()

def rows(rgb):
    return rgb.mean(axis=1)[::40] / {scale}

def gap(x, x_weights, y, y_weights):
    return 1 / (1 + abs(x_weights @ x - y_weights @ y).sum())
"""


@pytest.fixture
def mine(tmp_path):
    (path := tmp_path / "mine.py").write_text(MINE.format(scale=255))
    return path


def test_own_probes_and_measure_and_an_edit_to_them(archive, photos, mine):
    def expected(result, scale):
        x, y = (
            describe(image).rgb.mean(axis=1)[::40] / scale for image in (drawing(9), result.path)
        )
        return 1 / (1 + np.abs(x.mean(axis=0) - y.mean(axis=0)).sum())

    for scale in (255, 100):
        mine.write_text(MINE.format(scale=scale))
        found = archive.query(drawing(9), probes=f"{mine}:rows", measure=f"{mine}:gap")
        assert found.nearness == pytest.approx(
            [expected(result, scale) for result in found], abs=1e-5
        )
    built_in = archive.query(photos / "0.png", probes=f"{mine}:rows", measure="hausdorff")[1]
    pair = compare(photos / "0.png", built_in.path, probes=f"{mine}:rows")
    assert built_in.nearness == pytest.approx(pair["hausdorff"])


def test_a_change_outside_a_probes_file_is_noticed(archive, mine):
    mine.write_text(MINE.format(scale='int(Path(__file__).with_name("scale").read_text())'))
    for scale in ("255", "100"):
        mine.with_name("scale").write_text(scale)
        best = Archive().query(drawing(9), probes=f"{mine}:rows", measure="hausdorff")[0]
        pair = compare(drawing(9), best.path, probes=f"{mine}:rows")
        assert best.nearness == pytest.approx(pair["hausdorff"])


def test_an_index_never_names_code(photos, mine, tmp_path):
    Archive().ingest(photos, probes="classic")
    Archive().query(photos / "0.png", probes=f"{mine}:rows")
    (tmp_path / "loaded").unlink()
    mine.write_text(MINE.format(scale=1))
    Archive().ingest()
    Archive().query(photos / "0.png")
    assert not (tmp_path / "loaded").exists()
    assert not any(
        b"mine.py" in path.read_bytes() for path in Archive().folder.rglob("*") if path.is_file()
    )


@pytest.mark.parametrize(
    ("option", "source", "message"),
    [
        ("probes", "def f(:", "SyntaxError"),
        ("probes", "g = 1", "has no function 'f'"),
        ("probes", "def f(rgb):\n    return 1 / 0", r"ZeroDivisionError.*line 2"),
        ("probes", "f = lambda rgb: rgb", r"must return \(parts, probes\)"),
        ("probes", "f = lambda rgb: [[float('nan')]]", "finite"),
        ("probes", "f = lambda rgb: rgb[:2, :, 0]", "equally many"),
        ("measures", "f = lambda *sets: 7", r"in \[0, 1\]"),
    ],
)
def test_a_faulty_plugin_is_explained(mine, option, source, message):
    mine.write_text(source)
    options = {"probes": "classic"} | {option: f"{mine}:f" if option == "probes" else [f"{mine}:f"]}
    with pytest.raises(NearpixError, match=message):
        compare(drawing(0), drawing(1, (50, 90)), **options)
