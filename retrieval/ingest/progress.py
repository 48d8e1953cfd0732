"""How far a running ingest has come, for other processes to show."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from nearpix.index import files, locks
from nearpix.index.catalogue import CACHE_FOLDER

_FILE = Path(CACHE_FOLDER, "progress.txt")
_SECONDS_BETWEEN_WRITES = 1.0

Progress = Callable[[int, int], None]
"""Is told how many files are done, and how many there are to read."""


@contextmanager
def shared(index: Path, own: Progress | None) -> Iterator[Progress]:
    """A `Progress` that tells `own`, and now and then leaves word in the index's folder."""
    due = 0.0

    def report(done: int, total: int) -> None:
        nonlocal due
        if own is not None:
            own(done, total)
        if time.monotonic() > due:
            due = time.monotonic() + _SECONDS_BETWEEN_WRITES
            with suppress(OSError):
                (index / CACHE_FOLDER).mkdir(mode=0o700, exist_ok=True)
                with files.replacing(index / _FILE, durable=False) as draft:
                    draft.write_text(f"{done} {total}")

    try:
        yield report
    finally:
        (index / _FILE).unlink(missing_ok=True)


def current(index: Path) -> tuple[int, int] | None:
    """Files done and files to read, or None if no ingest is describing any."""
    with suppress(OSError, ValueError):
        done, total = map(int, (index / _FILE).read_text().split())
        return (done, total) if locks.is_being_written(index) else None  # It may have been killed.
    return None
