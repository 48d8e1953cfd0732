"""Compiled loops work whatever state their cache is in."""

import os
import subprocess
import sys

import pytest

from nearpix.retrieval.sources import samples

SCRIPT = """
from nearpix.retrieval.jit import kernel

@kernel
def one(x):
    return x + 1

@kernel
def two(x):
    return x + 2

@kernel
def three(x):
    return x + 3

for loop in (one, two, three):
    print(loop(40), "cached" if loop.stats.cache_hits else "compiled")
"""
COMPILED, CACHED = ([f"{n} {how}" for n in (41, 42, 43)] for how in ("compiled", "cached"))


@pytest.fixture
def run(tmp_path):
    (tmp_path / "loop.py").write_text(SCRIPT)

    def run(**more):
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")} | more
        command = [sys.executable, tmp_path / "loop.py"]
        return subprocess.check_output(command, env=environment, text=True).splitlines()

    return run


def zero_some_machine_code(data):
    return data[:200] + bytes(1000) + data[1200:]


def test_a_damaged_cache_is_made_again(run, tmp_path):
    assert run() == COMPILED
    for name, damage in {
        "*.one-*.nbi": lambda data: data[:40],
        "*.two-*.nbc": lambda data: b"",
        "*.three-*.nbc": zero_some_machine_code,
    }.items():
        (file,) = tmp_path.rglob(name)
        file.write_bytes(damage(file.read_bytes()))
    assert (run(), run()) == (COMPILED, CACHED)


ON_ONE_IMAGE = """
import sys
from nearpix.retrieval import compare, describe, fragments
from nearpix.retrieval.segmentation import segment

photo = sys.argv[1]
compare(photo, photo, probes="classic"), describe(photo)["histograms"], fragments(photo, photo)
segment(photo, "merging"), segment(photo, "tolerance")
print(*{"scipy.linalg", "scipy.sparse", "numba.np.arraymath"} & sys.modules.keys())
"""


def test_stored_kernels_load_without_the_compilers_library_or_scipys():
    command = [sys.executable, "-c", ON_ONE_IMAGE, samples.folder() / "rocket.jpg"]
    slow_imports = (subprocess.check_output(command, text=True).split() for _ in range(2))
    assert [] in slow_imports  # The first run may have to compile.


def test_no_place_for_a_cache(run, tmp_path):
    # A file where each folder should be stops even a user who may write anywhere.
    (blocked := tmp_path / "__pycache__").touch()
    places = dict.fromkeys(("NUMBA_CACHE_DIR", "XDG_CACHE_HOME", "HOME"), str(blocked))
    assert run(**places) == COMPILED
