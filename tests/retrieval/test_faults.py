"""Kills, crashes, full disks and damaged caches, with real processes."""

import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress

import psutil
import pytest
from support import (
    NEARPIX,
    contents,
    draw_files,
    full_disk,
    installed,
    local_cluster,
    make_read_only,
)

from nearpix.index import locks
from nearpix.retrieval import Archive, NearpixError
from nearpix.retrieval.ingest import pipeline
from nearpix.retrieval.ingest import run as ingest

pytestmark = pytest.mark.skipif(os.name != "posix", reason="sends POSIX signals")
# Slowed, so that it cannot finish before the test acts, and printing a line after each batch.
SMALL_BATCHES = """
import signal, time
from nearpix.cli.main import main
from nearpix.index.catalogue import Catalogue
from nearpix.retrieval.ingest import run as ingest
from nearpix.retrieval.search import fitting

def commit(self, change, real=Catalogue.commit):
    real(self, change)
    if change.items:
        print(flush=True)
        time.sleep(0.1)

signal.signal(signal.SIGINT, signal.default_int_handler)  # A background shell job ignores it.
Catalogue.commit, ingest.BATCH_FILES, ingest.PUBLISH_SECONDS = commit, 8, 0
fitting.ALWAYS_REFIT_ROWS = 0
main()
"""


@pytest.fixture(scope="module")
def many(tmp_path_factory):
    folder = tmp_path_factory.mktemp("many")
    draw_files(folder, range(150))
    return folder


@pytest.fixture(scope="module")
def unbroken(many, tmp_path_factory):
    archive = Archive(tmp_path_factory.mktemp("unbroken"))
    archive.ingest(many, probes="classic")
    return contents(archive)


def start(folder, workers=1):
    """An ingest in another process, once it has committed something new."""
    options = "--probes", "classic", "--workers", str(workers)
    command = [sys.executable, "-c", SMALL_BATCHES, "ingest", folder, *options]
    run = subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, start_new_session=True
    )
    assert run.stdout.readline() == b"\n"
    return run


def images():
    return Archive().info().images if Archive().catalogue.exists() else 0


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def is_gone(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


def test_kill_9_loses_no_batch_and_leaves_no_worker(many, unbroken):
    committed = 0
    for workers, delay in ((2, 0.23), (1, 0.15), (1, 0.11)):
        with start(many, workers) as run:
            children, committed = psutil.Process(run.pid).children(), committed + 8
            time.sleep(delay)
            run.kill()
        wait_until(lambda children=children: all(map(is_gone, children)))
        assert len(Archive().query(many / "0.png", top=999)) == images() >= committed
    assert Archive().ingest().unchanged >= committed
    assert contents(Archive()) == unbroken


def test_ctrl_c_is_quiet_and_keeps_the_work(many, unbroken):
    with start(many) as run:
        os.killpg(run.pid, signal.SIGINT)
        assert (b"Traceback" in run.stderr.read(), run.wait()) == (False, 130)
    assert 0 < Archive().ingest().unchanged < len(unbroken)
    assert contents(Archive()) == unbroken


def test_a_dead_worker_costs_no_file(many, unbroken):
    with start(many, workers=2) as run:
        next(
            c for c in psutil.Process(run.pid).children() if "LokyProcess" in " ".join(c.cmdline())
        ).kill()
        assert (run.stderr.read().decode(), run.wait()) == ("", 0)
    assert contents(Archive()) == unbroken


def test_queries_work_while_an_ingest_runs(many):
    sizes, archive = [], Archive()
    with start(many) as run:
        while not sizes or run.poll() is None:
            sizes.append(len(archive.query(many / "0.png", top=999, measure="tnm")))
            time.sleep(0.1)  # As long as a batch waits, so most batches are seen.
    assert run.returncode == 0
    assert sizes == sorted(sizes)
    assert 0 < sizes[0] <= len(archive.query(many / "0.png", top=999)) == 150


def test_a_first_ingest_can_be_searched_from_its_start(photos, monkeypatch):
    monkeypatch.setattr(ingest, "BATCH_FILES", 2)
    reader, sizes = Archive(), []
    Archive().ingest(
        photos,
        probes="classic",
        progress=lambda *_: sizes.append(len(reader.query(photos / "0.png"))),
    )
    assert sizes == [0, 0, 0, 2, 2, 4, 4]


def test_a_file_that_crashes_its_decoder_is_named(photos, real_workers, monkeypatch):
    def crashing(files, settings):
        from nearpix.retrieval.ingest.describing import describe_files

        if "2.png" in [task.name for task in files]:
            os.kill(os.getpid(), signal.SIGSEGV)
        return describe_files(files, settings)

    monkeypatch.setattr(pipeline, "describe_files", crashing)
    report = Archive().ingest(photos, probes="classic")
    assert (report.added, report.skipped) == (5, {photos / "2.png": "it crashed the decoder"})


def test_a_worker_that_dies_halfway_through_its_answer(photos, tmp_path, real_workers, monkeypatch):
    def dying(files, settings):
        from multiprocessing.connection import Connection

        from nearpix.retrieval.ingest.describing import describe_files

        def half_send(self, message):
            os.write(self.fileno(), len(message).to_bytes(4) + bytes(message[:100]))
            os.kill(os.getpid(), signal.SIGKILL)

        if "2.png" in [task.name for task in files] and not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            Connection._send_bytes = half_send
        return describe_files(files, settings)

    monkeypatch.setattr(pipeline, "describe_files", dying)
    report = Archive().ingest(photos, probes="classic")
    assert (report.added, report.skipped, (tmp_path / "died").exists()) == (6, {}, True)


def test_a_plain_script_needs_no_main_guard(photos, tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        f"from nearpix.retrieval import Archive\n"
        f"print(Archive().ingest({str(photos)!r}, probes='classic', workers=1).added)"
    )
    assert subprocess.check_output([sys.executable, script]) == b"6\n"


@pytest.mark.parametrize("limit", [5_000, 1_000_000])
def test_a_full_disk_is_one_line_and_loses_nothing(many, unbroken, limit):
    options = "--probes", "classic", "--workers", 1
    run = installed("ingest", many, *options, preexec_fn=full_disk(limit), text=True)
    assert (run.returncode, len(run.stderr.splitlines())) == (1, 1), run.stderr
    Archive().ingest(many, probes="classic")
    assert contents(Archive()) == unbroken


@pytest.mark.parametrize("cached", [True, False])
def test_a_read_only_index_can_be_searched(archive, photos, tmp_path, monkeypatch, cached):
    expected, copy = archive.query(photos / "0.png")[:], tmp_path / "copy"
    shutil.copytree(archive.folder, copy, copy_function=shutil.copy)  # The copy's times are new.
    if not cached:
        shutil.rmtree(copy / "search-cache")
    make_read_only(monkeypatch)
    files = {path: path.stat().st_mtime_ns for path in copy.rglob("*") if path.is_file()}
    assert Archive(copy).query(photos / "0.png")[:] == expected
    assert {path: path.stat().st_mtime_ns for path in copy.rglob("*") if path.is_file()} == files


def test_a_second_ingest_says_why_not(archive, monkeypatch):
    monkeypatch.setattr(locks, "PATIENCE_SECONDS", 0.01)
    with locks.writing(archive.folder), pytest.raises(NearpixError, match="another nearpix"):
        Archive().ingest()


def test_a_cluster_survives_the_death_of_a_worker(
    many, unbroken, real_workers, tmp_path, monkeypatch
):
    monkeypatch.setattr(ingest, "BATCH_FILES", 16)
    dask = [
        NEARPIX.removesuffix("nearpix") + "dask",
        "worker",
        "--host",
        "127.0.0.1",
        "--nthreads",
        "1",
    ]
    dask += ["--no-nanny", "--no-dashboard", "--local-directory", tmp_path / "dask"]
    with local_cluster(workers=0) as cluster:
        crew = [
            subprocess.Popen([*dask, cluster.scheduler_address], stderr=subprocess.DEVNULL)
            for _ in range(2)
        ]
        try:
            cluster.wait_for_workers(2, timeout=120)
            report = Archive().ingest(
                many,
                probes="classic",
                cluster=cluster.scheduler_address,
                progress=lambda done, total: crew[0].kill() if done == 40 else None,
            )
            assert (crew[0].poll(), crew[1].poll(), report.skipped) == (-signal.SIGKILL, None, {})
        finally:
            for worker in crew:
                worker.kill()
                worker.wait()
    assert contents(Archive()) == unbroken


def test_a_large_file_goes_to_a_cluster_without_a_warning(photos, real_workers):
    (photos / "large.png").write_bytes((photos / "0.png").read_bytes() + bytes(11_000_000))
    with local_cluster() as cluster:
        run = installed(
            "ingest", photos, "--probes", "classic", "--cluster", cluster.scheduler_address
        )
    assert (run.returncode, run.stderr, images()) == (0, b"", 7)
