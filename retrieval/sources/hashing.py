"""A file's SHA-256, in memory that does not grow with its size."""

import hashlib
from pathlib import Path

State = tuple[int, int, int, int]


def sha256(data: bytes | Path) -> str:
    """In hexadecimal."""
    if isinstance(data, bytes):
        return hashlib.sha256(data).hexdigest()
    with data.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def state(path: Path) -> State:
    """What changes when a file is written or replaced, even if its date is then put back."""
    status = path.stat()
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino
