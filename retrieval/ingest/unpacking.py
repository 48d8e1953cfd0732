"""Decoding videos and PDFs on the machine that has them, a few pictures at a time.

Such a file may be too large to send to a worker, so its pictures are sent instead. They are decoded
in a process of their own, so that a file that crashes its decoder costs only itself.
"""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from nearpix.index.records import Metadata
from nearpix.retrieval.ingest import workers
from nearpix.retrieval.ingest.describing import CRASHED, Refused, refusal
from nearpix.retrieval.sources import items
from nearpix.retrieval.sources.reading import Decoded, Reading

_PART_ITEMS = 2
_reading: Reading | None = None  # In the decoding process, the file that it is part-way through.


class Part(NamedTuple):
    """A file's next pictures. The last part has none, and has all the notes."""

    metadata: Metadata
    items: list[Decoded]
    notes: list[str]


class Unpacker:
    """Its process starts with the first file, and lasts until `close`."""

    def __init__(self) -> None:
        self._process = workers.Processes(1)

    def parts(self, path: Path) -> Iterator[Part | Refused]:
        """Each part is decoded while the caller deals with the one before."""
        try:
            coming = self._process.executor().submit(_next_part, path)
            while isinstance(part := workers.result(self._process, coming), Part) and part.items:
                coming = self._process.executor().submit(_next_part, None)
                yield part
        except self._process.deaths:
            self._process.recover()
            part = CRASHED
        yield part

    def close(self) -> None:
        self._process.recover()


def _next_part(new_file: Path | None) -> Part | Refused:
    global _reading
    try:
        if new_file is not None:
            _reading = items.read(new_file, new_file.name)
        assert _reading is not None
        return Part(_reading.metadata, list(islice(_reading.items, _PART_ITEMS)), _reading.notes)
    except Exception as error:
        return refusal(error)
