"""Running the baseline script in its own environment."""

import os
import subprocess
import sys
import venv
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from nearpix.eval.benchmarks.timing import timed
from nearpix.retrieval import folders

SCRIPT = Path(__file__).with_name("baseline_script.py")
PACKAGES = ("torch==2.13.0", "transformers", "pillow")


@cache
def python() -> Path:
    """$NEARPIX_BASELINE_PYTHON, or else an environment that is made once in the cache."""
    if given := os.environ.get("NEARPIX_BASELINE_PYTHON"):
        return Path(given)
    folder = folders.cache() / "baseline"
    program = folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    if not (folder / "ready").exists():
        venv.create(folder, with_pip=True, symlinks=os.name != "nt")
        subprocess.run([program, "-m", "pip", "install", *PACKAGES], check=True, stdout=sys.stderr)
        (folder / "ready").touch()
    return program


def embed(paths: Sequence[Path], out: Path) -> float:
    """Write the images' vectors. Returns the seconds that took, without the start-up."""
    listing = "\n".join(map(str, paths))
    command: list[str | Path] = [python(), "-P", SCRIPT, "embed", out]
    return float(
        subprocess.run(command, input=listing, text=True, check=True, stdout=subprocess.PIPE).stdout
    )


def kept_vectors(paths: Sequence[Path]) -> Path:
    """Where the vectors of these files are kept between benchmarks."""
    folder = folders.cached_index("baseline", [(path, path.stat().st_mtime_ns) for path in paths])
    folder.mkdir(parents=True, exist_ok=True)
    return folder / "baseline.npz"


def first_answer(vectors: Path, image: Path) -> float:
    """Seconds from a cold start, with the model on disk and no call to the hub."""
    return timed([python(), "-P", SCRIPT, "query", vectors, image], HF_HUB_OFFLINE="1")
