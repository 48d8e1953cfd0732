"""Clocks, and the tables that the benchmarks print."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

NEARPIX = Path(sys.executable).with_name("nearpix")


def timed(command: Sequence[object], **environment: str) -> float:
    """The wall-clock seconds of a whole command."""
    start = time.perf_counter()
    subprocess.run(
        list(map(str, command)), check=True, capture_output=True, env=os.environ | environment
    )
    return time.perf_counter() - start


def median_seconds(work: Callable[[], object], repeats: int = 7) -> float:
    """After one run that is not counted."""
    work()
    return statistics.median(seconds(work) for _ in range(repeats))


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def markdown(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print each row as soon as it is measured."""
    print("\n| " + " | ".join(header) + " |\n|" + "---|" * len(header))
    for row in rows:
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
