"""Ways for a test of `eval` to skip work that another test checks."""

import shutil

import pytest

from nearpix.eval import scoring
from nearpix.retrieval import folders
from nearpix.retrieval.settings import Settings


@pytest.fixture(autouse=True)
def few_timed_queries(monkeypatch):
    """Of a small data set, every query would be in the sample, and be ranked three times more."""
    monkeypatch.setattr(scoring, "SAMPLED_QUERIES", 2)
    monkeypatch.setattr(scoring, "SAMPLED_PATCH_QUERIES", 2)


def lend_descriptions(archive, root):
    """Start the cached index of `root` as a copy of a default one that has the same pictures."""
    if not (cached := folders.cached_index(root, Settings.choose(), "")).exists():
        shutil.copytree(archive.folder, cached)
