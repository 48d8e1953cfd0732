"""Running the baseline script in its own environment."""

import os
import subprocess
import sys
import venv
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np

from nearpix.eval.benchmarks.timing import timed
from nearpix.index.arrays import Array
from nearpix.retrieval import folders

SCRIPT = Path(__file__).with_name("baseline_script.py")
PACKAGES = ("torch==2.13.0", "transformers", "pillow")
ONE_MODEL, WORDS_MODEL, TWO_MODELS = "dinov2", "siglip2", "dinov2,siglip2"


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


def embed(paths: Sequence[Path], out: Path, models: str = ONE_MODEL) -> float:
    """Write the images' vectors. Returns the seconds that took, without the start-up."""
    return run("embed", models, out, paths)


def image_vectors(paths: Sequence[Path]) -> dict[str, Array]:
    """Each model's vectors of these files. They are kept between benchmarks."""
    return _kept("embed", TWO_MODELS, paths, [(path, path.stat().st_mtime_ns) for path in paths])


def text_vectors(texts: Sequence[str]) -> Array:
    """SigLIP 2's vectors of these lines of text. They are kept between benchmarks."""
    return _kept("read", WORDS_MODEL, texts, texts)[WORDS_MODEL]


def first_answer(vectors: Path, asked: Path | str, models: str = ONE_MODEL) -> float:
    """Seconds from a cold start to the answer for an image or words, with no call to the hub."""
    task = ("image", models) if isinstance(asked, Path) else ("words", WORDS_MODEL)
    return timed([python(), "-P", SCRIPT, *task, vectors, asked], HF_HUB_OFFLINE="1")


def _kept(task: str, models: str, inputs: Sequence[Path | str], key: object) -> dict[str, Array]:
    file = folders.cached_index("baseline", key) / "baseline.npz"
    if not file.exists():
        file.parent.mkdir(parents=True, exist_ok=True)
        run(task, models, file, inputs)
    with np.load(file) as arrays:
        return {name: arrays[name] for name in models.split(",")}


def run(task: str, models: str, out: Path, inputs: Sequence[Path | str]) -> float:
    command: list[str | Path] = [python(), "-P", SCRIPT, task, models, out]
    lines = "\n".join(map(str, inputs))
    return float(
        subprocess.run(command, input=lines, text=True, check=True, stdout=subprocess.PIPE).stdout
    )
