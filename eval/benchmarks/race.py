"""Timing one job through each interface, beside its plain alternative."""

import http.client
import inspect
import json
import math
import os
import re
import secrets
import statistics
import subprocess
import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import psutil

from nearpix.eval.benchmarks.timing import NEARPIX, seconds, timed

TOKEN = secrets.token_urlsafe()
AUTHORISED = {"Authorization": f"Bearer {TOKEN}"}
HEADER = [
    *("Job", "Input", "Plain ms", "Library ms", "Times faster", "HTTP ms", "Times faster"),
    *("Plain script ms", "Command ms", "Times faster"),
]
QUICK_SECONDS, SLOW_SECONDS = 0.15, 2.5
failures: list[Exception] = []

Job = Callable[[], object]
Rows = Iterator[list[str]]


@dataclass(frozen=True)
class Cost:
    """Seconds in a running program, and as a script of its own."""

    warm: float
    cold: float

    def __add__(self, other: "Cost | float") -> "Cost":
        more = other if isinstance(other, Cost) else Cost(other, other)
        return Cost(self.warm + more.warm, self.cold + more.cold)


@contextmanager
def going_on() -> Iterator[None]:
    """Print any error, and keep it in `failures`, so that the other figures are still made."""
    try:
        yield
    except Exception as error:
        failures.append(error)
        traceback.print_exception(error, limit=-3)
        print((getattr(error, "stderr", None) or b"").decode(errors="replace"), file=sys.stderr)


def _nothing() -> None:
    pass


def typical(work: Job, reset: Job = _nothing) -> float:
    """The seconds of a slow first run, or else of a second, or of three quick ones the median.

    `reset` comes before each run, and is not timed. Work that fails takes NaN seconds.
    """

    def once() -> float:
        reset()
        return seconds(work)

    with going_on():
        if (first := once()) > SLOW_SECONDS:
            return first
        second = once()
        return second if second > QUICK_SECONDS else statistics.median([second, once(), once()])
    return math.nan


def each(work: Callable[[Any], object], items: Sequence[Any]) -> float:
    """The typical seconds for one of `items`."""
    return typical(lambda: list(map(work, items))) / len(items)


def scripted(function: Callable[..., object], *arguments: object) -> float:
    """The seconds of a plain alternative, as a script of its own."""
    return _whole([sys.executable, "-P", inspect.getfile(function), function.__name__, *arguments])


def plainly(function: Callable[..., object], *arguments: object) -> Cost:
    """The cost of a plain alternative."""
    return Cost(typical(partial(function, *map(str, arguments))), scripted(function, *arguments))


def row(
    job: str,
    given: str,
    theirs: Cost,
    library: Job | None = None,
    command: Sequence[object] = (),
    request: Job | None = None,
    reset: Job = _nothing,
) -> list[str]:
    """The cells under `HEADER`. `reset` undoes what a run has done, before the next."""

    def cells(ours: float, rival: float) -> list[str]:
        return [_number(1000 * ours), _number(rival / ours)]

    found = [job, given, _number(1000 * theirs.warm) if library or request else ""]
    for work in (library, request):
        found += cells(typical(work, reset), theirs.warm) if work else ["", ""]
    if not command:
        return [*found, "", "", ""]
    ours = _whole([NEARPIX, *command], reset)
    return [*found, _number(1000 * theirs.cold), *cells(ours, theirs.cold)]


def _whole(command: Sequence[object], reset: Job = _nothing) -> float:
    with going_on():
        reset()
        return timed(command)
    return math.nan


def _number(value: float) -> str:
    return "failed" if math.isnan(value) else f"{value:,.0f}" if value >= 10 else f"{value:.2g}"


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


def asking(address: str, path: str, **parameters: object) -> Job:
    """A GET request, ready to be timed."""
    return partial(ask, address, f"/api/{path}?{urlencode(parameters)}")


def upload(address: str, image: Path) -> str:
    """The ID that the server gives the image."""
    return str(json.loads(ask(address, "/api/uploads", image.read_bytes()))["id"])


def ask(address: str, path: str, body: bytes | None = None) -> bytes:
    link = http.client.HTTPConnection(address)
    link.request("GET" if body is None else "POST", path, body, AUTHORISED)
    with link.getresponse() as reply:
        if reply.status != 200:
            raise RuntimeError(f"{path}: {reply.read()!r}")
        return reply.read()
