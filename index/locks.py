"""Locks between processes. The system releases them when their holder dies."""

import errno
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from nearpix.index.errors import NearpixError, NoLocksError

# Long enough to outlast a query that is only asking whether anyone writes.
PATIENCE_SECONDS = 2.0
WRITE_LOCK = "write.lock"


@contextmanager
def holding(path: Path, seconds: float = -1) -> Iterator[None]:
    """Hold the lock file at `path`. Raises TimeoutError after `seconds`; by default waits on."""
    from filelock import FileLock

    # The fallback, a file whose presence is the lock, would outlast a holder that is killed.
    with FileLock(path, timeout=seconds, fallback_to_soft=False):
        yield


@contextmanager
def writing(folder: Path, seconds: float | None = None) -> Iterator[None]:
    """Be the one process that changes the index in `folder`, waiting `seconds` for another."""
    with ExitStack() as stack:
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            patience = PATIENCE_SECONDS if seconds is None else seconds
            stack.enter_context(holding(folder / WRITE_LOCK, patience))
        except TimeoutError:
            raise NearpixError(
                f"another nearpix is changing the index in {folder}; try again when it has finished"
            ) from None
        except OSError as error:
            if error.errno in (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP):
                raise NoLocksError(folder) from error
            raise NearpixError(
                f"cannot write to the index in {folder}: {error.strerror}; "
                "choose another with --index"
            ) from error
        yield


def is_being_written(folder: Path) -> bool:
    """Whether some process is now `writing` the index in `folder`."""
    try:
        with holding(folder / WRITE_LOCK, 0):
            return False
    except OSError as error:
        return isinstance(error, TimeoutError)
