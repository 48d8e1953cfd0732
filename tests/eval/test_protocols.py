"""The published protocols, against plain versions of their rules and against `query` itself."""

import json
import shutil
from itertools import product

import numpy as np
import pytest
from eval_shortcuts import few_timed_queries, lend_descriptions  # noqa: F401
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.metrics import precision_recall_curve

from nearpix.eval import comparisons, datasets, metrics
from nearpix.eval.experiment import Plan, evaluate
from nearpix.retrieval import NearpixError


def with_vectors(root, names, groups, noise=1.0, seed=0):
    """Empty images, a rival's noisy vectors of their groups, and each image's order by cosine."""
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    random = np.random.default_rng(seed)
    vectors = random.normal(size=(max(groups) + 1, 8))[groups]
    vectors += noise * random.normal(size=vectors.shape)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    np.savez(file := root.parent / f"rival{seed}.npz", path=names, vector=vectors)
    return file, np.argsort(-vectors @ vectors.T).tolist()


def area_by_trapezoids(order, right, junk=()):
    """Under precision against recall, from the point (0, 1)."""
    hits = np.cumsum([image in right for image in order if image not in junk])
    return np.trapezoid([1, *hits / np.arange(1, len(hits) + 1)], [0, *hits / len(right)])


@pytest.fixture
def line(cli):
    def run(*arguments):
        done = cli("eval", *arguments, "--format", "json")
        assert done.code == 0, done.err
        return done.json()[-1] | {"said": done.err}

    return run


def test_holidays(tmp_path, line):
    groups = [g for g in range(12) for _ in range(2 + g % 3)]
    names = [f"{1000 + g}{groups[:i].count(g):02}.jpg" for i, g in enumerate(groups)]
    file, orders = with_vectors(tmp_path / "set", names, groups)
    areas = [
        area_by_trapezoids(orders[q], {i for i, o in enumerate(groups) if o == g} - {q}, {q})
        for g, q in ((g, groups.index(g)) for g in range(12))
    ]
    ours = line(tmp_path / "set", "--vectors", file)
    assert (ours["protocol"], ours["queries"], ours["partial"]) == ("holidays", 12, True)
    assert ours["map"] == pytest.approx(np.mean(areas)) and 0.1 < ours["map"] < 0.95
    assert "only part of the published 1,491" in ours["said"]


@pytest.mark.parametrize(
    ("name", "size", "depth", "key", "scale"),
    [
        (lambda i: f"full/ukbench{i:05}.jpg", 4, 4, "ns_score", 1),
        (
            lambda i: f"{['bat', 'Bone', 'device0'][i // 20]}-{i % 20 + 1}.gif",
            20,
            40,
            "bulls_eye",
            20,
        ),
    ],
    ids=["ukbench", "mpeg-7"],
)
def test_scores_that_count_the_query(tmp_path, line, name, size, depth, key, scale):
    groups = [i // size for i in range(60)]
    file, orders = with_vectors(tmp_path / "set", [*map(name, range(60))], groups, noise=1.5)
    hits = [sum(groups[i] == groups[q] for i in orders[q][:depth]) for q in range(60)]
    assert line(tmp_path / "set", "--vectors", file)[key] == pytest.approx(np.mean(hits) / scale)
    assert min(hits) < size


def test_queries_search_only_the_gallery(tmp_path, line):
    groups = [i % 3 for i in range(24)]
    names = [f"{'query' if i < 6 else 'gallery'}/c{g}/{i}.jpg" for i, g in enumerate(groups)]
    file, orders = with_vectors(tmp_path / "set", names, groups)
    firsts = [groups[next(i for i in orders[q] if i >= 6)] == groups[q] for q in range(6)]
    ours = line(tmp_path / "set", "--vectors", file)
    assert (ours["protocol"], ours["queries"]) == ("query-gallery", 6)
    assert (ours["precision_at"]["1"], ours["recall_at"]["20"]) == (np.mean(firsts), 1)
    assert line(tmp_path / "set", "--vectors", file, "--per-class", 2)["images"] == 12


SHOWN = [{"car"}, {"car", "tree"}, {"tree"}, {"sky"}, {"sky", "car"}, {"sky"}, {"tree", "sky"}]
CLASSES = ["car", "sky", "tree"]
SEVERAL = {
    "bars": ["file,label", *(f"p{i}.jpg,{'|'.join(s)}" for i, s in enumerate(SHOWN))],
    "semicolons": ["file,tags", *(f"p{i}.jpg,{'; '.join(s)}" for i, s in enumerate(SHOWN))],
    "lines": [f"p{i}.jpg,{one}" for i, s in enumerate(SHOWN) for one in s],
    "columns": ["file,car,sky,tree"]
    + [f"p{i}.jpg," + ",".join(str(int(c in s)) for c in CLASSES) for i, s in enumerate(SHOWN)],
}


@pytest.mark.parametrize("form", [*SEVERAL, "voc"])
def test_a_result_is_right_if_it_shares_a_label(tmp_path, line, form):
    from sklearn.metrics import average_precision_score

    root = tmp_path / "set"
    file, orders = with_vectors(root / "JPEGImages", [f"p{i}.jpg" for i in range(7)], [0] * 7)
    if form == "voc":
        (root / "ImageSets").mkdir()
        for name in CLASSES:
            marks = (f"p{i} {1 if name in s else -1}" for i, s in enumerate(SHOWN))
            (root / f"ImageSets/{name}_trainval.txt").write_text("\n".join(marks), "utf-16")
    else:
        (root / "labels.csv").write_text("\n".join(SEVERAL[form]))
    precisions = [
        average_precision_score([bool(SHOWN[i] & SHOWN[q]) for i in orders[q][1:]], -np.arange(6))
        for q in range(7)
    ]
    ours = line(root, "--vectors", file)
    assert list(ours["classes"]) == CLASSES
    assert ours["map"] == pytest.approx(np.mean(precisions))


@pytest.fixture
def landmarks(classes, tmp_path):
    """`classes` in Oxford's layout: for each query, its image, box, right answers and junk."""
    shutil.copytree(classes, tmp_path / "oxford/images")
    (gt := tmp_path / "oxford/gt").mkdir()
    topics = {}
    for name in ("coffee", "rocket", "chelsea"):
        right, junk = [f"{name}{i}" for i in (0, 1, 2, 5)] + ["astronaut1"], [f"{name}3"]
        (gt / f"{name}_1_query.txt").write_text(f"oxc1_{name}0 10.5 20 110.5 120\r\n")
        for kind, some in (("good", right[:2]), ("ok", [*right[2:], "lost"]), ("junk", junk)):
            (gt / f"{name}_1_{kind}.txt").write_text("\n".join(some))
        topics[f"{name}_1"] = classes / name / f"{name}0.jpg", (10.5, 20, 100, 100), right, junk
    return gt.parent, topics


def test_oxford_scores_the_boxes_that_query_is_given(landmarks, learned, line, tmp_path):
    root, topics = landmarks
    lend_descriptions(learned, root)
    areas = [
        area_by_trapezoids([r.path.stem for r in learned.query(image, box=box, top=30)], *judged)
        for image, box, *judged in topics.values()
    ]
    ours = line(root, "--report", tmp_path / "report")
    assert (ours["protocol"], ours["map"]) == ("oxford", pytest.approx(np.mean(areas)))
    assert "3 of the 55 queries" in ours["said"] and "1 right answers are absent" in ours["said"]
    (root / "gt/coffee_1_query.txt").write_text("oxc1_coffee0 10 20 5 120")
    with pytest.raises(NearpixError, match=r"coffee_1_query\.txt must hold"):
        datasets.load(root)


def test_a_rival_brings_the_vectors_of_its_boxes(landmarks, line, tmp_path):
    root, topics = landmarks
    paths, random = datasets.load(root).paths, np.random.default_rng(0)
    vectors, boxes = np.split(random.normal(size=(33, 6)), [30])
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    arrays = {"path": [*map(str, paths)], "vector": vectors}
    np.savez(file := tmp_path / "rival.npz", **arrays, query=[*topics], query_vector=boxes)
    areas = [
        area_by_trapezoids([paths[i].stem for i in np.argsort(-vectors @ box)], *topic[2:])
        for box, topic in zip(boxes, topics.values(), strict=True)
    ]
    assert line(root, "--vectors", file)["map"] == pytest.approx(np.mean(areas))
    np.savez(file, **arrays)
    assert "whole images stand for its boxes" in line(root, "--vectors", file)["said"]


CAPTIONS = [
    ("chelsea0.jpg", "A cat, seen from close by."),
    ("chelsea0.jpg", "green eyes"),
    ("coffee1.jpg", "un café"),
    ("coffee2.jpg", "a spoon on a saucer"),
    ("rocket2.jpg", "a launch pad at dusk"),
    ("astronaut0.jpg", "a red sofa"),
]


@pytest.mark.parametrize("form", ["csv", "coco"])
def test_captions_are_ranked_as_query_ranks_words(classes, learned, tmp_path, line, cli, form):
    shutil.copytree(classes, (root := tmp_path / "set") / "val2017")
    names = sorted({name for name, _ in CAPTIONS})
    if form == "csv":
        rows = [f'{name};"{text}"' for name, text in CAPTIONS]
        (root / "captions.csv").write_text("\r\n".join(["Image;Caption", *rows]), "cp1252")
    else:
        (root / "annotations").mkdir()
        content = {
            "images": [{"id": i, "file_name": n} for i, n in enumerate([*names, "absent.jpg"])],
            "annotations": [{"image_id": names.index(n), "caption": t} for n, t in CAPTIONS],
        }
        (root / "annotations/captions_val2017.json").write_text(json.dumps(content))
    found = ([r.path.name for r in learned.query(text=text, top=30)] for _, text in CAPTIONS)
    ranks = [[n for n in f if n in names].index(c[0]) for f, c in zip(found, CAPTIONS, strict=True)]
    ours = line(root, "--report", tmp_path / "report")
    assert (ours["protocol"], ours["queries"], ours["partial"]) == ("captions", 6, form == "coco")
    assert ours["recall_at"]["1"] == pytest.approx(np.mean(np.equal(ranks, 0)))
    assert ours["map"] == pytest.approx(np.mean(1 / np.add(ranks, 1)))
    assert "words alone" in cli("eval", root, "--measure", "tnm").err
    assert "does not suit" in cli("eval", root, "--protocol", "held-out").err
    np.savez(file := tmp_path / "rival.npz", path=names, vector=np.eye(5))
    assert "query_vector" in cli("eval", root, "--vectors", file).err


def test_recognition_keeps_the_users_splits(classes, tmp_path, line):
    for path in classes.glob("*/*.jpg"):
        folder = tmp_path / "set" / ("test" if path.stem[-1] == "5" else "train") / path.parent.name
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, folder)
    ours = line(tmp_path / "set", "--task", "recognition", "--report", tmp_path / "out")
    assert (ours["training_images"], ours["test_images"]) == (25, 5)
    rows = [row.split(",") for row in (tmp_path / "out/files.csv").read_text().splitlines()[1:]]
    assert all(("/set/test/" in path) == (use == "test") for path, use, _ in rows)


def test_two_systems_get_a_paired_difference(tmp_path, cli):
    groups = [i % 6 for i in range(60)]
    root, names = tmp_path / "set", [f"c{g}/{i}.jpg" for i, g in enumerate(groups)]
    files = [with_vectors(root, names, groups, noise, s)[0] for s, noise in enumerate((2, 0.7))]
    experiment = evaluate(root, Plan(vectors=files))
    first, second = (scores.column("average_precision") for scores in experiment.scores)
    arguments = "eval", root, "--vectors", files[0], "--vectors", files[1]
    lines = cli(*arguments, "--format", "json").json()
    assert (len(lines), lines[0]["against"]) == (2, [])
    (against,), test = lines[1]["against"], stats.ttest_rel(second, first)
    assert against["difference"] == pytest.approx(lines[1]["map"] - lines[0]["map"])
    assert against["interval"] == pytest.approx(tuple(test.confidence_interval()), abs=0.01)
    assert max(against["p"], test.pvalue) < 0.001
    assert against["gained"][0]["query"] == experiment.data.name((second - first).argmax())
    table = cli(*arguments, "--report", tmp_path / "out").out
    assert against["gained"][0]["query"] in table and "P at" not in table
    assert (tmp_path / "out/2-gained.png").exists()
    assert "P at 0.7" in cli(*arguments, "--threshold", 0.7).out
    (same,) = evaluate(root, Plan(vectors=files[:1] * 2)).differences
    assert (same.p, same.interval) == (1, (0, 0))


@given(st.lists(st.integers(-5, 5), min_size=1, max_size=9))
def test_the_sign_flip_test_counts_every_flip(values):
    sums = np.abs(np.array(list(product((-1, 1), repeat=len(values)))) @ values)
    expected = np.mean(sums >= abs(sum(values)))
    assert metrics.sign_flip_test(np.array(values, float), 0) == pytest.approx(expected)


def test_holms_correction():
    adjusted = comparisons.holm(np.array([0.01, 0.04, 0.03, 0.005, 0.9]))
    assert adjusted == pytest.approx([0.04, 0.09, 0.09, 0.025, 0.9])


@given(st.lists(st.tuples(st.integers(0, 16), st.booleans()), min_size=1).filter(lambda r: r[0][1]))
def test_the_best_threshold_is_scikit_learns(results):
    steps, relevant = map(np.array, zip(*results, strict=True))
    (tally := metrics.Tally()).add(steps / 16, relevant)
    precision, recall, _ = precision_recall_curve(relevant, steps)
    best = tally.best_threshold()
    f1 = 2 * precision * recall / np.maximum(precision + recall, 1e-12)
    assert best["f1"] == pytest.approx(f1.max())
    assert best["precision"] == pytest.approx(relevant[steps / 16 >= best["nearness"]].mean())
