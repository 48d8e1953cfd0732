"""The files of a snapshot, sorted by path, and the rows of the items that each one holds."""

import os
from bisect import bisect_left
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np

from nearpix.index.arrays import Array, concatenated_ranges
from nearpix.index.snapshot import Draft, Snapshot

SEPARATOR = os.fsencode(os.sep)


def as_text(path: bytes) -> str:
    """For a table whose text must be UTF-8. Other bytes are escaped."""
    return path.decode(errors="backslashreplace")


def as_prefix(folder: bytes) -> bytes:
    """What the path of everything below `folder` starts with."""
    return folder.rstrip(SEPARATOR) + SEPARATOR


def bounds(folder: bytes) -> tuple[bytes, bytes]:
    """The paths below `folder` are those that sort from the first of these to before the second."""
    prefix = as_prefix(folder)
    return prefix, prefix[:-1] + bytes([prefix[-1] + 1])


def lies_in(path: bytes, folder: bytes) -> bool:
    """Whether `path` is `folder`, or below it."""
    return as_prefix(path).startswith(as_prefix(folder))


class PathTable:
    """`rows[file]` is the row of a file's first item."""

    def __init__(self, snapshot: Snapshot | Draft) -> None:
        self._text, self._ends = snapshot["path_text"], snapshot["path_ends"]
        self._by_row, self._row_ends = snapshot["files_by_row"], snapshot["row_ends"]
        self._first_rows = snapshot["first_rows"]
        self.rows = snapshot["file_rows"]

    @staticmethod
    def write(draft: Draft, paths: Sequence[bytes], rows: Array, first_rows: Array) -> None:
        """`rows` has each path's first item, and `first_rows` each item's content's first."""
        draft.put("path_text", np.frombuffer(b"".join(paths), np.uint8))
        draft.put("path_ends", np.cumsum([0, *map(len, paths)]))
        draft.put("file_rows", rows.astype(np.int32))
        draft.put("first_rows", first_rows.astype(np.int32))
        draft.put("files_by_row", np.argsort(rows, kind="stable").astype(np.int32))
        draft.put("row_ends", np.append(0, np.bincount(rows, minlength=len(first_rows)).cumsum()))

    def write_moved(self, draft: Draft, old: bytes, new: bytes) -> Array:
        """Write this table with one folder renamed. Returns each file's former place."""
        paths, inside = self.raw(), self.under(old)
        cut, prefix, span = len(as_prefix(old)), as_prefix(new), slice(inside.start, inside.stop)
        paths[span] = [prefix + path[cut:] for path in paths[span]]
        order = np.array(sorted(range(len(paths)), key=paths.__getitem__), int)
        PathTable.write(draft, sorted(paths), self.rows[order], self._first_rows)
        return order

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, file: int) -> bytes:
        return self._text[self._ends[file] : self._ends[file + 1]].tobytes()

    def path(self, file: int) -> Path:
        return Path(os.fsdecode(self[file]))

    def raw(self) -> list[bytes]:
        """Every file's path, as bytes."""
        text = self._text.tobytes()
        return [text[start:end] for start, end in pairwise(self._ends.tolist())]

    def every(self) -> list[Path]:
        return [Path(os.fsdecode(path)) for path in self.raw()]

    def first_file(self, row: int) -> int:
        return int(self._by_row[self._row_ends[self._first_rows[row]]])

    def find(self, path: bytes) -> int | None:
        file = bisect_left(self, path)
        return file if file < len(self) and self[file] == path else None

    def under(self, folder: bytes) -> range:
        """The files below a folder, which sorting has put side by side."""
        prefix, beyond = bounds(folder)
        return range(bisect_left(self, prefix), bisect_left(self, beyond))

    def files_of(self, rows: Array) -> tuple[Array, Array]:
        """Every file that holds these rows, and for each the place of its row in `rows`."""
        firsts = self._first_rows[rows]
        starts = self._row_ends[firsts]
        counts = self._row_ends[firsts + 1] - starts
        places = np.repeat(np.arange(len(rows)), counts)
        return self._by_row[concatenated_ranges(starts, counts)], places

    def items_of(self, file: int) -> Array:
        """The rows of all of a file's items."""
        return np.flatnonzero(self._first_rows == self.rows[file])

    def rows_of(self, files: Array) -> Array:
        """From a mask of the files, a mask of the rows of all their items."""
        firsts = np.zeros(len(self._first_rows), bool)
        firsts[self.rows.take(np.flatnonzero(files))] = True
        return firsts.take(self._first_rows)
