"""A set of memory-mapped arrays, published all at once.

`manifest.json` names the files of the current snapshot. A writer adds new files, or bytes past
the end of old ones, and then replaces the manifest, so a reader never sees half of a change and
never waits.
"""

import json
import math
import os
import secrets
import zlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from nearpix.index.arrays import Array

MANIFEST = "manifest.json"


@dataclass(frozen=True)
class Entry:
    file: str
    dtype: str
    shape: tuple[int, ...]
    crc32: int


class Snapshot:
    """Arrays by name, and `notes` that say what they were made from."""

    def __init__(self, folder: Path, notes: dict[str, Any], entries: dict[str, Entry]) -> None:
        self.folder, self.notes, self.entries = folder, notes, entries
        # Mapping everything now keeps it readable after a later snapshot has replaced it.
        self._arrays = {name: _map(folder, entry) for name, entry in entries.items()}

    @classmethod
    def open(cls, folder: Path) -> "Snapshot | None":
        """The current snapshot, or None if there is none or a file is missing or cut short."""
        for _ in range(3):  # A writer may remove a file between the manifest and the mapping.
            with suppress(OSError, ValueError, KeyError, TypeError):
                manifest = json.loads((folder / MANIFEST).read_bytes())
                entries = {name: Entry(**entry) for name, entry in manifest["entries"].items()}
                return cls(folder, manifest["notes"], entries)
        return None

    def __getitem__(self, name: str) -> Array:
        return self._arrays[name]

    def path(self, name: str) -> Path:
        return self.folder / self.entries[name].file

    def is_intact(self, name: str) -> bool:
        entry = self.entries[name]
        try:
            return _checksum(self.path(name), self[name].nbytes) == entry.crc32
        except FileNotFoundError:
            return False


class Draft:
    """The next snapshot: `base` with some arrays replaced or extended. One writer at a time."""

    def __init__(self, folder: Path, base: Snapshot | None) -> None:
        self.folder = folder
        self.entries = dict(base.entries) if base else {}

    def __getitem__(self, name: str) -> Array:
        return _map(self.folder, self.entries[name])

    def put(self, name: str, array: Array) -> None:
        self.entries.pop(name, None)
        self.extend(name, array)

    def extend(self, name: str, rows: Array) -> None:
        """Add rows to an array, or start it."""
        old = self.entries.get(name) or Entry(_fresh(name), rows.dtype.str, (0,), 0)
        data = np.ascontiguousarray(rows, old.dtype).reshape(-1).view(np.uint8).data
        (self.folder / old.file).touch()
        with open(self.folder / old.file, "r+b") as file:
            # Not the file's end: a writer that was killed may have left more there.
            file.seek(math.prod(old.shape) * np.dtype(old.dtype).itemsize)
            file.write(data)
        shape = (old.shape[0] + len(rows), *rows.shape[1:])
        self.entries[name] = Entry(old.file, old.dtype, shape, zlib.crc32(data, old.crc32))

    def put_file(self, name: str, write: Callable[[Path], None]) -> None:
        """Take in a file that something else writes."""
        path = self.folder / _fresh(name)
        write(path)
        size = path.stat().st_size
        self.entries[name] = Entry(path.name, "|u1", (size,), _checksum(path, size))

    def publish(self, notes: dict[str, Any]) -> Snapshot:
        entries = {name: asdict(entry) for name, entry in self.entries.items()}
        manifest = self.folder / _fresh("manifest")
        manifest.write_text(json.dumps({"notes": notes, "entries": entries}))
        kept = {entry.file for entry in self.entries.values()}
        for name in [*kept, manifest.name]:
            with open(self.folder / name, "r+b") as file:
                os.fsync(file.fileno())
        manifest.replace(self.folder / MANIFEST)
        sweep(self.folder, kept)
        return Snapshot(self.folder, notes, self.entries)


def sweep(folder: Path, kept: set[str]) -> None:
    """Remove the data files that are not in `kept`."""
    for path in folder.glob("*.bin"):
        if path.name not in kept:
            with suppress(OSError):  # Windows keeps a mapped file; a later sweep takes it.
                path.unlink()


def _fresh(name: str) -> str:
    return f"{name}-{secrets.token_hex(6)}.bin"


def _map(folder: Path, entry: Entry) -> Array:
    if not math.prod(entry.shape):
        return np.empty(entry.shape, entry.dtype)
    return np.asarray(np.memmap(folder / entry.file, entry.dtype, "r", shape=tuple(entry.shape)))


def _checksum(path: Path, size: int) -> int:
    crc = 0
    with open(path, "rb") as file:
        for start in range(0, size, 1 << 22):
            crc = zlib.crc32(file.read(min(1 << 22, size - start)), crc)
    return crc
