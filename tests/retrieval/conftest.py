import os

import pytest

from nearpix.eval.benchmarks.edits import jpeg
from nearpix.retrieval.duplicates import judging
from nearpix.retrieval.encoders import weights
from nearpix.retrieval.encoders.models import SIGLIP2


@pytest.fixture
def folder(tmp_path):
    """An empty folder for photos."""
    (tmp_path / "photos").mkdir()
    return tmp_path / "photos"


@pytest.fixture(scope="session")
def siglip2():
    """Its published weights. Each fetch would check the hash of 1.5 GB again."""
    return weights.fetch(SIGLIP2)


@pytest.fixture
def judged(monkeypatch):
    """The names of the files that are decoded to be judged."""
    seen, examine = [], judging.examine
    monkeypatch.setattr(
        judging, "examine", lambda path: seen.append(os.path.basename(path)) or examine(path)
    )
    return seen


@pytest.fixture
def examine(tmp_path):
    """Readies an image, or a file's bytes, to be judged."""

    def examined(made, suffix=".img"):
        path = tmp_path / f"file{suffix}"
        path.write_bytes(made if isinstance(made, bytes) else jpeg(made))
        return judging.examine(path)

    return examined
