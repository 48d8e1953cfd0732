"""Kill an ingest at random moments, and see that nothing is lost."""

import hashlib
import shutil
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import typer

from nearpix.eval.benchmarks.timing import markdown, timed
from nearpix.retrieval import Archive
from nearpix.retrieval.description import stored_by
from nearpix.retrieval.settings import Settings
from nearpix.retrieval.sources.walk import images_in

# Small batches, each one published, so that many kills land inside a write.
_INGEST = (
    "from nearpix.retrieval.ingest import run as ingest; from nearpix.cli.main import main;"
    "from nearpix.retrieval.search import fitting; fitting.ALWAYS_REFIT_ROWS = 0;"
    "ingest.BATCH_FILES = 8; ingest.PUBLISH_SECONDS = 0; ingest.PUBLISH_SHARE = 0.5; main()"
)


def main(photos: Path, kills: int = 100) -> None:
    """After each kill the index must hold all it held, and in the end equal an unbroken one."""
    random, example = np.random.default_rng(0), images_in(photos)[0]
    with tempfile.TemporaryDirectory() as scratch:
        archive = Archive(Path(scratch, "index"))
        command = [sys.executable, "-c", _INGEST, "ingest", str(photos), "--probes", "classic"]
        command += ["--index", str(archive.folder)]
        longest = min(timed(command), 4.0)
        unbroken, held = _contents(archive), set[bytes]()
        shutil.rmtree(archive.folder)
        killed = finished = faults = 0
        while killed < kills or archive.folder.exists():
            with subprocess.Popen(
                command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
            ) as run:
                with suppress(subprocess.TimeoutExpired):
                    run.wait(random.uniform(0.3, longest) if killed < kills else None)
                if ended := run.returncode is not None:
                    finished += 1
                else:
                    run.kill()
                    killed += 1
            before, held = held, _contents(archive)
            faults += not before <= held <= unbroken or (ended and held != unbroken)
            if held:
                faults += len(Archive(archive.folder).query(example, top=len(unbroken))) != len(
                    held
                )
            if ended:
                shutil.rmtree(archive.folder)
                held = set()
    markdown(["kills", "indexes finished", "faults"], [[killed, finished, faults]])
    raise typer.Exit(faults > 0)


def _contents(archive: Archive) -> set[bytes]:
    """A hash of each file's path with all its raw descriptions."""
    if not archive.catalogue.exists():
        return set()
    catalogue, names = (
        archive.catalogue,
        [one.name for one in stored_by(Settings.choose("classic"))],
    )
    facts = catalogue.file_facts()
    items = catalogue.read_items(np.array([fact[0] for fact in facts.values()]), names)
    rows = [(path, facts[path][1:], item[1:]) for path, item in zip(facts, items, strict=True)]
    return {hashlib.sha256(repr(row).encode()).digest() for row in rows}


if __name__ == "__main__":
    typer.run(main)
