"""A set of memory-mapped arrays, published all at once, and checked as they are read.

The manifest names the files of the current snapshot. A writer adds new files, or bytes past the
end of old ones, and then replaces the manifest, so a reader never sees half of a change and never
waits. The manifest also has a checksum for each block of each array. A block is checked when it is
first read, so a search pays only for what it touches.
"""

import json
import math
import secrets
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from xxhash import xxh3_64_digest, xxh3_64_hexdigest

from nearpix.index import files
from nearpix.index.arrays import Array, concatenated_ranges
from nearpix.index.errors import NearpixError

MANIFEST = "manifest.json"
BLOCK_BYTES = 1 << 16
_CHECKSUM_BYTES = 8
QUICKLY_CHECKED_BYTES = 256 << 20


class DamagedSnapshotError(NearpixError):
    """A block does not match its checksum. `file` names the array's file."""

    def __init__(self, file: Path) -> None:
        super().__init__(f"the search cache {file} is damaged; rebuild it with: nearpix check")
        self.file = file


@dataclass(frozen=True)
class Entry:
    """One array in the manifest. `checksums` has those of its blocks, end to end, in hex."""

    file: str
    dtype: str
    shape: list[int]
    checksums: str

    @property
    def bytes(self) -> int:
        return math.prod(self.shape) * np.dtype(self.dtype).itemsize


class _CheckedArray:
    def __init__(self, folder: Path, entry: Entry) -> None:
        self._path, self._checksums = folder / entry.file, bytes.fromhex(entry.checksums)
        self._array = _map(folder, entry)
        self._bytes = self._array.reshape(-1).view(np.uint8).data
        self._unchecked = np.ones(len(self._checksums) // _CHECKSUM_BYTES, bool)
        self._all_checked = False

    def whole(self) -> Array:
        if not self._all_checked:
            self._check(np.arange(len(self._unchecked)))
        return self._array

    def take(self, rows: Array) -> Array:
        if not self._all_checked:
            width = self._array.strides[0]
            starts = rows.astype(np.int64).ravel() * width
            first, last = starts // BLOCK_BYTES, (starts + width - 1) // BLOCK_BYTES
            self._check(concatenated_ranges(first, last - first + 1))
        return self._array.take(rows, axis=0)

    def last_block(self) -> bytes:
        """The bytes after the last whole block."""
        whole = len(self._bytes) // BLOCK_BYTES
        self._check(np.arange(whole, len(self._unchecked)))
        return bytes(self._bytes[whole * BLOCK_BYTES :])

    def _check(self, blocks: Array) -> None:
        for block in set(blocks[self._unchecked[blocks]].tolist()):
            found = xxh3_64_digest(self._bytes[block * BLOCK_BYTES : (block + 1) * BLOCK_BYTES])
            if not self._checksums.startswith(found, block * _CHECKSUM_BYTES):
                raise DamagedSnapshotError(self._path)
            self._unchecked[block] = False
        self._all_checked = not self._unchecked.any()


class Snapshot:
    """Arrays by name, and `notes` that say what they were made from.

    Reading a damaged array raises `DamagedSnapshotError`.
    """

    def __init__(self, folder: Path, notes: dict[str, Any], entries: dict[str, Entry]) -> None:
        self.folder, self.notes, self.entries = folder, notes, entries
        # Mapping everything now keeps it readable after a later snapshot has replaced it.
        self._arrays = {name: _CheckedArray(folder, entry) for name, entry in entries.items()}

    @classmethod
    def open(cls, folder: Path) -> "Snapshot | None":
        """The current snapshot. None if its manifest is absent or damaged, or a file is short."""
        for _ in range(3):  # A writer may remove a file between the manifest and the mapping.
            with suppress(OSError, ValueError):
                checksum, _, text = (folder / MANIFEST).read_bytes().partition(b"\n")
                if checksum.decode() != xxh3_64_hexdigest(text):
                    return None
                manifest = json.loads(text)
                entries = {name: Entry(**entry) for name, entry in manifest["entries"].items()}
                return cls(folder, manifest["notes"], entries)
        return None

    def __getitem__(self, name: str) -> Array:
        return self._arrays[name].whole()

    def take(self, name: str, rows: Array) -> Array:
        """Some rows of an array, without the cost of checking the others."""
        return self._arrays[name].take(rows)

    def is_intact(self) -> bool:
        return self._are_intact(self.entries)

    def seems_intact(self) -> bool:
        """As `is_intact`, but of a large snapshot it reads only what was written to since.

        Damage that leaves a file's time alone is then found by whoever first reads that block.
        """
        if sum(entry.bytes for entry in self.entries.values()) <= QUICKLY_CHECKED_BYTES:
            return self.is_intact()
        published = (self.folder / MANIFEST).stat().st_mtime_ns
        return self._are_intact(
            name
            for name, entry in self.entries.items()
            if (self.folder / entry.file).stat().st_mtime_ns > published
        )

    def _are_intact(self, names: Iterable[str]) -> bool:
        try:
            for name in names:
                self._arrays[name].whole()
        except DamagedSnapshotError:
            return False
        return True


class Draft:
    """The next snapshot: `base` with some arrays replaced or extended. One writer at a time."""

    def __init__(self, folder: Path, base: Snapshot | None) -> None:
        self.folder = folder
        self.entries = dict(base.entries) if base else {}

    def __getitem__(self, name: str) -> Array:
        return _CheckedArray(self.folder, self.entries[name]).whole()

    def take(self, name: str, rows: Array) -> Array:
        return _CheckedArray(self.folder, self.entries[name]).take(rows)

    def put(self, name: str, array: Array) -> None:
        self.remove(name)
        self.extend(name, array)

    def remove(self, name: str) -> None:
        self.entries.pop(name, None)

    def extend(self, name: str, rows: Array) -> None:
        """Add rows to an array, or start it."""
        fresh = Entry(f"{name}-{secrets.token_hex(6)}.bin", rows.dtype.str, [0], "")
        old = self.entries.get(name, fresh)
        data = np.ascontiguousarray(rows, old.dtype).reshape(-1).view(np.uint8).data
        tail = _CheckedArray(self.folder, old).last_block()
        (self.folder / old.file).touch()
        with open(self.folder / old.file, "r+b") as file:
            file.seek(old.bytes)  # Not the file's end: a killed writer may have left more there.
            file.write(data)
        room = BLOCK_BYTES - len(tail)
        blocks = [
            data[start : start + BLOCK_BYTES] for start in range(room, len(data), BLOCK_BYTES)
        ]
        checksums = old.checksums[: old.bytes // BLOCK_BYTES * 2 * _CHECKSUM_BYTES] + "".join(
            xxh3_64_hexdigest(block)
            for block in (memoryview(tail + data[:room]), *blocks)
            if len(block)
        )
        shape = [old.shape[0] + len(rows), *rows.shape[1:]]
        self.entries[name] = Entry(old.file, old.dtype, shape, checksums)

    def publish(self, notes: dict[str, Any]) -> Snapshot:
        entries = {name: asdict(entry) for name, entry in self.entries.items()}
        text = json.dumps({"notes": notes, "entries": entries}).encode()
        for entry in self.entries.values():
            files.flush(self.folder / entry.file)
        with files.replacing(self.folder / MANIFEST) as manifest:
            manifest.write_bytes(xxh3_64_hexdigest(text).encode() + b"\n" + text)
        snapshot = Snapshot(self.folder, notes, self.entries)
        sweep(self.folder, snapshot)
        return snapshot


def sweep(folder: Path, kept: Snapshot | None) -> None:
    """Remove the data files that are not part of `kept`."""
    names = {entry.file for entry in kept.entries.values()} if kept else set()
    files.remove_drafts(folder)
    for path in folder.glob("*.bin"):
        if path.name not in names:
            with suppress(OSError):  # Windows keeps a mapped file; a later sweep takes it.
                path.unlink()


def _map(folder: Path, entry: Entry) -> Array:
    if not entry.bytes:
        return np.empty(entry.shape, entry.dtype)
    return np.asarray(np.memmap(folder / entry.file, entry.dtype, "r", shape=tuple(entry.shape)))
