"""Reading, hashing and describing files in order, with a bounded look-ahead."""

import hashlib
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass
from typing import TypeVar

from nearpix.index.errors import NearpixError
from nearpix.retrieval.ingest.describing import Outcome, Refused, Task, describe_files
from nearpix.retrieval.ingest.workers import Workers
from nearpix.retrieval.settings import Settings
from nearpix.retrieval.sources import formats
from nearpix.retrieval.sources.walk import Found

_AHEAD_BYTES = 64 << 20
_READERS = 4
_BATCH_FILES, _BATCH_BYTES = 6, 1 << 20
_ONE_BLACK_PIXEL = b"P5 1 1 255 \0"

Entry = TypeVar("Entry")
Lacking = Callable[[str], frozenset[str]]
"""Gives the names of the descriptors that a content still lacks, by its SHA-256."""


@dataclass
class Job:
    """A file on its way. It ends with no `outcome` if its content lacked nothing."""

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
    files: Iterable[Found], lacking: Lacking, settings: Settings, workers: Workers
) -> Iterator[Job]:
    """Finished jobs, in order. Once the caller has stored a content, it is `lacking` nothing."""
    describer = _Describer(workers, lacking, settings)

    def is_new(job: Job) -> bool:
        return job.outcome is None and bool(lacking(job.sha256))

    def started(jobs: list[Job]) -> tuple[list[Job], int]:
        describer.start(list(filter(is_new, jobs)))
        return jobs, sum(len(job.data) for job in jobs)

    with ThreadPoolExecutor(_READERS) as readers:
        reads = _ahead(
            ((readers.submit(list, map(read, some)), size) for some, size in _batches(files)),
            _READERS,
        )
        for jobs in _ahead((started(future.result()) for future in reads), 4 * workers.count):
            for job in jobs:
                if is_new(job):
                    job.outcome = describer.finish(job)
                yield job


def _batches(files: Iterable[Found]) -> Iterator[tuple[list[Found], int]]:
    """Small files go a few together, as each hand-over between threads costs a millisecond."""
    batch, size = [], 0
    for found in files:
        batch.append(found)
        size += found[1]
        if len(batch) == _BATCH_FILES or size > _BATCH_BYTES:
            yield batch, size
            batch, size = [], 0
    if batch:
        yield batch, size


class _Describer:
    """Describes each distinct content once, and carries on when a worker dies."""

    def __init__(self, workers: Workers, lacking: Lacking, settings: Settings) -> None:
        self._workers, self._lacking, self._settings = workers, lacking, settings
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
        self._restart_workers()
        for _ in range(2):
            if outcome is None:
                try:
                    (outcome,) = self._result(self._submit([job]))
                except self._workers.deaths:
                    self._restart_workers()
        for other in others:
            self.start([other])
        return outcome or Refused("it crashed the decoder", final=False)

    def _result(self, future: Future[list[Outcome]]) -> list[Outcome]:
        while not wait([future], timeout=1).done and not future.cancelled():
            self._workers.check()
        return future.result()

    def _submit(self, jobs: list[Job]) -> Future[list[Outcome]]:
        files = [
            Task(job.data, os.fsdecode(os.path.basename(job.found[0])), self._lacking(job.sha256))
            for job in jobs
        ]
        try:
            return self._workers.executor().submit(describe_files, files, self._settings)
        except self._workers.deaths as death:
            failed: Future[list[Outcome]] = Future()
            failed.set_exception(death)
            return failed

    def _restart_workers(self) -> None:
        for _ in range(3):
            self._workers.recover()
            with suppress(*self._workers.deaths):
                self._result(self._submit([Job((b"", 0, 0), _ONE_BLACK_PIXEL)]))
                return
        raise NearpixError("the workers die on any image; if memory is short, try --workers 1")


def _ahead(items: Iterable[tuple[Entry, int]], most: int) -> Iterator[Entry]:
    """Draw up to `most` items early, but only one more once their sizes pass the limit."""
    waiting: deque[tuple[Entry, int]] = deque()
    for entry in items:
        waiting.append(entry)
        while len(waiting) > most or (
            len(waiting) > 1 and sum(size for _, size in waiting) > _AHEAD_BYTES * max(1, most // 8)
        ):
            yield waiting.popleft()[0]
    while waiting:
        yield waiting.popleft()[0]
