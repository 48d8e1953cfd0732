"""The manual covers every command, and its examples run."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

from nearpix.cli.main import COMMANDS
from nearpix.retrieval import Archive, probes
from nearpix.retrieval.measures import MEASURES
from nearpix.retrieval.segmenters import SEGMENTERS

ROOT = Path(__file__).parents[1]


def page(name):
    return (ROOT / "docs" / name).read_text("utf-8")


def blocks(name, language):
    found = re.findall(rf"```{language}\n(.*?)```", page(name), re.DOTALL)
    assert found
    return found


@pytest.fixture
def desk(classes, tmp_path, monkeypatch):
    """The files that the examples name."""
    monkeypatch.chdir(tmp_path)
    shutil.copytree(classes, "photos")
    shutil.copytree(classes / "rocket", "card")
    shutil.copy(classes / "coffee/coffee0.jpg", "a.jpg")
    shutil.copy(classes / "coffee/coffee1.jpg", "b.jpg")
    Path("mine.py").write_text(blocks("evaluation.md", "python")[0])


@pytest.mark.parametrize("command", COMMANDS)
def test_a_command_has_a_heading_and_an_example(command, cli):
    assert re.search(rf"^## .*\b{command}\b", page("commands.md"), re.MULTILINE)
    assert f"Example: nearpix {command}" in cli(command, "--help").out


def test_every_name_is_documented():
    text = page("measures.md") + page("commands.md")
    assert [
        name for name in (*MEASURES, *probes.CLASSIC, *SEGMENTERS) if f"`{name}`" not in text
    ] == []


def test_links_lead_somewhere():
    for file in (ROOT / "README.md", *(ROOT / "docs").glob("*.md")):
        for target in re.findall(r"\]\((?!https:|#)([^)#]+)", file.read_text("utf-8")):
            assert (file.parent / target).exists(), (file.name, target)


@pytest.mark.parametrize("name", ["commands.md", "evaluation.md"])
def test_the_shell_examples(desk, cli, name):
    for line in "".join(blocks(name, "sh")).splitlines():
        run = cli(*shlex.split(line)[1:])
        assert run.code == 0, (line, run.err)


def test_the_python_and_sql_examples(desk, capsys):
    for code in blocks("library.md", "python"):
        exec(code, {})
    assert "coffee" in capsys.readouterr().out
    assert len(Archive("my-index").catalogue.select(blocks("index.md", "sql")[0])) == 10
