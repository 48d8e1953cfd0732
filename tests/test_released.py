"""An index or a classifier that release 0.1.0 made opens whole, with its photos offline."""

import pytest
import released_files
from released_files import INDEXES, classifier, expected, unpack
from support import crop

from nearpix.retrieval import Archive
from nearpix.retrieval.recognition import Model

# Sums of float32 differ in their last bits between CPUs.
TOLERANCE = 2e-5
# The nearness of copies is a share of pixels, and rounding can move a row of them in or out.
TOLERANCE_FOR_COPIES = 0.02


def differences(found, wanted, tolerance=TOLERANCE, place=""):
    """Where two JSON values differ. `found` may have more keys."""
    if isinstance(wanted, dict) and isinstance(found, dict) and wanted.keys() <= found.keys():
        keys = wanted.keys()
    elif isinstance(wanted, list) and isinstance(found, list) and len(wanted) == len(found):
        keys = range(len(wanted))
    else:
        same = pytest.approx(wanted, abs=tolerance) if isinstance(wanted, float) else wanted
        return [] if found == same else [f"{place}: {found!r}, not {wanted!r}"]
    return [
        line
        for key in keys
        for line in differences(found[key], wanted[key], tolerance, f"{place}[{key!r}]")
    ]


def by_path(lines):
    return {line["path"]: line for line in lines}


@pytest.fixture(params=INDEXES)
def name(request):
    return request.param


@pytest.fixture
def index(name, tmp_path):
    return unpack(name, tmp_path / "released")


@pytest.fixture
def ask(index, cli):
    def json_of(command, *more):
        run = cli(*command.split(), *more, "--index", index, "--format", "json")
        assert run.code == 0, run.err
        return run.json()

    return json_of


def test_the_comparison_allows_only_more_keys_and_rounding():
    wanted = [{"path": "a", "score": 0.5}]
    assert differences([{"path": "a", "score": 0.500001, "width": 9}], wanted) == []
    for wrong in ([], [{"path": "a"}], [{"path": "b", "score": 0.5}], [wanted[0] | {"score": 0.6}]):
        assert len(differences(wrong, wanted)) == 1


def test_it_is_sound_and_keeps_every_thumbnail_and_vector(name, index, cli):
    found, wanted = released_files.fingerprints(Archive(index)), expected(name)["fingerprints"]
    assert found.keys() == wanted.keys()
    assert differences(found, wanted) == []
    assert cli("check", "--index", index).code == 0


def test_info_copies_outliers_labels_and_named_measures_are_the_same(name, ask):
    for command, wanted in expected(name)["without_context"].items():
        # The photos are offline, so those that are not identical can only be variants.
        found = ask(command, *["--variants"] * (command == "duplicates"))
        if command.startswith("outliers"):  # Two images that are each other's nearest tie.
            assert len(found) == len(wanted)
            found, wanted = by_path(found), by_path(wanted)
        tolerance = TOLERANCE_FOR_COPIES if command == "duplicates" else TOLERANCE
        assert differences(found, wanted, tolerance, command) == []


def test_the_default_ranking_is_the_same_without_geometry(name, index, ask, cli):
    """The release counted a missing photo in the others' contexts, until `compact` dropped it."""

    def differences_from(wanted):
        return differences({one: ask(one, "--no-geometry") for one in wanted}, wanted)

    dropped = expected(name)["with_context_once_compacted"]
    assert differences_from(dropped) == []
    assert differences_from(expected(name)["with_context"]) != []
    assert cli("compact", "--drop-missing", "--index", index).code == 0
    assert differences_from(dropped) == []


def test_its_classifiers_give_the_same_scores(name, ask):
    for recipe, wanted in expected(name)["classified"].items():
        assert differences(ask("classify", "--model", classifier(recipe)), wanted) == []


@pytest.mark.parametrize("recipe", ["learned", "texture"])
def test_a_classifier_knows_its_classes_in_new_images(recipe):
    model = Model.load(classifier(recipe))
    assert model.classes == ["astronaut", "chelsea", "coffee", "rocket"]
    scores = model.scores([crop(subject, 999) for subject in model.classes])
    assert scores.argmax(axis=1).tolist() == [0, 1, 2, 3]
