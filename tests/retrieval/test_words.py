"""Search by words, with the real model."""

import numpy as np
import pytest
from PIL import Image
from released_files import unpack
from support import crop, local_cluster, names

from nearpix.retrieval import Archive, NearpixError, UsageError, describe
from nearpix.retrieval.encoders import runtime
from nearpix.retrieval.encoders.models import SIGLIP2


def subjects(ranking):
    return {result.path.parent.name for result in ranking}


@pytest.mark.parametrize(
    ("text", "subject"),
    [
        ("a cat", "chelsea"),
        ("A CUP OF COFFEE", "coffee"),
        ("eine Rakete auf der Startrampe", "rocket"),
        ("une astronaute", "astronaut"),
        ("мотоцикл", "motorcycle_left"),
        ("猫", "chelsea"),
    ],
)
def test_words_find_their_subject_in_any_language(learned, text, subject):
    assert subjects(learned.query(text=text, top=6)) == {subject}


def test_the_score_of_words_is_their_cosine_with_the_image(learned):
    vector = runtime.text_vector(SIGLIP2, "a red motorcycle")
    found = learned.query(text="a red motorcycle", top=30)
    wanted = [describe(result.path).words @ vector for result in found[::6]]
    assert found.scores[::6] == pytest.approx(wanted, abs=1e-4)
    assert found.nearness == pytest.approx(found.scores.clip(min=0))
    assert len(found) == 30 and (np.diff(found.scores) <= 0).all()


def test_unwanted_words_push_their_subject_down(learned):
    for unwanted, left in (("a motorcycle", "chelsea"), ("a cat", "motorcycle_left")):
        assert subjects(learned.query(text="a motorcycle or a cat", without=unwanted, top=6)) == {
            left
        }


def test_words_and_an_image_together_find_what_has_both(tmp_path):
    pairs = [("chelsea", "coffee"), ("chelsea", "rocket"), ("astronaut", "coffee")]
    (folder := tmp_path / "pairs").mkdir()
    for pair in [*pairs, ("astronaut", "rocket")]:
        both = Image.new("RGB", (400, 200))
        for place, name in enumerate(pair):
            both.paste(crop(name, 1).resize((200, 200)), (200 * place, 0))
        both.save(folder / f"{'-'.join(pair)}.png")
    (archive := Archive()).ingest(folder)
    cat = crop("chelsea", 2)
    assert names(archive.query(cat, text="a cup of coffee", top=1)) == ["chelsea-coffee.png"]
    assert names(archive.query(cat, text="a rocket", top=1)) == ["chelsea-rocket.png"]
    assert names(archive.query(cat, without="a rocket", top=1)) == ["chelsea-coffee.png"]
    assert names(archive.query(cat, without=["coffee"], top=1)) == ["chelsea-rocket.png"]
    assert names(archive.query(text="a rocket", also=[cat], top=1)) == ["chelsea-rocket.png"]
    assert names(archive.query(text="a rocket", unlike=[cat], top=1)) == ["astronaut-rocket.png"]


def test_it_says_when_nothing_fits(learned, classes, cli):
    assert learned.query(text="a cat").fits is True
    assert learned.query(text="a cat", under=classes / "rocket", fold=True).fits is False
    run = cli("query", "--text", "a herd of zebras", "--index", learned.folder, "--format", "json")
    assert "Nothing fits" in run.err and run.json()[0]["fits"] is False


def test_filters_and_thresholds_hold_for_words(learned, classes):
    found = learned.query(text="a cat", under=classes / "rocket", top=4)
    assert len(found) == 4 and subjects(found) == {"rocket"}
    least = learned.query(text="a cat", top=6).nearness.min()
    assert len(learned.query(text="a cat", threshold=least, top=30)) == 6


@pytest.mark.parametrize(
    "arguments",
    [
        {},
        {"without": "a cat"},
        {"text": "  "},
        {"text": "a cat", "box": (0, 0, 9, 9)},
        {"text": "a cat", "measure": "tnm"},
        {"text": "a cat", "probes": "classic"},
    ],
)
def test_a_query_that_makes_no_sense_is_refused(learned, arguments):
    with pytest.raises(UsageError):
        learned.query(**arguments)


def test_the_command_prints_and_draws_an_answer_to_words(learned, cli, tmp_path):
    asked = ["query", "--text", "=a cat", "--index", learned.folder, "--top", 3]
    (line,) = cli(*asked, "--format", "json", "--sheet", tmp_path / "found.png").json()
    assert line["query"] == "=a cat" and all("chelsea" in r["path"] for r in line["results"])
    assert Image.open(tmp_path / "found.png").width > 4 * 144
    assert cli(*asked, "--format", "csv").out.splitlines()[1].startswith("'=a cat,1,")
    assert cli(*asked).out.split()[:3] == ["rank", "score", "path"]


def test_an_index_without_words_names_the_command_that_adds_them(photos, cli, tmp_path):
    index = tmp_path / "my index"
    assert cli("ingest", photos, "--no-words", "--index", index).code == 0
    assert cli("ingest", "--index", index).code == 0
    refused = cli("query", "--text", "shapes", "--index", index)
    assert refused.code == 1 and f"nearpix ingest --words --index '{index}'" in refused.err
    (report,) = cli("ingest", "--words", "--index", index, "--format", "json").json()
    assert report["updated"] == 6
    assert len(Archive(index).query(text="shapes")) == 6
    assert not list(index.glob("search-cache/learned/*.bin"))
    assert "leave out --no-words" in cli("ingest", "--no-words", "--index", index).err
    assert cli("ingest", photos, "--words", "--probes", "classic").code == 2


def test_adding_words_can_be_interrupted(classes, learned, monkeypatch, caplog):
    (archive := Archive()).ingest(classes, words=False)
    before = names(archive.query(crop("coffee", 77), top=30))

    def interrupt(done, total):
        if done == 12:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        archive.ingest(words=True, progress=interrupt)
    assert names(archive.query(crop("coffee", 77), top=30)) == before
    assert len(archive.query(text="a cat", top=30)) == 12
    assert "18 files are left out, as they lack words" in caplog.text
    assert archive.ingest().updated == 18
    for asked in ({"text": "a cat"}, {"image": crop("coffee", 77)}):
        assert names(archive.query(**asked, top=30)) == names(learned.query(**asked, top=30))


def test_a_cluster_stores_words(classes, learned, real_workers):
    with local_cluster(processes=True) as cluster:
        Archive().ingest(classes / "chelsea", cluster=cluster.scheduler_address)
    ours, theirs = (one.query(text="a cat", top=6) for one in (Archive(), learned))
    assert names(ours) == names(theirs) and ours.scores == pytest.approx(theirs.scores)


def test_words_fill_in_a_migrated_index(tmp_path):
    archive = Archive(unpack("classic", tmp_path / "released"))
    (folder := tmp_path / "photos").mkdir()
    crop("chelsea", 3).save(folder / "cat.png")
    assert archive.ingest(folder, words=True).added == 1
    assert names(archive.query(text="a cat")) == ["cat.png"]
    assert len(archive.query(folder / "cat.png", top=99)) == len(archive.paths()) > 1


def test_a_released_index_has_no_words_until_asked(tmp_path):
    archive = Archive(unpack("learned", tmp_path / "released"))
    with pytest.raises(NearpixError, match="ingest --words"):
        archive.query(text="a cat")
    assert not archive.settings.words


def test_the_vectors_of_words_can_be_exported_and_searched_alone(learned):
    table = learned.vectors("words")
    assert table.vectors[0] == pytest.approx(describe(table.paths[0]).words, abs=1e-6)
    assert learned.vectors().vectors.shape == (30, 384)
    assert subjects(learned.query(crop("rocket", 5), probes="words", top=6)) == {"rocket"}
