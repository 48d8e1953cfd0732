import csv
import json
import shutil

import numpy as np
import pytest
import pytrec_eval
from eval_shortcuts import few_timed_queries, lend_descriptions  # noqa: F401
from hypothesis import given
from hypothesis import strategies as st
from support import draw_files

from nearpix.eval import datasets, metrics, protocols, scoring
from nearpix.eval.described import Work
from nearpix.eval.experiment import Plan, evaluate
from nearpix.retrieval import Archive, NearpixError, compare
from nearpix.retrieval.encoders.models import DINOV2
from nearpix.retrieval.ingest import pipeline
from nearpix.retrieval.search import verified

CUTS = ",".join(map(str, metrics.CUTS))
ASKED = {"map", f"P.{CUTS}", f"recall.{CUTS}", "iprec_at_recall"}


@given(st.lists(st.booleans(), min_size=1, max_size=150).filter(any))
def test_metrics_are_trec_evals(flags):
    judge = pytrec_eval.RelevanceEvaluator(
        {"q": {str(i): int(f) for i, f in enumerate(flags)}}, ASKED
    )
    theirs = judge.evaluate({"q": {str(i): -float(i) for i in range(len(flags))}})["q"]
    relevant = np.array(flags)
    assert metrics.average_precision(relevant) == pytest.approx(theirs["map"])
    assert metrics.hits_at_cuts(relevant) / metrics.CUTS == pytest.approx(
        [theirs[f"P_{k}"] for k in metrics.CUTS]
    )
    ends = [theirs[f"iprec_at_recall_{level}"] for level in ("0.00", "0.50", "1.00")]
    assert metrics.interpolated_precision(relevant)[::10] == pytest.approx(ends)


def test_the_bootstrap_interval_is_near_the_normal_one():
    values = np.random.default_rng(0).normal(size=400)
    reach = 1.96 * values.std() / 20
    assert metrics.interval(values, 0) == pytest.approx(
        (values.mean() - reach, values.mean() + reach), abs=0.015
    )


@pytest.mark.parametrize("protocol", ["leave-one-out", "held-out", "unbalanced"])
def test_trec_eval_gets_our_figures_from_the_report(classes, cli, tmp_path, protocol):
    out = tmp_path / "report"
    run = cli(
        "eval",
        classes,
        "--probes",
        "edge",
        "--protocol",
        protocol,
        "--report",
        out,
        "--format",
        "json",
    )
    (ours,), (ranking,) = run.json(), out.glob("*.run")
    judge = pytrec_eval.RelevanceEvaluator(
        pytrec_eval.parse_qrel((out / "qrels.txt").read_text().splitlines()), ASKED
    )
    theirs = judge.evaluate(pytrec_eval.parse_run(ranking.read_text().splitlines())).values()
    assert ours["queries"] == len(theirs)
    assert 0.3 < ours["map"] < 1
    for name, value in {
        "map": ours["map"],
        "P_5": ours["precision_at"]["5"],
        "recall_10": ours["recall_at"]["10"],
    }.items():
        assert value == pytest.approx(np.mean([query[name] for query in theirs]))
    assert not Archive().folder.exists()


def test_it_keeps_its_descriptions(classes, monkeypatch):
    plan = Plan(probes=["classic"], measures=["cosine"])
    (first,) = evaluate(classes, plan).scores
    monkeypatch.setattr(pipeline, "describe_files", None)
    (again,) = evaluate(classes, plan).scores
    assert again.column("ranking").tolist() == first.column("ranking").tolist()


def test_it_scores_the_real_query_path(classes, learned):
    lend_descriptions(learned, classes)
    (scores,) = evaluate(classes, Plan(threshold=0.44)).scores
    found = right = 0
    for answer in scores.answers:
        query = scores.data.paths[answer.topic.image]
        ranking = learned.query(query, top=99, include_self=False)
        assert [scores.data.paths[i] for i in answer.ranking] == [result.path for result in ranking]
        near = learned.query(query, top=99, include_self=False, threshold=0.44, geometry=False)
        found, right = found + len(near), right + sum(r.path.parent == query.parent for r in near)
    assert scores.summary()["threshold"] == {
        "nearness": 0.44,
        "precision": right / found,
        "recall": right / 150,
    }
    assert (len(scores.seconds), scores.overlaps) == (2, [1, 1])


def test_held_out_queries_are_in_no_index_that_they_search(classes):
    experiment = evaluate(classes, Plan(protocol="held-out", probes=["classic"]))
    (scores,) = experiment.scores
    assert sorted(a.topic.image for a in scores.answers) == list(range(30))
    for trial in experiment.trials:
        assert not {topic.image for topic in trial.topics} & set(trial.indexed)
        assert len(scores.system.index(trial.indexed).snapshot) == 24


def test_processes_verify_as_one_thread_does(classes, real_workers, monkeypatch):
    plan = Plan(probes=["classic"], per_class=2)
    (alone,) = evaluate(classes, plan, Work(1)).scores
    monkeypatch.setattr(scoring, "LEAST_QUERIES_FOR_PROCESSES", 0)
    monkeypatch.setattr(scoring, "SAMPLED_QUERIES", 1)
    here, matches_of = [], verified.matches_of
    monkeypatch.setattr(verified, "matches_of", lambda *a: here.append(1) or matches_of(*a))
    (shared,) = evaluate(classes, plan, Work(2)).scores
    assert shared.column("ranking").tolist() == alone.column("ranking").tolist()
    assert len(here) == 2  # The first query, and the one that is timed.


def test_feedback_is_scored_on_the_same_unmarked_images(classes):
    without, steered = evaluate(
        classes, Plan(protocol="feedback", probes=["edge-orientation"])
    ).scores
    for a, b in zip(without.answers, steered.answers, strict=True):
        assert (len(a.marked), set(a.ranking)) == (10, set(b.ranking))
        assert not set(a.marked) & set(a.ranking)
    assert steered.column("ranking").tolist() != without.column("ranking").tolist()


def test_unbalanced_draws(tmp_path):
    data = datasets.Dataset.of(
        tmp_path, "", {tmp_path / f"{i}.jpg": str(i % 10) for i in range(300)}
    )
    trials = list(protocols.PROTOCOLS["unbalanced"].trials(data, 0))
    assert len({tuple(trial.indexed) for trial in trials}) == 10
    for trial in trials:
        sizes = sorted(np.bincount(data.labels[trial.indexed]))
        assert (set(sizes[:8]) <= {2, 3}, sizes[8:]) == (True, [20, 20])


def test_a_rivals_vectors_are_ranked_by_cosine(classes, tmp_path):
    data = datasets.load(classes)
    vectors = np.random.default_rng(0).normal(size=(30, 5)) + np.eye(5)[data.labels]
    np.savez(
        file := tmp_path / "rival.npz",
        path=[data.name(i) for i in range(30)][::-1],
        vector=vectors[::-1],
    )
    (scores,) = evaluate(classes, Plan(vectors=[file])).scores
    cosines = vectors @ (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).T
    assert scores.column("ranking").tolist() == np.argsort(-cosines)[:, 1:].tolist()
    (helped,) = evaluate(classes, Plan(vectors=[file], context=True)).scores
    assert helped.column("ranking").tolist() != scores.column("ranking").tolist()
    np.savez(file, path=[data.name(0)], vector=vectors[:1])
    with pytest.raises(NearpixError, match="no vector for 29"):
        evaluate(classes, Plan(vectors=[file]))


def test_chapter_8_protocols_pin_their_settings_and_count_the_query(tmp_path, cli):
    files = draw_files(tmp_path / "simplicity", [0, 1, 200, 201, 420, 421])
    experiment = evaluate(tmp_path / "simplicity", Plan(protocol="table2"))
    pair = compare(files[4], files[5], probes="edge,texture", patch=8)
    for scores in experiment.scores:
        (answer,) = scores.answers
        assert (len(answer.ranking), answer.relevant) == (4, 2)
        assert answer.nearness[answer.ranking >= 4].mean() == pytest.approx(
            (1 + pair[scores.system.options.measure]) / 2
        )
    assert "0.840" in cli("eval", tmp_path / "simplicity", "--protocol", "table2").out
    for name in ("t1", "T.2"):
        lines = cli("eval", tmp_path / "simplicity", "--protocol", name, "--format", "json").json()
        assert {line["measure"]: line["precision_at"]["1"] for line in lines} == {
            "tnm": 1,
            "tcnm": 1,
            "hausdorff": 1,
        }
    assert cli("eval", tmp_path / "simplicity", "--protocol", "t1", "--patch", 8).code == 2


def test_the_report_keeps_labels_as_text_and_records_the_run(classes, tmp_path, cli):
    data, out = tmp_path / "data", tmp_path / "out"
    for old, new in (("coffee", "=1+1"), ("rocket", "<img src=x> $a^$")):
        shutil.copytree(classes / old, data / new)
    for measures in ("tnm,cosine", "default"):
        assert (
            cli(
                "eval", data, "--per-class", 2, "--seed", 3, "--measure", measures, "--report", out
            ).code
            == 0
        )
    assert len(list(out.glob("*.run"))) == 1
    assert "<img src=x>" not in (out / "index.html").read_text()
    rows = list(csv.DictReader((out / "files.csv").read_text().splitlines()))
    assert [row["label"] for row in rows] == ["<img src=x> $a^$"] * 2 + ["'=1+1"] * 2
    record = json.loads((out / "run.json").read_text())
    assert (record["plan"]["seed"], record["settings"]["model_sha256"]) == (3, DINOV2.sha256)
    assert record["versions"]["numpy"] == np.__version__
    assert "holds other files" in cli("eval", data, "--report", data).err
