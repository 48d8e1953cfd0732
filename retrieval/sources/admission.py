"""Decodes take turns, so that together they stay within a budget of memory.

Every decode counts against the budget of its own process. A large one also counts against that of
all the user's nearpix processes on this machine, which is divided into shares: one lock file each,
so that the system takes back the shares of a process that dies.
"""

import ctypes
import math
import os
import platform
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from nearpix.index import locks
from nearpix.index.errors import NearpixError
from nearpix.retrieval import folders
from nearpix.retrieval.sources.formats import ImageError

BUDGET_BYTES = 2 << 30
LARGE_BYTES = 256 << 20
_SHARES = 16


@contextmanager
def admitted(needed: int) -> Iterator[None]:
    """Wait until memory is free, and hold it for the length of the block.

    Args:
        needed: The most bytes that the block will use.

    Raises:
        ImageError: That is more than the whole budget.
    """
    if needed > BUDGET_BYTES:
        raise ImageError(
            f"the image would take {math.ceil(needed * 10 / 2**30) / 10} GiB of memory to decode,"
            f" over the limit of {BUDGET_BYTES / 2**30:g} GiB"
        )
    with ExitStack() as held:
        if needed > LARGE_BYTES:
            # A cache folder that cannot hold locks is no reason to refuse an image.
            with suppress(OSError, NearpixError):
                _take_shares(math.ceil(needed * _SHARES / BUDGET_BYTES), held)
        held.enter_context(_process_budget.reserving(needed))
        if needed > LARGE_BYTES and platform.libc_ver()[0] == "glibc":
            # glibc would keep what each thread has freed, for that thread alone to use again.
            held.callback(ctypes.CDLL(None).malloc_trim, 0)
        yield


class _ProcessBudget:
    """The bytes that this process's threads have reserved."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._reserved, self._released = 0, threading.Condition()

    @contextmanager
    def reserving(self, needed: int) -> Iterator[None]:
        with self._released:
            self._released.wait_for(lambda: self._reserved + needed <= BUDGET_BYTES)
            self._reserved += needed
        try:
            yield
        finally:
            with self._released:
                self._reserved -= needed
                self._released.notify_all()


_process_budget = _ProcessBudget()
if hasattr(os, "register_at_fork"):
    # A forked child has none of the threads that would give their bytes back.
    os.register_at_fork(after_in_child=_process_budget.reset)


def _take_shares(count: int, held: ExitStack) -> None:
    """Lock `count` shares until `held` closes."""
    # Several machines can have one cache folder.
    folder = folders.cache() / "decoding" / platform.node()
    folder.mkdir(parents=True, exist_ok=True)
    taken: set[int] = set()
    # Only one decode collects at a time, or two could each wait for the other's shares.
    with locks.holding(folder / "queue.lock"):
        while True:
            for share in set(range(_SHARES)) - taken:
                with suppress(TimeoutError):
                    held.enter_context(locks.holding(folder / f"{share}.lock", 0))
                    taken.add(share)
                if len(taken) == count:
                    return
            time.sleep(0.05)
