"""Locks between processes. The system releases them when their holder dies."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from nearpix.index.errors import NearpixError

# Long enough to outlast a query that is only asking whether anyone writes.
PATIENCE_SECONDS = 2.0


@contextmanager
def holding(path: Path, seconds: float = -1) -> Iterator[None]:
    """Hold the lock file at `path`. Raises TimeoutError after `seconds`; by default waits on."""
    from filelock import FileLock

    with FileLock(path, timeout=seconds):
        yield


@contextmanager
def writing(folder: Path) -> Iterator[None]:
    """Be the one process that changes the index in `folder`."""
    from filelock import FileLock

    lock = FileLock(folder / "write.lock", timeout=PATIENCE_SECONDS)
    try:
        # An index holds thumbnails of private photos.
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock.acquire()
    except TimeoutError:
        raise NearpixError(
            f"another nearpix is changing the index in {folder}; try again when it has finished"
        ) from None
    except OSError as error:
        raise NearpixError(
            f"cannot write to the index in {folder}: {error.strerror}; choose another with --index"
        ) from error
    try:
        yield
    finally:
        lock.release()


def is_being_written(folder: Path) -> bool:
    try:
        with holding(folder / "write.lock", 0):
            return False
    except OSError as error:
        return isinstance(error, TimeoutError)
