"""Which of the files that a walk meets are read, and a count of the rest."""

import os
from collections import Counter
from collections.abc import Collection, Mapping
from pathlib import Path

from nearpix.index.records import File
from nearpix.retrieval.sources import formats, items, sidecars
from nearpix.retrieval.sources.companions import COMPANION_SUFFIXES
from nearpix.retrieval.sources.sidecars import Sidecars

_HEAD_BYTES = 512
_READ, _SIDECARS, _COMPANIONS = (
    frozenset(map(os.fsencode, suffixes))
    for suffixes in (items.SUFFIXES, sidecars.SUFFIXES, COMPANION_SUFFIXES)
)


class Admission:
    """A file is read if its suffix says so, or else if its first bytes show an image.

    `known` are the catalogue's files, and `incomplete` the contents that are to be read again.
    """

    def __init__(self, known: Mapping[bytes, File], incomplete: Collection[int]) -> None:
        self._known, self._incomplete = known, incomplete
        self._ignored: list[bytes] = []
        self.sidecars = Sidecars()

    def reads(self, entry: os.DirEntry[bytes]) -> bool:
        """Raises OSError if it cannot tell."""
        name = entry.name
        suffix = name[dot:].lower() if (dot := name.rfind(b".")) >= 0 else b""
        if suffix in _READ and suffix != b".png":
            return True
        if suffix in _SIDECARS:
            self.sidecars.folders.add(os.path.dirname(entry.path))
        elif (file := self._known.get(entry.path)) and file.content not in self._incomplete:
            return True
        elif suffix == b".png":
            if not (entry.is_file() and formats.is_own_picture(_head(entry))):
                return True
        elif name.startswith(b".") or not entry.is_file():
            return False  # A system's own notes, or a device.
        elif (
            suffix not in _COMPANIONS
            and os.access(entry, os.R_OK)
            and formats.is_image(_head(entry))
        ):
            return True
        self._ignored.append(entry.path)
        return False

    def ignored(self) -> dict[str, int]:
        """By suffix, the commonest first. A sidecar that belongs with a photo is not ignored."""
        paths = (Path(os.fsdecode(path)) for path in self._ignored)
        counts = Counter(path.suffix.lower() for path in paths if path not in self.sidecars.used)
        return dict(sorted(counts.items(), key=lambda pair: (-pair[1], pair[0])))


def _head(entry: os.DirEntry[bytes]) -> bytes:
    with open(entry.path, "rb") as file:
        return file.read(_HEAD_BYTES)
