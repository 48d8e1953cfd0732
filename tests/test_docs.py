"""The manual covers every command and option, and its examples run."""

import re
import shlex
import shutil
import sys
from pathlib import Path
from types import ModuleType

import pytest
import typer
from support import ROOT, examples, sql, write_classes

from nearpix.cli.main import COMMANDS, application
from nearpix.retrieval import Archive
from nearpix.retrieval.descriptors import probes
from nearpix.retrieval.measures import MEASURES
from nearpix.retrieval.segmenters import SEGMENTERS


def page(name):
    return (ROOT / "docs" / name).read_text("utf-8")


@pytest.fixture
def desk(tmp_path, monkeypatch):
    """The files that the examples name."""
    monkeypatch.chdir(tmp_path)
    write_classes(Path("photos"), 5, ("chelsea", "coffee", "rocket"))  # `train` needs five.
    shutil.copytree("photos/rocket", "card")
    shutil.copy("photos/coffee/coffee0.jpg", "a.jpg")
    shutil.copy("photos/coffee/coffee1.jpg", "b.jpg")
    Path("mine.py").write_text(examples("evaluation.md", "python")[0])


@pytest.mark.parametrize("command", COMMANDS)
def test_a_command_has_a_heading_and_an_example(command, cli):
    assert re.search(rf"^## .*\b{command}\b", page("commands.md"), re.MULTILINE)
    assert f"Example: nearpix {command}" in cli(command, "--help").out


def section(name, heading):
    """The text under the heading that has this word in it."""
    return re.search(rf"^## [^\n]*\b{heading}\b.*?(?=^## |\Z)", page(name), re.M | re.S)[0]


def second_column(text, header):
    """Each option in the first column of the tables with this header, and the cell beside it."""
    tables = "".join(re.findall(rf"^\| Option \| {header} \|.*\n((?:\|.*\n)+)", text, re.M))
    rows = re.findall(r"^\| (.*?) \| *(.*?) *\|", tables, re.M)
    return {name: cell for first, cell in rows for name in re.findall(r"`(--[\w-]+)", first)}


def options(command):
    parser = typer.main.get_command(application([command])).commands[command]
    return [option for option in parser.params if option.opts[0].startswith("--")]


@pytest.mark.parametrize("command", COMMANDS)
def test_each_option_is_documented_with_its_default(command):
    text = section("commands.md", command)
    defaults = second_column(section("commands.md", "share") + text, "Default")
    if "metadata.md#filters" in text:
        defaults |= dict.fromkeys(second_column(page("metadata.md"), "Keeps"), "None")
    for option in options(command):
        for name in (option.opts[0], *option.secondary_opts):
            assert defaults.get(name), f"docs/commands.md gives no default for {command} {name}"
        if option.default is not None and not isinstance(option.default, bool):
            assert defaults[option.opts[0]].strip("`") == str(option.default)


@pytest.mark.parametrize("command", COMMANDS)
def test_each_documented_option_exists(command):
    text = section("commands.md", command)
    sharing = re.findall(r"\w+", text.partition("\n")[0])
    real = {name for c in sharing for o in options(c) for name in (*o.opts, *o.secondary_opts)}
    assert second_column(text, "Default").keys() <= real


def test_the_overview_cuts_no_description_short(cli):
    assert "...\n" not in cli("--help").out.partition("Commands:")[2]


def test_every_name_is_documented():
    text = page("measures.md") + page("segmenting.md")
    assert [
        name for name in (*MEASURES, *probes.CLASSIC, *SEGMENTERS) if f"`{name}`" not in text
    ] == []


def anchors(file):
    headings = re.findall(r"^#+ (.*)", file.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_lead_somewhere():
    broken = []
    for file in (*ROOT.glob("*.md"), *(ROOT / "docs").rglob("*.md")):
        links = re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", file.read_text("utf-8"))
        for name, anchor in links:
            target = file.parent / name if name else file
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{file.name}: {name}#{anchor}")
    assert broken == []


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text("utf-8")
    pages = [file.relative_to(ROOT).as_posix() for file in (ROOT / "docs").rglob("*.md")]
    assert [name for name in pages if f"]({name})" not in readme] == []


@pytest.mark.parametrize("name", ["commands.md", "evaluation.md", "metadata.md", "segmenting.md"])
def test_the_shell_examples(desk, cli, name):
    if name == "metadata.md":
        Archive().ingest("photos", probes="classic")
    for line in "".join(examples(name, "sh")).splitlines():
        run = cli(*shlex.split(line)[1:])
        assert run.code == 0, (line, run.err)


def test_the_python_and_sql_examples(desk, capsys):
    for code in examples("library.md", "python"):
        exec(code, {})
    assert "coffee" in capsys.readouterr().out
    Path("photos/empty.jpg").touch()
    shutil.copy("a.jpg", "photos/again.jpg")
    Archive("my-index").ingest()
    largest, wasted, skipped, thumbnails = (
        sql(Archive("my-index"), q) for q in examples("index.md", "sql")
    )
    assert (len(largest), wasted) == (10, [(Path("a.jpg").stat().st_size,)])
    assert [jpeg[:2] for _, jpeg in thumbnails] == [b"\xff\xd8"] * 16
    assert skipped == [("the file is empty", 1)]


def test_the_cluster_example(desk, real_workers, capsys):
    exec(*examples("clusters.md", "python"), {})
    assert capsys.readouterr().out == "15\n"


def test_a_measure_and_a_probe_are_added_as_the_architecture_says(desk, cli, monkeypatch):
    median, spread = ModuleType("median"), ModuleType("spread")
    for module, code in zip((median, spread), examples("architecture.md", "python"), strict=True):
        exec(code, vars(module))
    monkeypatch.setitem(MEASURES, "median-hausdorff", median.median_hausdorff)
    monkeypatch.setitem(sys.modules, f"{probes.__name__}.spread", spread)
    monkeypatch.setitem(probes.FURTHER_MODULES, "spread", ("grey-range",))
    monkeypatch.setattr(probes, "FURTHER", (*probes.FURTHER, "grey-range"))
    chosen = "--measure", "median-hausdorff", "--probes", "grey-range,rgb", "--format", "json"
    same, alike, other = (
        cli("compare", "a.jpg", image, *chosen).json()[0]["nearness"]["median-hausdorff"]
        for image in ("a.jpg", "b.jpg", "card/rocket0.jpg")
    )
    assert 1 == same > alike > other
