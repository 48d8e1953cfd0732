"""A user's encoder or vectors, scored by `eval` as `query` ranks with them."""

import shutil

import numpy as np
import pytest
from eval_shortcuts import few_timed_queries  # noqa: F401
from own_models import encoder
from sklearn.metrics import average_precision_score

from nearpix.retrieval import Archive


@pytest.fixture(scope="module")
def classes(classes, tmp_path_factory):
    """Only three of each."""
    root = tmp_path_factory.mktemp("few") / "classes"
    return shutil.copytree(classes, root, ignore=shutil.ignore_patterns("*[3-5].jpg"))


def by_plain_queries(archive, **options):
    def precision(path):
        found = archive.query(path, top=99, include_self=False, **options)
        return average_precision_score(
            [r.path.parent == path.parent for r in found], -np.arange(14)
        )

    return np.mean([precision(path) for path in archive.paths()])


@pytest.mark.parametrize("kind", ["encoder", "vectors"])
def test_from_a_file_or_from_the_users_index(classes, tmp_path, cli, kind):
    if kind == "encoder":
        file = encoder(tmp_path / "mine.onnx", "parts")
    else:
        paths, random = sorted(classes.glob("*/*.jpg")), np.random.default_rng(0)
        parts = random.normal(size=(15, 3, 5)) + np.eye(5).repeat(3, axis=0)[:, None]
        np.savez(file := tmp_path / "mine.npz", path=[*map(str, paths)], vector=parts)
    scored = (
        "eval",
        classes,
        "--probes",
        "mine",
        "--measure",
        "default,hausdorff",
        "--format",
        "json",
    )
    from_file = cli(*scored, f"--{kind}", file).json()
    assert cli("ingest", classes, "--probes", "classic", f"--{kind}", file).code == 0
    file.unlink()
    expected = [by_plain_queries(Archive(), probes="mine", measure=m) for m in (None, "hausdorff")]
    for lines in (from_file, cli(*scored).json()):
        assert [line["map"] for line in lines] == pytest.approx(expected, abs=1e-3)
    assert expected[0] != expected[1]


def test_an_encoder_stands_beside_our_probes(classes, tmp_path, cli):
    file = encoder(tmp_path / "mine.onnx", "vector")
    lines = cli(
        "eval", classes, "--encoder", file, "--probes", "classic", "--format", "json"
    ).json()
    assert [line["probes"] for line in lines] == ["classic", "mine"]
    assert lines[1]["against"][0]["name"] == "classic default"
    assert "unknown" in cli("eval", classes, "--probes", "other").err
