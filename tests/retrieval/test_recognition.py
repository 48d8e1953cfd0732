import json
import pickle
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from sklearn.metrics import roc_auc_score
from sklearn.svm import SVC
from support import PHOTOS, crop, names

from nearpix.eval import recognition, selection
from nearpix.retrieval import Archive, NearpixError
from nearpix.retrieval.descriptors import probes
from nearpix.retrieval.recognition import Model, Recipe, train, training
from nearpix.retrieval.recognition.model import reader_of

FIGURES = ["black white", "blue yellow", "green yellow", "blue red", "red yellow", "red black"]


@pytest.mark.parametrize("colour", ["opponent", "hsi"])
def test_the_thesiss_six_figures(colour):
    figures = [Image.new("RGB", (384, 256), pair.split()[0]) for pair in FIGURES]
    for figure, pair in zip(figures, FIGURES, strict=True):
        figure.paste(pair.split()[1], (192, 0, 384, 256))
    shown = [set(pair.split()) - {"white"} for pair in FIGURES]
    model = train(figures, shown, Recipe("thesis", colour=colour, words=5, c=100, gamma=1))
    assert len(model.fitted["words"]) == 5
    assert [
        set(np.array(model.classes)[row]) for row in model.labels(model.scores(figures))
    ] == shown


def test_a_saved_model_scores_as_scikit_learn_does(classes, tmp_path):
    paths, recipe = sorted(classes.glob("*/*")), Recipe("texture", c=3, gamma=0.2)
    train(paths, [path.parent.name for path in paths], recipe).save(tmp_path / "model")
    model, new = Model.load(tmp_path / "model"), [crop(name, 77) for name in PHOTOS]
    known, unknown = (
        recipe.vectors(reader_of(images, recipe), model.fitted) for images in (paths, new)
    )
    for name, scores in zip(model.classes, model.scores(new).T, strict=True):
        machine = SVC(C=3, gamma=0.2, class_weight="balanced").fit(
            known, [p.parent.name == name for p in paths]
        )
        assert np.arctanh(2 * scores - 1) == pytest.approx(
            machine.decision_function(unknown), abs=0.01
        )


@pytest.mark.parametrize(
    "options",
    [
        "",
        "--recipe thesis --method waterfall",
        "--recipe texture",
        "--codes one-vs-one",
        "--codes sparse",
    ],
)
def test_train_classify_and_filter(classes, learned, cli, tmp_path, options):
    model = ["--model", tmp_path / "model.npz"]
    assert cli("train", classes, *model, *options.split()).code == 0
    crop("coffee.png", 99).save(tmp_path / "new.png")
    (line,) = cli("classify", tmp_path / "new.png", *model, "--format", "json").json()
    assert max(line["scores"], key=line["scores"].get) == "coffee"
    archive = Archive(shutil.copytree(learned.folder, tmp_path / "index"))
    assert "nearpix classify" in cli("query", tmp_path / "new.png", "--label", "rocket").err
    assert len(cli("classify", *model, "--format", "json").json()) == 30
    assert sorted(names(archive.query(tmp_path / "new.png", label="Rocket"))) == [
        f"rocket{i}.jpg" for i in range(6)
    ]


def test_an_ingest_labels_what_it_adds(classes, tmp_path, caplog):
    def model(**shown):
        files = [classes / f"{folder}/{folder}0.jpg" for folder in shown.values()]
        return train(files, list(shown), Recipe("texture", c=10, gamma=0.2))

    def add(*photos):
        for name in photos:
            crop(name, 70).save(folder / f"{name}{len(list(folder.iterdir()))}.jpg")
        archive.ingest(folder, probes="classic")

    def labelled(label):
        return names(archive.query(label=label))

    (folder := tmp_path / "photos").mkdir()
    archive = Archive()
    add("coffee")
    archive.classify(model(cup="coffee", pet="chelsea", other="rocket"))
    archive.classify(model(other="astronaut", launch="rocket"))
    add("chelsea", "rocket")
    assert [labelled(one) for one in ("cup", "pet")] == [["coffee0.jpg"], ["chelsea1.jpg"]]
    assert "rocket2.jpg" in labelled("launch")
    assert "rocket2.jpg" not in labelled("other")  # That class is now the second model's.

    for file in archive.folder.glob("classifiers/*.model"):
        file.write_text("damaged")
    add("astronaut")
    assert "New images have no labels" in caplog.text
    (theirs := archive.folder / "classifiers/cats.model").write_text("the user's own")
    archive.classify(model(cup="coffee", pet="chelsea", other="astronaut", launch="rocket"))
    assert len(set(archive.folder.glob("classifiers/*")) - {theirs}) == 2
    assert theirs.exists()


@given(st.integers(0, 1000))
def test_the_auc_is_scikit_learns(seed):
    random = np.random.default_rng(seed)
    sides, outputs = np.r_[-1, 1, random.choice([-1, 1], 20)], random.integers(6, size=22)
    assert training.auc(sides, outputs) == pytest.approx(roc_auc_score(sides, outputs))


def test_loss_weighted_decoding():
    code = training.output_code(3, "one-vs-one")
    assert code.tolist() == [[1, 1, 0], [-1, 0, 1], [0, -1, -1]]
    # The first machine is right on only one of the first class's two images.
    outputs = np.array([[1, 1, 9], [-1, 1, 9], [-1, 9, 1], [9, -1, -1]])
    expected = [[1 / 3, 2 / 3, 0], [-1 / 2, 0, 1 / 2], [0, -1 / 2, -1 / 2]]
    assert training.loss_weighted(code, outputs, np.array([0, 0, 1, 2])) == pytest.approx(
        np.array(expected)
    )


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


def test_loading_a_model_runs_no_code_and_refuses_what_it_cannot_read(tmp_path):
    (tmp_path / "pickle.npz").write_bytes(pickle.dumps(Trap(tmp_path / "ran")))
    np.savez(tmp_path / "object.npz", nearpix=np.array(Trap(tmp_path / "ran")))
    np.savez(tmp_path / "newer.npz", nearpix=json.dumps({"format": 99}))
    for name, message in (
        ("pickle", "not a nearpix model"),
        ("object", "not a nearpix model"),
        ("newer", "upgrade"),
    ):
        with pytest.raises(NearpixError, match=message):
            Model.load(tmp_path / f"{name}.npz")
    assert not (tmp_path / "ran").exists()


def test_too_few_examples_and_other_peoples_files(classes, cli, tmp_path):
    run = cli("train", classes, "--model", tmp_path / "m", "--per-class", 3)
    assert (run.code, "too few examples of 'astronaut': 3" in run.err) == (1, True)
    (tmp_path / "notes").write_text("mine")
    assert cli("train", classes, "--model", tmp_path / "notes").code == 1
    assert (tmp_path / "notes").read_text() == "mine"


def voc_in(root, images, lists):
    """Each image has a cat or a rocket on the left, and may have coffee on the right."""
    images, lists = root / "VOC" / images, root / "VOC" / lists
    images.mkdir(parents=True)
    lists.mkdir(parents=True)
    for number in range(32):
        shown = {"chelsea": number % 2, "rocket": 1 - number % 2, "coffee": number // 2 % 2}
        image = Image.new("RGB", (300, 150))
        for name in (name for name in PHOTOS if shown.get(name.split(".")[0])):
            image.paste(crop(name, number).resize((150, 150)), (150 * name.startswith("coffee"), 0))
        image.save(images / f"{number:06}.png", compress_level=0)
        for name, has in shown.items():
            with open(lists / f"{name}_{'trainval' if number < 20 else 'test'}.txt", "a") as file:
                file.write(
                    f"{number:06} {0 if (number, name) == (3, 'coffee') else 2 * has - 1:2}\r\n"
                )
    return root


@pytest.fixture(scope="module")
def voc(tmp_path_factory):
    """As it is laid out since 2007. Tests leave it alone, and so share its descriptions."""
    return voc_in(tmp_path_factory.mktemp("VOCdevkit"), "JPEGImages", "ImageSets/Main")


@pytest.mark.parametrize("layout", [("PNGImages", "ImageSets"), ("JPEGImages", "ImageSets/Main")])
def test_both_layouts_of_voc_are_read(layout, cli, tmp_path):
    taught, held, _ = recognition.halves(voc := voc_in(tmp_path / "VOCdevkit", *layout))
    assert [path.name for path in (*taught.paths, *held.paths)] == [
        f"{number:06}.png" for number in range(32)
    ]
    assert (len(taught.paths), taught.classes) == (20, ["chelsea", "coffee", "rocket"])
    assert taught.truth[2:4].tolist() == [[-1, 1, 1], [1, 0, -1]]
    assert held.truth[2:4].tolist() == [[-1, 1, 1], [1, 1, -1]]
    next(voc.rglob("coffee_test.txt")).write_text("000020 yes\n")
    assert "coffee_test.txt, line 1" in cli("eval", voc, "--task", "recognition").err


def test_voc_with_several_labels_an_image(voc, cli, tmp_path):
    options = "--recipe", "texture", "--format", "json", "--report", tmp_path / "r"
    assert cli("eval", voc, "--task", "recognition", *options).json()[0]["mean_auc"] > 0.95
    assert (tmp_path / "r/roc-1.png").exists()


def test_the_thesiss_grid(voc, cli, monkeypatch):
    monkeypatch.setattr(training, "CS", (4.0,))
    run = cli("eval", voc, "--task", "recognition", "--protocol", "thesis", "--format", "json")
    assert len({line["name"] for line in run.json()}) == 12


def test_feature_rankings_on_features_of_known_worth():
    random = np.random.default_rng(0)
    high, low, noise = random.integers(0, 2, (3, 400))
    labels, features = 2 * high + low, [noise, high, high, low]
    assert [selection.information(one, labels) for one in features] == pytest.approx(
        [0, 1, 1, 1], abs=0.02
    )
    assert {features[i] is low for i in selection.mrmr(features, labels)[:2]} == {True, False}
    # Near hits never differ. Two of the three other classes differ in each informative feature.
    weights = selection.relief_f(np.array(features, float).T[..., None], labels, 0)
    assert weights == pytest.approx([0, 2 / 3, 2 / 3, 2 / 3], abs=0.02)


def test_the_probes_task_prints_a_subset_that_query_takes(classes, learned, cli):
    (line,) = cli("eval", classes, "--task", "probes", "--format", "json").json()
    assert {row["probe"] for row in line["probes"]} == set(probes.CLASSIC)
    assert (
        learned.query(crop("rocket.jpg", 99), probes=line["subset"])[0].path.parent.name == "rocket"
    )
