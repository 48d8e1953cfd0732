"""What the files beside a photo say of it: XMP sidecars, and Google Takeout's JSON."""

import json
import os
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError

from nearpix.index.records import Metadata
from nearpix.retrieval.sources import metadata, places
from nearpix.retrieval.sources.companions import Companions

SUFFIXES = {".xmp": "xmp", ".json": "takeout"}
MOST_BYTES = 16 << 20


class Sidecars:
    """Reads a sidecar only when its size or time has changed.

    `folders` are those that hold any. `used` and `problems` grow as photos are asked about.
    """

    def __init__(self) -> None:
        self.folders: set[bytes] = set()
        self.used: set[Path] = set()
        self.problems: dict[Path, str] = {}
        self._companions = Companions()

    def of(self, photo: bytes, before: str | None = None) -> str | None:
        """The JSON for `File.sidecars`. It stays as `before` while a sidecar cannot be opened."""
        if os.path.dirname(photo) not in self.folders:
            return None
        try:
            beside = self._companions.of(Path(os.fsdecode(photo)))
            # The longer name is the more particular: a.jpg.xmp before a.xmp.
            files = sorted((f for f in beside if _kind(f)), key=lambda file: -len(file.name))
            self.used.update(files)
            seen = [[ascii(f.name), (s := f.stat()).st_size, s.st_mtime_ns] for f in files]
            if not files or (before and json.loads(before)["seen"] == seen):
                return before if files else None
            said: dict[str, Metadata] = {}
            for file in files:
                said[_kind(file)] = metadata.merged(
                    said.get(_kind(file), Metadata()), self._read(file)
                )
        except OSError as error:
            self.problems[Path(os.fsdecode(error.filename or photo))] = str(error.strerror)
            return before
        fields = {kind: places.named(one)._asdict() for kind, one in said.items()}
        known = {k: {n: v for n, v in one.items() if v is not None} for k, one in fields.items()}
        return json.dumps({"seen": seen, **known}, default=str)

    def _read(self, file: Path) -> Metadata:
        if not file.is_file() or file.stat().st_size > MOST_BYTES:
            self.problems[file] = f"a sidecar must be a file of at most {MOST_BYTES >> 20} MiB"
            return Metadata()
        try:
            data = file.read_bytes()
            return metadata.of_xmp(data) if _kind(file) == "xmp" else _of_takeout(json.loads(data))
        except (ParseError, ValueError, LookupError, RecursionError) as error:
            self.problems[file] = f"this sidecar is damaged, and is not used ({error})"
            return Metadata()


def _kind(file: Path) -> str:
    return SUFFIXES.get(file.suffix.lower(), "")


def _of_takeout(record: Any) -> Metadata:
    """Other programs' JSON says nothing. Takeout's time is UTC, so the position makes it local."""
    latitude, longitude, taken = None, None, None
    for key in ("geoData", "geoDataExif"):
        with suppress(LookupError, TypeError, ValueError):
            if latitude is None:
                given = float(record[key]["latitude"]), float(record[key]["longitude"])
                latitude, longitude = metadata.position(*given)
    with suppress(LookupError, TypeError, ValueError, OverflowError, OSError):
        if seconds := int(record["photoTakenTime"]["timestamp"]):
            taken = metadata.date(datetime.fromtimestamp(seconds, UTC))
            taken = places.local_time(taken, latitude, longitude)
    return Metadata(taken=taken, latitude=latitude, longitude=longitude)
