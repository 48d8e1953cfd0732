"""`eval --task segmentation`, and its metrics."""

import csv

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image
from scipy.io import savemat
from skimage.metrics import variation_of_information
from sklearn.metrics import rand_score

from nearpix.eval import segment_data
from nearpix.eval.benchmarks.segmenters import tuned
from nearpix.eval.segment_metrics import scores
from nearpix.eval.segmenting import Method, chosen
from nearpix.retrieval.segmenters import SEGMENTERS

X = np.mgrid[:40, :60][1]
HALVES, THIRDS = 1 + X // 30, 1 + X // 20
LABELS = arrays(np.int64, (4, 5), elements=st.integers(0, 4))


def covering_by_masks(labels, truth):
    def best(true):
        masks = (labels == value for value in np.unique(labels))
        return max((mask & true).sum() / (mask | true).sum() for mask in masks)

    return sum((truth == value).mean() * best(truth == value) for value in np.unique(truth))


@given(LABELS, st.lists(LABELS, min_size=1, max_size=3))
def test_the_metrics_agree_with_oracles(labels, truths):
    expected = {
        "covering": np.mean([covering_by_masks(labels, truth) for truth in truths]),
        "pri": np.mean([rand_score(labels.ravel(), truth.ravel()) for truth in truths]),
        "vi": np.mean([variation_of_information(labels, truth).sum() for truth in truths]),
    }
    assert scores(labels, truths) == pytest.approx(expected, abs=1e-9)
    assert scores(7 - 10**15 * labels, truths) == pytest.approx(expected, abs=1e-9)


def test_one_pixel_is_a_perfect_match():
    assert scores(np.ones((1, 1)), [np.zeros((1, 1))]) == {"covering": 1, "pri": 1, "vi": 0}


def write(root, name, split="", truths=(HALVES, THIRDS)):
    for folder in ("images", "groundTruth"):
        (root / folder / split).mkdir(parents=True, exist_ok=True)
    colours = np.array([(0, 0, 0), (200, 0, 0), (0, 0, 200)], np.uint8)
    Image.fromarray(colours[HALVES]).save(root / "images" / split / f"{name}.png")
    people = np.empty((1, len(truths)), object)
    people[0] = [{"Segmentation": truth, "Boundaries": truth * 0} for truth in truths]
    savemat(root / "groundTruth" / split / f"{name}.mat", {"groundTruth": people})


@pytest.fixture
def run(cli, tmp_path):
    write(tmp_path / "set", "a")
    write(tmp_path / "set", "b", truths=[HALVES])
    return lambda *more: cli("eval", tmp_path / "set", "--task", "segmentation", *more)


def own(tmp_path, expression):
    (tmp_path / "mine.py").write_text(f"def cut(rgb):\n    return {expression}\n")
    return f"{tmp_path / 'mine.py'}:cut"


def test_ours_and_a_users_own_are_scored_and_drawn(run, tmp_path):
    mine, report = own(tmp_path, "rgb[..., 0] > 0"), tmp_path / "report"
    methods = ["--method", "volume,waterfall", "--method", mine, "--regions", 1]
    whole, waterfall, exact = run(*methods, "--report", report, "--format", "json").json()
    assert (whole["options"]["regions"], waterfall["options"]) == (1, {"levels": 2})
    assert whole["covering"] == pytest.approx(((1 / 2 + 1 / 3) / 2 + 1 / 2) / 2)
    assert exact["covering"] == pytest.approx(((1 + (2 / 3 + 1 / 4 + 2 / 3) / 3) / 2 + 1) / 2)
    assert (exact["images"], exact["regions"], exact["ms"] > 0) == (2, 2, True)
    with open(report / "images.csv") as file:
        assert float(list(csv.DictReader(file))[-1]["covering"]) == 1
    assert "best.png" in (report / "index.html").read_text()
    assert Image.open(report / "worst.png").width > 1000


def test_by_default_every_method_is_scored():
    assert [method.name for method in chosen([])] == list(SEGMENTERS)


def test_the_downloads_layout_gives_the_test_split_or_the_one_named(tmp_path, caplog):
    data = tmp_path / "BSR/BSDS500/data"
    for name, split in ("a", "test"), ("b", "val"), ("c", "test"):
        write(data, name, split)
    (data / "groundTruth/test/c.mat").unlink()
    for root, name in (tmp_path, "a"), (data.parent, "a"), (data, "a"), (data / "images/val", "b"):
        assert [example.truth.stem for example in segment_data.examples(root)] == [name]
    assert "with no .mat file: 1 images" in caplog.text


@pytest.mark.parametrize(
    ("expression", "cause"),
    [
        ("1 / 0", "on a.png: it failed with ZeroDivisionError"),
        ("rgb", "of shape (40, 60), not uint8 of shape (40, 60, 3)"),
        ("None", "must return whole numbers"),
        ("rgb[..., 0] / 255", "must return whole numbers"),
    ],
)
def test_a_users_faulty_segmenter_is_named(run, tmp_path, expression, cause):
    done = run("--method", own(tmp_path, expression))
    assert (done.code, cause in done.err, "mine.py:cut" in done.err) == (1, True, True)


@pytest.mark.parametrize(
    ("truths", "cause"),
    [([HALVES.T], "has a segmentation of 40 x 60"), ([], "must hold"), (None, "cannot read")],
)
def test_a_faulty_truth_is_named(run, tmp_path, truths, cause):
    write(tmp_path / "set", "a", truths=truths or [])
    if truths is None:
        (tmp_path / "set/groundTruth/a.mat").write_bytes(b"not MATLAB's")
    done = run("--method", "volume")
    assert (done.code, cause in done.err, "a.mat" in done.err) == (1, True, True)


def test_wrong_requests_are_refused(run, cli, tmp_path):
    assert "--levels is not an option of volume" in run("--method", "volume", "--levels", 1).err
    assert "unknown method" in run("--method", "snail").err
    assert "takes no --measure" in run("--measure", "tnm").err
    assert "takes no --index" in run("--index", tmp_path).err
    assert "takes no --regions" in cli("eval", tmp_path, "--regions", 3).err
    assert "needs the folders" in cli("eval", tmp_path, "--task", "segmentation").err


def test_the_benchmarks_search_climbs_to_the_best_settings():
    best = tuned(
        lambda **options: Method("", None, options),
        {"a": range(9), "b": range(9)},
        lambda method: -abs(method.options["a"] - 8) - abs(method.options["b"] - 1),
    )
    assert best.options == {"a": 8, "b": 1}
