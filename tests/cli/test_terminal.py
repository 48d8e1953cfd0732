"""The command on a pseudo-terminal that answers as real ones do."""

import os
import re
import subprocess
from contextlib import suppress

import pytest
from support import NEARPIX, draw_files, installed, json_lines

from nearpix.retrieval import Archive

pty = pytest.importorskip("pty")
ATTRIBUTES, KITTY_QUESTION = b"\x1b[c", rb"\x1b_G[^\x1b]*a=q[^\x1b]*\x1b\\"
CELL_SIZE = b"\x1b[16t"


@pytest.fixture(scope="module")
def _indexed(tmp_path_factory):
    draw_files(photos := tmp_path_factory.mktemp("photos"), range(3))
    (archive := Archive(tmp_path_factory.mktemp("index"))).ingest(photos, probes="classic")
    return photos, archive.folder


@pytest.fixture
def photos(_indexed, monkeypatch):
    """They are in the default index, which no test changes."""
    monkeypatch.setenv("NEARPIX_INDEX", str(_indexed[1]))
    return _indexed[0]


def on_terminal(answers, *arguments):
    ours, theirs = pty.openpty()
    pytest.importorskip("termios").tcsetwinsize(theirs, (40, 120))
    environment = os.environ | {"TERM": "xterm-256color", "COLUMNS": "120"}
    seen, answers = b"", dict(answers)
    with subprocess.Popen(
        [NEARPIX, *arguments], stdin=theirs, stdout=theirs, stderr=theirs, env=environment
    ):
        os.close(theirs)
        with suppress(OSError):
            while data := os.read(ours, 65536):
                seen += data
                for question in [q for q in answers if re.search(q, seen)]:
                    os.write(ours, answers.pop(question))
    os.close(ours)
    assert seen.partition(b"Traceback")[2].decode(errors="replace") == ""
    return seen


@pytest.mark.parametrize(
    ("answers", "sixel", "kitty"),
    [
        ({re.escape(ATTRIBUTES): b"\x1b[?62;4c"}, True, False),
        ({re.escape(ATTRIBUTES): b"\x1b[?62c", KITTY_QUESTION: b"\x1b_Gi=1;OK\x1b\\"}, False, True),
        ({}, False, False),
    ],
    ids=["sixel", "kitty", "plain"],
)
def test_thumbnails_where_possible_and_links_always(photos, answers, sixel, kitty):
    seen = on_terminal(answers, "query", photos / "0.png")
    assert f"\x1b]8;;{(photos / '1.png').as_uri()}\x1b\\".encode() in seen
    assert (b"\x1bP" in seen, b"f=100" in seen) == (sixel, kitty)


@pytest.mark.parametrize(
    "answers",
    [
        {re.escape(ATTRIBUTES): b"q\x1b[?62;4c"},
        {re.escape(ATTRIBUTES): "é\x1b[?62;4c".encode()},
        {re.escape(ATTRIBUTES): b"\x1b[?62;4c", re.escape(CELL_SIZE): "é\x1b[6;20;10t".encode()},
        {re.escape(ATTRIBUTES): b"\x1b[?62;4c", re.escape(CELL_SIZE): b"\x1b[1;5A\x1b[6;20;10t"},
    ],
    ids=["letter", "accent", "accent in the cell size", "arrow in the cell size"],
)
def test_a_key_typed_into_the_answer_costs_only_the_thumbnails(photos, answers):
    assert b"1.png" in on_terminal(answers, "query", photos / "0.png")


def test_ingest_shows_a_bar_on_a_terminal(tmp_path):
    draw_files(photos := tmp_path / "photos", [0])
    seen = on_terminal({}, "ingest", photos, "--probes", "classic", "--workers", "1")
    assert b"Describing" in seen


def test_an_image_can_be_piped_in_and_piped_output_is_plain(photos):
    data = (photos / "2.png").read_bytes()
    (line,) = json_lines(installed("query", "-", "--format", "json", input=data).stdout)
    assert (line["query"], line["results"][0]["path"]) == ("-", str(photos / "2.png"))
    assert b"\x1b" not in installed("query", "-", input=data).stdout


@pytest.mark.parametrize(
    ("words", "offered"), [("nearpix du", "duplicates"), ("nearpix query --unl", "--unlike")]
)
def test_completion(words, offered):
    asking = {
        "_NEARPIX_COMPLETE": "complete_bash",
        "COMP_WORDS": words,
        "COMP_CWORD": str(words.count(" ")),
    }
    assert installed(env=os.environ | asking, text=True).stdout.split() == [offered]
