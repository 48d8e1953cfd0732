"""Imports run one way (cli, eval, retrieval, index) and in no circle; the wheel holds them all."""

import ast
import graphlib
import shutil
import subprocess
import zipfile
from collections import defaultdict
from itertools import pairwise

import pytest
from support import ROOT

LAYERS = ["index", "retrieval", "eval", "cli"]
FRONT_DOOR = "nearpix.retrieval"


def sources():
    """Each module's text by its name. A package's `__init__.py` has the package's name."""
    texts = {}
    for file in (file for layer in LAYERS for file in (ROOT / layer).rglob("*.py")):
        name = ".".join(("nearpix", *file.relative_to(ROOT).with_suffix("").parts))
        texts[name.removesuffix(".__init__")] = file.read_text("utf-8")
    return texts


def imports(texts):
    """The modules that each one imports, at its top, in a function, or only for type checking."""
    graph = {}
    for module, text in texts.items():
        named = set()
        for node in ast.walk(ast.parse(text)):
            if isinstance(node, ast.Import):
                named |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                assert not node.level, f"a relative import in {module} would hide its layer"
                full = (f"{node.module}.{alias.name}" for alias in node.names)
                named |= {name if name in texts else node.module for name in full}
        graph[module] = (named & texts.keys()) - {module}
    return graph


def circle(graph, group=lambda module: module):
    """The imports of one circle between groups of modules, a line each, or "" if there is none."""
    reasons = defaultdict(dict)
    for module in sorted(graph):
        for imported in sorted(graph[module]):
            if group(module) != group(imported):
                reasons[group(module)].setdefault(group(imported), f"{module} imports {imported}")
    try:
        graphlib.TopologicalSorter(reasons).prepare()
    except graphlib.CycleError as error:
        # graphlib lists each node before the one that depends on it.
        return "\n".join(reasons[a][b] for a, b in pairwise(reversed(error.args[1])))
    return ""


def part_of_layer(module):
    """The package or top-level module, directly inside a layer, that holds this one."""
    return ".".join(module.split(".")[:3])


def inside_retrieval(graph):
    return {name: graph[name] for name in graph if name.startswith(f"{FRONT_DOOR}.")}


@pytest.fixture(scope="module")
def graph():
    return imports(sources())


def test_the_check_finds_a_circle_through_every_form_of_import():
    texts = {
        "p": "",
        "p.a": "import os, p.b",
        "p.b": "def f():\n from p import c",
        "p.c": "if TYPE_CHECKING:\n from p.d import Name",
        "p.d": "from p.a import f as g",
    }
    assert sorted(circle(imports(texts)).splitlines()) == [
        "p.a imports p.b",
        "p.b imports p.c",
        "p.c imports p.d",
        "p.d imports p.a",
    ]
    assert circle(imports(texts | {"p.d": "from p import Name"})) == ""


def test_the_check_finds_a_circle_between_packages_whose_modules_have_none():
    graph = imports({"n.r.a.x": "import n.r.b", "n.r.b": "import n.r.a.y", "n.r.a.y": ""})
    assert circle(graph) == ""
    assert sorted(circle(graph, part_of_layer).splitlines()) == [
        "n.r.a.x imports n.r.b",
        "n.r.b imports n.r.a.y",
    ]


def test_no_layer_imports_one_above_it(graph):
    def height(module):
        return LAYERS.index(module.split(".")[1])

    assert {height(module) for module in graph} == set(range(len(LAYERS)))
    assert [(a, b) for a in graph for b in graph[a] if height(b) > height(a)] == []


def test_modules_import_in_no_circle(graph):
    if found := circle(graph):
        pytest.fail(f"a circle of imports:\n{found}", pytrace=False)


def test_the_parts_of_retrieval_import_in_no_circle(graph):
    if found := circle(inside_retrieval(graph), part_of_layer):
        pytest.fail(f"a circle between the parts of retrieval:\n{found}", pytrace=False)


def test_nothing_inside_retrieval_uses_its_front_door(graph):
    assert [name for name, used in inside_retrieval(graph).items() if FRONT_DOOR in used] == []


@pytest.mark.skipif(not shutil.which("uv"), reason="uv builds the wheel")
def test_the_wheel_holds_every_file_but_the_benchmarks(tmp_path):
    # A copy, because setuptools would reuse whatever an earlier build left in the source folder.
    source = tmp_path / "source"
    for layer in LAYERS:
        shutil.copytree(ROOT / layer, source / layer, ignore=shutil.ignore_patterns("__py*", ".*"))
    files = {
        f"nearpix/{file.relative_to(source).as_posix()}"
        for file in source.rglob("*")
        if file.is_file() and not file.is_relative_to(source / "eval/benchmarks")
    }
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    subprocess.run(["uv", "build", "--quiet", "--wheel", "-o", tmp_path, source], check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert {name for name in wheel.namelist() if name.startswith("nearpix/")} == files
