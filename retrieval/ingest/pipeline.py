"""Reading, hashing and describing files in order, with a bounded look-ahead."""

import hashlib
import os
from collections import deque
from collections.abc import Container, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass
from typing import TypeVar

from nearpix.index.errors import NearpixError
from nearpix.retrieval.ingest.workers import Outcome, Refused, Workers, describe_files
from nearpix.retrieval.settings import Settings
from nearpix.retrieval.sources import formats
from nearpix.retrieval.sources.walk import Found

_AHEAD_BYTES = 64 << 20
_READERS = 4
_PARCEL_FILES, _PARCEL_BYTES = 6, 1 << 20
_BLANK = b"P5 1 1 255 \0"

Item = TypeVar("Item")


@dataclass
class Job:
    """A file on its way. It ends with no `outcome` if its content was known already."""

    found: Found
    data: bytes = b""
    sha256: str = ""
    outcome: Outcome | None = None


def read(found: Found) -> Job:
    try:
        data = formats.read_file(found[0])
    except OSError as error:
        return Job(found, outcome=Refused(str(error.strerror), final=False))
    except formats.ImageError as error:
        return Job(found, outcome=Refused(str(error), final=True))
    return Job(found, data, hashlib.sha256(data).hexdigest())


def process(
    files: Iterable[Found], known: Container[str], settings: Settings, workers: Workers
) -> Iterator[Job]:
    """Finished jobs, in order. The caller adds to `known` the hash of each that it stores."""
    crew = _Crew(workers, settings)

    def is_new(job: Job) -> bool:
        return job.outcome is None and job.sha256 not in known

    def begun(jobs: list[Job]) -> tuple[list[Job], int]:
        crew.start(list(filter(is_new, jobs)))
        return jobs, sum(len(job.data) for job in jobs)

    with ThreadPoolExecutor(_READERS) as readers:
        reads = _ahead(
            ((readers.submit(list, map(read, some)), size) for some, size in _parcels(files)),
            _READERS,
        )
        for jobs in _ahead((begun(future.result()) for future in reads), 4 * workers.count):
            for job in jobs:
                if is_new(job):
                    job.outcome = crew.finish(job)
                yield job


def _parcels(files: Iterable[Found]) -> Iterator[tuple[list[Found], int]]:
    """Small files go a few together, as each hand-over between threads costs a millisecond."""
    parcel, size = [], 0
    for found in files:
        parcel.append(found)
        size += found[1]
        if len(parcel) == _PARCEL_FILES or size > _PARCEL_BYTES:
            yield parcel, size
            parcel, size = [], 0
    if parcel:
        yield parcel, size


class _Crew:
    """Describes each distinct content once, and carries on when a worker dies."""

    def __init__(self, workers: Workers, settings: Settings) -> None:
        self._workers, self._settings = workers, settings
        self._running: dict[str, tuple[Job, Future[list[Outcome]], int]] = {}

    def start(self, jobs: list[Job]) -> None:
        new: dict[str, Job] = {}
        for job in jobs:
            if job.sha256 not in self._running:
                new.setdefault(job.sha256, job)
        if new:
            future = self._submit(list(new.values()))
            self._running |= {key: (new[key], future, place) for place, key in enumerate(new)}

    def finish(self, job: Job) -> Outcome:
        self.start([job])
        _, future, place = self._running.pop(job.sha256)
        with suppress(*self._workers.deaths):
            return self._result(future)[place]
        # A death takes innocent jobs with it, so a file is blamed only if it also kills alone.
        others, outcome = [other for other, _, _ in self._running.values()], None
        self._running.clear()
        self._revive()
        for _ in range(2):
            if outcome is None:
                try:
                    (outcome,) = self._result(self._submit([job]))
                except self._workers.deaths:
                    self._revive()
        for other in others:
            self.start([other])
        return outcome or Refused("it crashed the decoder", final=False)

    def _result(self, future: Future[list[Outcome]]) -> list[Outcome]:
        while not wait([future], timeout=1).done and not future.cancelled():
            self._workers.check()
        return future.result()

    def _submit(self, jobs: list[Job]) -> Future[list[Outcome]]:
        files = [(job.data, os.fsdecode(os.path.basename(job.found[0]))) for job in jobs]
        try:
            return self._workers.executor().submit(describe_files, files, self._settings)
        except self._workers.deaths as death:
            failed: Future[list[Outcome]] = Future()
            failed.set_exception(death)
            return failed

    def _revive(self) -> None:
        for _ in range(3):
            self._workers.recover()
            with suppress(*self._workers.deaths):
                self._result(self._submit([Job((b"", 0, 0), _BLANK)]))
                return
        raise NearpixError("the workers die on any image; if memory is short, try --workers 1")


def _ahead(items: Iterable[tuple[Item, int]], most: int) -> Iterator[Item]:
    """Draw up to `most` items early, but only one more once their sizes pass the limit."""
    waiting: deque[tuple[Item, int]] = deque()
    for entry in items:
        waiting.append(entry)
        while len(waiting) > most or (
            len(waiting) > 1 and sum(size for _, size in waiting) > _AHEAD_BYTES * max(1, most // 8)
        ):
            yield waiting.popleft()[0]
    while waiting:
        yield waiting.popleft()[0]
