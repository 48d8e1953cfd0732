"""Imports run one way: cli, eval, retrieval, index."""

import ast
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
LAYERS = ["index", "retrieval", "eval", "cli"]


def layers_imported(source):
    modules = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            modules += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, "a relative import would hide its layer"
            modules += [f"{node.module}.{alias.name}" for alias in node.names]
    return {module.split(".")[1] for module in modules if module.startswith("nearpix.")}


def test_the_check_sees_every_form_of_import():
    source = (
        "import nearpix.cli.main\nfrom nearpix import eval\ndef f():\n from nearpix.index import x"
    )
    assert layers_imported(source) == {"cli", "eval", "index"}


@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_imports_none_above_it(layer):
    above = set(LAYERS[LAYERS.index(layer) + 1 :])
    files = list((ROOT / layer).rglob("*.py"))
    assert files
    assert [f for f in files if layers_imported(f.read_text("utf-8")) & above] == []


def test_every_package_reaches_the_wheel():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    found = {f.parent.relative_to(ROOT) for layer in LAYERS for f in (ROOT / layer).rglob("*.py")}
    assert {".".join(("nearpix", *folder.parts)) for folder in found} == set(listed)
