"""The files of a snapshot, sorted by path, and the row of the image that each one holds."""

import os
from bisect import bisect_left
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np

from nearpix.index.arrays import Array
from nearpix.index.snapshot import Draft, Snapshot

SEPARATOR = os.fsencode(os.sep)


def as_prefix(folder: bytes) -> bytes:
    """What the path of everything below `folder` starts with."""
    return folder.rstrip(SEPARATOR) + SEPARATOR


class PathTable:
    def __init__(self, snapshot: Snapshot) -> None:
        self._text, self._ends = snapshot["path_text"], snapshot["path_ends"]
        self._by_row, self._row_ends = snapshot["files_by_row"], snapshot["row_ends"]
        self.rows = snapshot["file_rows"]

    @staticmethod
    def write(draft: Draft, paths: Sequence[bytes], rows: Array, row_count: int) -> None:
        draft.put("path_text", np.frombuffer(b"".join(paths), np.uint8))
        draft.put("path_ends", np.cumsum([0, *map(len, paths)]))
        draft.put("file_rows", rows.astype(np.int32))
        draft.put("files_by_row", np.argsort(rows, kind="stable").astype(np.int32))
        draft.put("row_ends", np.append(0, np.bincount(rows, minlength=row_count).cumsum()))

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
        return int(self._by_row[self._row_ends[row]])

    def find(self, path: bytes) -> int | None:
        file = bisect_left(self, path)
        return file if file < len(self) and self[file] == path else None

    def under(self, folder: bytes) -> range:
        """The files below a folder, which sorting has put side by side."""
        prefix = as_prefix(folder)
        beyond = prefix[:-1] + bytes([prefix[-1] + 1])
        return range(bisect_left(self, prefix), bisect_left(self, beyond))

    def files_of(self, rows: Array) -> tuple[Array, Array]:
        """Every file of these rows, and for each file the place of its row in `rows`."""
        starts = self._row_ends[rows]
        counts = self._row_ends[rows + 1] - starts
        places = np.repeat(np.arange(len(rows)), counts)
        within = np.arange(len(places)) - (counts.cumsum() - counts)[places]
        return self._by_row[starts[places] + within], places
