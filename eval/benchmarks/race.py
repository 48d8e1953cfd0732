"""Timing one job through each interface, beside its plain alternative."""

import http.client
import os
import re
import secrets
import statistics
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import psutil

from nearpix.eval.benchmarks import plain
from nearpix.eval.benchmarks.timing import NEARPIX, seconds, timed

TOKEN = secrets.token_urlsafe()
AUTHORISED = {"Authorization": f"Bearer {TOKEN}"}
HEADER = ["Job", "Input", "Plain ms", "Library", "HTTP", "Plain script ms", "Command"]


@dataclass(frozen=True)
class Cost:
    """Seconds in a running program, and as a script of its own."""

    warm: float
    cold: float

    def __add__(self, other: "Cost | float") -> "Cost":
        more = other if isinstance(other, Cost) else Cost(other, other)
        return Cost(self.warm + more.warm, self.cold + more.cold)


def typical(work: Callable[[], object]) -> float:
    """After a first run, the median of three, or of one if they are slow."""
    repeats = 1 if seconds(work) > 0.3 else 3
    return statistics.median(seconds(work) for _ in range(repeats))


def plainly(function: str, *arguments: object) -> Cost:
    """The cost of a function of `plain.py`."""
    work = partial(getattr(plain, function), *map(str, arguments))
    cold = timed([sys.executable, "-P", plain.__file__, function, *arguments])
    return Cost(typical(work), cold)


def row(
    job: str,
    given: str,
    theirs: Cost,
    library: Callable[[], object] | None = None,
    command: Sequence[object] = (),
    request: Callable[[], object] | None = None,
) -> list[str]:
    """Each of our cells is milliseconds, and in brackets how many times faster that is."""

    def cell(ours: float, rival: float) -> str:
        return f"{_ms(ours)} ({rival / ours:,.{int(rival < 10 * ours)}f})"

    warm = [cell(typical(work), theirs.warm) if work else "" for work in (library, request)]
    cold = cell(timed([NEARPIX, *command]), theirs.cold) if command else ""
    return [job, given, _ms(theirs.warm) * any(warm), *warm, _ms(theirs.cold) * bool(cold), cold]


def _ms(time: float) -> str:
    return f"{1000 * time:,.{int(time < 0.01)}f}"


@contextmanager
def serving(index: Path) -> Iterator[tuple[psutil.Popen, str]]:
    """A server of our own on loopback, and its address."""
    command: list[str | Path] = [NEARPIX, "serve", "--port", "0", "--index", index]
    with psutil.Popen(
        command, stderr=subprocess.PIPE, text=True, env=os.environ | {"NEARPIX_TOKEN": TOKEN}
    ) as server:
        try:
            (address,) = re.findall(r"127\.0\.0\.1:\d+", server.stderr.readline())
            yield server, address
        finally:
            server.terminate()


def ask(address: str, path: str, body: bytes | None = None) -> bytes:
    link = http.client.HTTPConnection(address)
    link.request("GET" if body is None else "POST", path, body, AUTHORISED)
    with link.getresponse() as reply:
        if reply.status != 200:
            raise RuntimeError(f"{path}: {reply.read()!r}")
        return reply.read()
