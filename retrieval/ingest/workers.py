"""Where images are described: in processes on this machine, or on a Dask cluster."""

import os
import signal
import threading
import time
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor, CancelledError, Executor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from multiprocessing import connection
from typing import Any, Protocol

import psutil
from threadpoolctl import threadpool_limits

from nearpix.index.errors import NearpixError
from nearpix.retrieval.description import Description
from nearpix.retrieval.settings import Settings
from nearpix.retrieval.sources.decoding import decode
from nearpix.retrieval.sources.formats import ImageError, MissingExtraError

_ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "VECLIB_MAXIMUM_THREADS", "OPENCV_FOR_THREADS_NUM"),
    "1",
)
# glibc would give each freed array back to the system, and fault it in again for the next image.
_KEEP_MEMORY = dict.fromkeys(("MALLOC_MMAP_THRESHOLD_", "MALLOC_TRIM_THRESHOLD_"), str(32 << 20))


@dataclass(frozen=True)
class Described:
    width: int
    height: int
    descriptions: dict[str, bytes]


@dataclass(frozen=True)
class Refused:
    """`final` says that the same bytes would be refused again."""

    reason: str
    final: bool


Outcome = Described | Refused


@cache
def _use_one_thread() -> None:
    """BLAS rounds differently on more, and a cluster's workers do not get our environment."""
    threadpool_limits(1)


def describe_files(files: list[tuple[bytes, str]], settings: Settings) -> list[Outcome]:
    """A worker's job. It is sent the bytes, so that it needs no access to the photos' disk."""
    _use_one_thread()
    images = [_decoded(data, name, settings) for data, name in files]
    # One step for all the images, and then the next, keeps each step's code and tables in cache.
    for column in settings.columns:
        for image in images:
            if isinstance(image, Description):
                getattr(image, column)
    return [
        Described(one.picture.width, one.picture.height, one.stored())
        if isinstance(one, Description)
        else one
        for one in images
    ]


def _decoded(data: bytes, name: str, settings: Settings) -> Description | Refused:
    try:
        return Description(decode(data, name), settings)
    except MemoryError:
        return Refused("there is not enough memory to decode it", final=False)
    except ImageError as error:
        return Refused(str(error), final=not isinstance(error, MissingExtraError))


class Workers(Protocol):
    count: int
    deaths: tuple[type[BaseException], ...]
    """What a job raises when its worker has died."""

    def executor(self) -> Executor: ...
    def check(self) -> None:
        """Raise one of `deaths` if a worker has died without its job saying so."""

    def recover(self) -> None:
        """Be ready for new jobs after a death."""


class _Processes:
    """loky, because the standard pool would run a calling script again in each worker."""

    deaths: tuple[type[BaseException], ...] = (BrokenExecutor,)

    def __init__(self, count: int) -> None:
        self.count = count
        self._pool: Any = None

    def executor(self) -> Executor:
        import loky

        if self._pool is None:
            self._pool = loky.ProcessPoolExecutor(
                self.count,
                initializer=_serve,
                initargs=(os.getpid(),),
                env={**_ONE_THREAD, **_KEEP_MEMORY, "PYTHONFAULTHANDLER": ""},
            )
        pool: Executor = self._pool
        return pool

    def check(self) -> None:
        # A worker that dies halfway through sending its result leaves the pool waiting for the
        # rest for ever. That wait ends only when every end that could write to the pipe is closed.
        crew = list(self._pool._processes.values())
        if connection.wait([process.sentinel for process in crew], timeout=0):
            for process in crew:
                with suppress(psutil.Error):
                    psutil.Process(process.pid).kill()
            self._pool._result_queue._writer.close()
            raise BrokenExecutor

    def recover(self) -> None:
        if self._pool is not None:
            with suppress(BrokenExecutor):
                self.check()
            self._pool.shutdown(kill_workers=True)
        self._pool = None


def _serve(parent: int) -> None:
    """Leave Ctrl-C to the parent, and do not outlive a parent that is killed."""

    def watch() -> None:
        while psutil.pid_exists(parent) and os.getppid() == first_parent:
            time.sleep(0.2)
        os._exit(1)

    first_parent = os.getppid()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()


class _Cluster:
    def __init__(self, address: str) -> None:
        try:
            from distributed import Client, KilledWorker
        except ImportError:
            raise NearpixError(str(MissingExtraError("--cluster", "cluster"))) from None
        self.address = address
        self.deaths: tuple[type[BaseException], ...] = (KilledWorker, CancelledError)
        try:
            self.client: Any = Client(address, timeout=10, set_as_default=False)
        except (OSError, ValueError) as error:
            raise NearpixError(
                f"cannot reach a Dask scheduler at {address}; start one with: dask scheduler"
            ) from error
        self.recover()
        self.count = sum(self.client.nthreads().values())

    def executor(self) -> Executor:
        executor: Executor = self.client.get_executor(pure=False)
        return executor

    def check(self) -> None:
        """The scheduler notices a death, and runs the job elsewhere."""

    def recover(self) -> None:
        try:
            self.client.wait_for_workers(1, timeout=30)
        except Exception as error:  # A lost scheduler shows as any of several errors.
            self.client.close()
            raise NearpixError(
                f"the cluster at {self.address} has no workers; start one with: dask worker ADDRESS"
            ) from error


@contextmanager
def hire(count: int | None, cluster: str | None, jobs: int) -> Iterator[Workers]:
    """Local workers start with the first job, by default one for each core."""
    if cluster is not None:
        remote = _Cluster(cluster)
        with remote.client:
            yield remote
        return
    import loky

    local = _Processes(min(count or loky.cpu_count(), jobs))
    try:
        yield local
    finally:
        local.recover()
