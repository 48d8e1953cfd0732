"""Reading, hashing and describing files in order, with a bounded look-ahead."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from nearpix.index.errors import NearpixError
from nearpix.retrieval.ingest.describing import (
    CRASHED,
    Described,
    DescribedItem,
    Outcome,
    Refused,
    Task,
    describe_files,
    refusal,
)
from nearpix.retrieval.ingest.unpacking import Unpacker
from nearpix.retrieval.ingest.workers import Workers, result
from nearpix.retrieval.settings import Settings
from nearpix.retrieval.sources import formats, hashing, items
from nearpix.retrieval.sources.reading import Decoded
from nearpix.retrieval.sources.walk import Found

_AHEAD_BYTES = 64 << 20
_READERS = 4
_BATCH_FILES, _BATCH_BYTES = 6, 1 << 20
_ONE_BLACK_PIXEL = b"P5 1 1 255 \0"
_CHANGED = Refused("it changed while it was being read", final=False)

Entry = TypeVar("Entry")
Lacking = Callable[[str], frozenset[str]]
"""Gives the names of the descriptors that a content still lacks, by its SHA-256."""


@dataclass
class Job:
    """A file on its way. It ends with no `outcome` if its content lacked nothing."""

    found: Found
    data: items.Data | list[Decoded] = b""
    sha256: str = ""
    outcome: Outcome | None = None
    state: hashing.State | None = None
    """Of a file that is decoded from its path, as it was before it was hashed."""
    part: int = 0
    """Counts the jobs that each hold some pictures of such a file."""

    @property
    def key(self) -> tuple[str, int]:
        return self.sha256, self.part


def read(found: Found) -> Job:
    try:
        data = items.fetch(found[0])
        state = hashing.state(data) if isinstance(data, Path) else None
        return Job(found, data, hashing.sha256(data), state=state)
    except (OSError, formats.ImageError) as error:
        return Job(found, outcome=refusal(error))


def process(
    files: Iterable[Found], lacking: Lacking, settings: Settings, workers: Workers
) -> Iterator[Job]:
    """Finished jobs, in order. Once the caller has stored a content, it is `lacking` nothing."""
    describer = _Describer(workers, lacking, settings)

    def is_new(job: Job) -> bool:
        return job.outcome is None and bool(lacking(job.sha256))

    def started(jobs: list[Job]) -> tuple[list[Job], int]:
        whole = [(job, len(job.data)) for job in jobs if isinstance(job.data, bytes)]
        describer.start([job for job, _ in whole if is_new(job)])
        return jobs, sum(size for _, size in whole)

    with ThreadPoolExecutor(_READERS) as readers, closing(Unpacker()) as unpacker:
        reads = _ahead(
            ((readers.submit(list, map(read, some)), size) for some, size in _batches(files)),
            _READERS,
        )
        for jobs in _ahead((started(future.result()) for future in reads), 4 * workers.count):
            for job in jobs:
                if is_new(job) and isinstance(job.data, Path):
                    job.outcome = _in_parts(job, job.data, unpacker, describer, 2 * workers.count)
                elif is_new(job):
                    job.outcome = describer.finish(job)
                yield job


def _in_parts(
    job: Job, path: Path, unpacker: Unpacker, describer: "_Describer", most: int
) -> Outcome:
    """Describe a video or a PDF while it is decoded, with at `most` this many parts under way."""
    running: deque[Job] = deque()
    described: list[DescribedItem] = []
    refused = None

    def collect(until: int) -> None:
        nonlocal refused
        while len(running) > until:
            if isinstance(outcome := describer.finish(running.popleft()), Refused):
                refused = outcome
            else:
                described.extend(outcome.items)

    for number, part in enumerate(unpacker.parts(path), 1):
        if refused or isinstance(part, Refused):
            break
        if part.items:
            running.append(Job(job.found, part.items, job.sha256, part=number))
            describer.start([running[-1]])
            collect(most)
    collect(0)
    try:
        if hashing.state(path) != job.state:
            return _CHANGED
    except OSError as error:
        return refusal(error)
    if isinstance(part, Refused):
        return part
    return refused or Described(part.metadata, described, part.notes)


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
        self._running: dict[tuple[str, int], tuple[Job, Future[list[Outcome]], int]] = {}

    def start(self, jobs: list[Job]) -> None:
        new: dict[tuple[str, int], Job] = {}
        for job in jobs:
            if job.key not in self._running:
                new.setdefault(job.key, job)
        if new:
            future = self._submit(list(new.values()))
            self._running |= {key: (new[key], future, place) for place, key in enumerate(new)}

    def finish(self, job: Job) -> Outcome:
        self.start([job])
        _, future, place = self._running.pop(job.key)
        with suppress(*self._workers.deaths):
            return result(self._workers, future)[place]
        # A death takes innocent jobs with it, so a file is blamed only if it also kills alone.
        others, outcome = [other for other, _, _ in self._running.values()], None
        self._running.clear()
        self._restart_workers()
        for _ in range(2):
            if outcome is None:
                try:
                    (outcome,) = result(self._workers, self._submit([job]))
                except self._workers.deaths:
                    self._restart_workers()
        for other in others:
            self.start([other])
        return outcome or CRASHED

    def _submit(self, jobs: list[Job]) -> Future[list[Outcome]]:
        files = [
            Task(job.data, os.fsdecode(os.path.basename(job.found[0])), self._lacking(job.sha256))
            for job in jobs
            if not isinstance(job.data, Path)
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
                result(self._workers, self._submit([Job((b"", 0, 0), _ONE_BLACK_PIXEL)]))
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
