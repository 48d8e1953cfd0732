"""Where images are described: in processes on this machine, or on a Dask cluster."""

import os
import signal
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, CancelledError, Executor, Future, wait
from contextlib import contextmanager, suppress
from multiprocessing import connection
from typing import Any, Protocol, TypeVar

import psutil

from nearpix.index.errors import NearpixError
from nearpix.retrieval.encoders import own_graph
from nearpix.retrieval.sources.formats import MissingExtraError

_ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "VECLIB_MAXIMUM_THREADS", "OPENCV_FOR_THREADS_NUM"),
    "1",
)
# glibc would give each freed array back to the system, and fault it in again for the next image.
_KEEP_MEMORY = dict.fromkeys(("MALLOC_MMAP_THRESHOLD_", "MALLOC_TRIM_THRESHOLD_"), str(32 << 20))
# Every image runs through 110 MB of weights, which huge pages make about 4% quicker.
_HUGE_PAGES = {"GLIBC_TUNABLES": os.environ.get("GLIBC_TUNABLES", "glibc.malloc.hugetlb=1")}

Result = TypeVar("Result")


class Workers(Protocol):
    count: int
    deaths: tuple[type[BaseException], ...]
    """What a job raises when its worker has died."""

    def executor(self) -> Executor: ...
    def check(self) -> None:
        """Raise one of `deaths` if a worker has died without its job saying so."""

    def recover(self) -> None:
        """Be ready for new jobs after a death."""


def result(workers: Workers, future: Future[Result]) -> Result:
    """Wait for a job. Raises one of the workers' `deaths` rather than wait for ever."""
    while not wait([future], timeout=1).done and not future.cancelled():
        workers.check()
    return future.result()


class Processes:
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
                initializer=_set_up_worker,
                initargs=(os.getpid(),),
                env={**_ONE_THREAD, **_KEEP_MEMORY, **_HUGE_PAGES, "PYTHONFAULTHANDLER": ""},
            )
        pool: Executor = self._pool
        return pool

    def check(self) -> None:
        # A worker that dies halfway through sending its result leaves the pool waiting for the
        # rest for ever. That wait ends only when every end that could write to the pipe is closed.
        processes = list(self._pool._processes.values())
        if connection.wait([process.sentinel for process in processes], timeout=0):
            for process in processes:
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


def _set_up_worker(parent: int) -> None:
    """Leave Ctrl-C to the parent, and do not outlive a parent that is killed."""

    def watch() -> None:
        while psutil.pid_exists(parent) and os.getppid() == first_parent:
            time.sleep(0.2)
        os._exit(1)

    first_parent = os.getppid()
    warnings.filterwarnings("ignore", module=r"PIL\.")  # Of metadata, which changes no pixel.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()


class _ClusterExecutor(Executor):
    """Dask warns of each task over 10 MB, as its scheduler keeps a copy. Ours are brief."""

    def __init__(self, client: Any) -> None:
        self._inner = client.get_executor(pure=False)

    def submit(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        import dask

        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1PB"}):
            future: Future[Any] = self._inner.submit(function, *args, **kwargs)
        return future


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
        self._executor = _ClusterExecutor(self.client)
        self.recover()
        self.count = sum(self.client.nthreads().values())

    def executor(self) -> Executor:
        return self._executor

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
def start(count: int | None, cluster: str | None, jobs: int) -> Iterator[Workers]:
    """The workers of a `cluster`, or else `count` local ones, by default one for each core.

    Local ones start with the first job, and are never more than the `jobs` to come.
    """
    if cluster is not None:
        remote = _Cluster(cluster)
        with remote.client:
            yield remote
        return
    import loky

    local = Processes(min(count or loky.cpu_count(), jobs))
    try:
        yield local
    finally:
        local.recover()


@contextmanager
def holding(workers: Workers, graphs: dict[str, bytes]) -> Iterator[None]:
    """Send users' encoders once to each of a cluster's workers, even one that joins later."""
    if not (graphs and isinstance(workers, _Cluster)):
        yield
        return
    from distributed import WorkerPlugin

    class Graphs(WorkerPlugin):
        def setup(self, worker: object) -> None:
            own_graph.received.update(graphs)

    name = f"nearpix-{workers.client.id}"
    workers.client.register_plugin(Graphs(), name=name)
    try:
        yield
    finally:
        with suppress(Exception):  # A lost scheduler shows as any of several errors.
            workers.client.unregister_worker_plugin(name)
