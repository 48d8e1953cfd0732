"""Writing a file so that no reader, and no crash, ever finds half of it."""

import os
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

DRAFT_PREFIX = ".draft-"
# Windows refuses to replace a file while another program reads it, and our readers are brief.
REPLACE_PATIENCE_SECONDS = 30.0 if os.name == "nt" else 0.0


@contextmanager
def replacing(path: Path, *, durable: bool = True) -> Iterator[Path]:
    """Yield a new path beside `path`, with the same suffix, at which to write a whole file.

    If the block ends well, that file reaches the disk and takes the place of `path` in one step.
    Otherwise it is removed, and `path` stays as it was. Only a cache that notices a file
    cut short by a power failure may save the wait for the disk, by not being `durable`.
    """
    draft = path.with_name(f"{DRAFT_PREFIX}{secrets.token_hex(6)}{path.suffix}")
    try:
        yield draft
        if durable:
            flush(draft)
        _replace(draft, path)
    finally:
        draft.unlink(missing_ok=True)


def remove_drafts(folder: Path) -> None:
    """Remove what killed writers left in a folder. Only its one writer may call this."""
    for leftover in folder.glob(f"{DRAFT_PREFIX}*"):
        leftover.unlink(missing_ok=True)


def keep_private(path: Path) -> None:
    """Let only its owner use a file or a folder, where the file system has owners."""
    with suppress(PermissionError):
        path.chmod(0o700 if path.is_dir() else 0o600)


def flush(path: Path) -> None:
    """Wait until a file's bytes are on the disk."""
    with open(path, "r+b") as file:
        os.fsync(file.fileno())


def flush_folder(folder: Path) -> None:
    """Wait until a folder's names are on the disk, where the system can say so."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _replace(draft: Path, path: Path) -> None:
    deadline = time.monotonic() + REPLACE_PATIENCE_SECONDS
    while True:
        try:
            draft.replace(path)
            return
        except PermissionError:
            if time.monotonic() >= deadline:
                raise
            time.sleep(0.02)
