"""Reading, hashing and describing files in order, with a bounded look-ahead."""

import hashlib
import os
from collections import deque
from collections.abc import Container, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import TypeVar

from nearpix.index.errors import NearpixError
from nearpix.retrieval import formats
from nearpix.retrieval.settings import Settings
from nearpix.retrieval.walk import Found
from nearpix.retrieval.workers import Described, Refused, Workers, describe_file

_AHEAD_BYTES = 64 << 20
_READERS = 4
_BLANK = b"P5 1 1 255 \0"

Item = TypeVar("Item")


@dataclass
class Job:
    """A file on its way. It ends with no `outcome` if its content was known already."""

    found: Found
    data: bytes = b""
    sha256: str = ""
    outcome: Described | Refused | None = None
    future: Future[Described | Refused] | None = None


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
    running: set[str] = set()

    def start(job: Job) -> None:
        name = os.fsdecode(os.path.basename(job.found[0]))
        try:
            job.future = workers.executor().submit(describe_file, job.data, name, settings)
        except workers.deaths as death:
            job.future = Future()
            job.future.set_exception(death)

    def begun(jobs: Iterable[Job]) -> Iterator[tuple[Job, int]]:
        for job in jobs:
            if job.outcome is None and job.sha256 not in known and job.sha256 not in running:
                running.add(job.sha256)
                start(job)
            yield job, len(job.data)

    def finish(job: Job) -> Described | Refused:
        # A death takes innocent jobs with it. Only a file that kills twice more is blamed, and
        # while it is tried again, nothing new starts.
        for _ in range(3):
            if job.future is None:
                start(job)
            try:
                assert job.future is not None
                return job.future.result()
            except workers.deaths:
                job.future = None
                revive()
        return Refused("it crashed the decoder", final=False)

    def revive() -> None:
        for _ in range(3):
            workers.recover()
            try:
                workers.executor().submit(describe_file, _BLANK, "", settings).result()
                return
            except workers.deaths:
                continue
        raise NearpixError("the workers die on any image; if memory is short, try --workers 1")

    with ThreadPoolExecutor(_READERS) as readers:
        reads = _ahead(((readers.submit(read, found), found[1]) for found in files), _READERS)
        for job in _ahead(begun(future.result() for future in reads), 8 * workers.count):
            if job.outcome is None and job.sha256 not in known:
                job.outcome = finish(job)
            running.discard(job.sha256)
            yield job


def _ahead(items: Iterable[tuple[Item, int]], most: int) -> Iterator[Item]:
    """Draw up to `most` items early, but only one more once their sizes pass the limit."""
    waiting: deque[tuple[Item, int]] = deque()
    for entry in items:
        waiting.append(entry)
        while len(waiting) > most or (
            len(waiting) > 1
            and sum(size for _, size in waiting) > _AHEAD_BYTES * max(1, most // 16)
        ):
            yield waiting.popleft()[0]
    while waiting:
        yield waiting.popleft()[0]
