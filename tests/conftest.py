import gc
import logging
import os
from concurrent.futures import BrokenExecutor, ThreadPoolExecutor
from contextlib import contextmanager
from types import SimpleNamespace

import pytest
from hypothesis import settings
from support import draw_files, json_lines, write_classes
from threadpoolctl import threadpool_limits

from nearpix.cli import main, output
from nearpix.retrieval import Archive
from nearpix.retrieval.ingest import workers

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")
REAL_START = workers.start
# The libraries leave a million objects, which the collector would otherwise walk again and again.
gc.set_threshold(50_000)


@contextmanager
def _threads(count, cluster, jobs):
    with ThreadPoolExecutor(2) as pool:
        yield SimpleNamespace(
            count=2, deaths=(BrokenExecutor,), executor=lambda: pool, check=lambda: None
        )


@pytest.fixture(scope="session", autouse=True)
def _surroundings(tmp_path_factory):
    """Keep off the user's folders, and describe in threads, which start sooner than processes."""
    # Each of xdist's workers has a folder inside the run's. They share the built models.
    own, cache = tmp_path_factory.getbasetemp(), tmp_path_factory.mktemp("cache")
    models = (own.parent if "PYTEST_XDIST_WORKER" in os.environ else own) / "models"
    models.mkdir(exist_ok=True)
    (cache / "models").symlink_to(models)
    # BLAS's idle threads would spin against the tests' own.
    with pytest.MonkeyPatch.context() as patch, threadpool_limits(1):
        patch.setenv("OPENBLAS_NUM_THREADS", "1")
        patch.setenv("NEARPIX_CACHE", str(cache))
        # Or else every command that a test starts would compile nearpix's source again.
        patch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
        patch.setattr(workers, "start", _threads)
        logging.getLogger("nearpix").addHandler(output.Messages())
        logging.getLogger("nearpix").setLevel(logging.INFO)
        yield


@pytest.fixture(autouse=True)
def _own_index(tmp_path, monkeypatch):
    monkeypatch.setenv("NEARPIX_INDEX", str(tmp_path / "index"))


@pytest.fixture
def real_workers(monkeypatch):
    monkeypatch.setattr(workers, "start", REAL_START)


@pytest.fixture(scope="session")
def classes(tmp_path_factory):
    """Five class folders, each of six crops of one photo."""
    return write_classes(tmp_path_factory.mktemp("classes"), 6)


@pytest.fixture(scope="session")
def learned(classes, tmp_path_factory):
    """`classes`, indexed with the real model. Tests only read it."""
    archive = Archive(tmp_path_factory.mktemp("learned"))
    archive.ingest(classes)
    return archive


@pytest.fixture
def photos(tmp_path):
    draw_files(tmp_path / "photos", range(4))
    draw_files(tmp_path / "photos" / "sub", range(4, 6))
    return tmp_path / "photos"


@pytest.fixture
def archive(photos):
    """`photos`, in the default index, with classic probes."""
    archive = Archive()
    archive.ingest(photos, probes="classic")
    return archive


@pytest.fixture
def cli(capfdbinary):
    """Run a command in this process."""

    def run(*arguments):
        capfdbinary.readouterr()
        code = main.run([str(argument) for argument in arguments])
        raw, err = capfdbinary.readouterr()
        out = raw.decode(errors="surrogateescape")
        return SimpleNamespace(
            code=code, raw=raw, out=out, err=err.decode(), json=lambda: json_lines(out)
        )

    return run
