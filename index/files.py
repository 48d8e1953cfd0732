"""Writing a file so that no reader, and no crash, ever finds half of it."""

import os
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

# Windows refuses to replace a file while another program reads it, and our readers are brief.
REPLACE_PATIENCE_SECONDS = 30.0 if os.name == "nt" else 0.0


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a new path beside `path`, with the same suffix, at which to write a whole file.

    If the block ends well, that file reaches the disk and takes the place of `path` in one step.
    Otherwise it is removed, and `path` stays as it was.
    """
    draft = path.with_name(f".draft-{secrets.token_hex(6)}{path.suffix}")
    try:
        yield draft
        flush(draft)
        _replace(draft, path)
    finally:
        draft.unlink(missing_ok=True)


def remove_drafts(folder: Path) -> None:
    """Remove what killed writers left in a folder. Only its one writer may call this."""
    for leftover in folder.glob(".draft-*"):
        leftover.unlink(missing_ok=True)


def flush(path: Path) -> None:
    """Wait until a file's bytes are on the disk."""
    with open(path, "r+b") as file:
        os.fsync(file.fileno())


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
