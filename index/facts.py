"""What is known of each file and item, for filters and for results, without the catalogue."""

import json
from collections.abc import Mapping
from datetime import datetime
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from nearpix.index.arrays import Array
from nearpix.index.errors import UsageError
from nearpix.index.snapshot import Draft, Snapshot

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection as Connection

_TYPES = {
    "taken": "TIMESTAMP",
    "camera": "VARCHAR",
    "lens": "VARCHAR",
    "latitude": "DOUBLE",
    "longitude": "DOUBLE",
    "place": "VARCHAR",
    "rating": "TINYINT",
    "keywords": ["VARCHAR"],
}
_SIDECARS = json.dumps({"xmp": _TYPES, "takeout": _TYPES})
# An XMP sidecar holds its owner's edits. Takeout's JSON holds a server's guesses.
_KNOWN = ", ".join(
    f"coalesce(said.xmp.{name}, images.{name}, said.takeout.{name}) AS {name}" for name in _TYPES
)
VIEW = f"""SELECT try(decode(path)) AS path, path AS path_bytes, size, image, width, height, kind,
    {_KNOWN} FROM (SELECT *, from_json(sidecars, '{_SIDECARS}') AS said FROM files)
    JOIN images ON image = id WHERE NOT missing"""
"""One row for each present file."""

DETAILS = f"""SELECT files.path, files.size, mtime_ns, files.image, sha256, width, height,
    known.taken, known.rating, contents.id IN
        (SELECT content FROM items WHERE id != content OR coalesce(page, seconds) NOTNULL)
    FROM ({VIEW}) AS known JOIN files ON path_bytes = files.path
    JOIN contents ON files.image = contents.id"""
"""The fields of `FileDetails`."""

UNKNOWN_TIME = np.iinfo(np.int64).min  # As a datetime64, this is NaT.
TEXTS = ("kind", "camera", "place")
OF_FILES = f"""coalesce(epoch(taken)::BIGINT, {UNKNOWN_TIME}) AS taken,
    coalesce(latitude, 'NaN') AS latitude, coalesce(longitude, 'NaN') AS longitude,
    {", ".join(f"coalesce({name}, '') AS {name}" for name in TEXTS)}"""
_FILE_COLUMNS = ("taken", "latitude", "longitude", *TEXTS)
OF_ITEMS = "width, height, coalesce(page, 0) AS page, coalesce(seconds, 'NaN') AS seconds"


def paths_where(db: "Connection", condition: str) -> set[bytes]:
    """The files for which one SQL expression is true. It is parsed as that, and no statement."""
    import duckdb

    view = db.sql(VIEW)
    try:
        found = view.filter(duckdb.SQLExpression(condition)).select("path_bytes").fetchall()
    except (duckdb.ProgrammingError, duckdb.DataError, TypeError, UnicodeError) as error:
        raise UsageError(
            f"cannot use --where: {str(error).splitlines()[0]}; "
            f"the columns are: {', '.join(view.columns)}"
        ) from None
    return {path for (path,) in found}


class FactTable:
    """The columns `OF_FILES` by file, and `OF_ITEMS` by row. One of `TEXTS` holds codes."""

    def __init__(self, snapshot: Snapshot) -> None:
        # All are checked now, while a search can still mend damage. Results read them later.
        self._arrays = {
            name: snapshot[name] for name in snapshot.entries if name.startswith("fact-")
        }

    @staticmethod
    def write(draft: Draft, columns: Mapping[str, Array]) -> None:
        texts = {}
        for name, values in columns.items():
            if name in TEXTS:
                codes = dict[str, int]()
                values = np.array([codes.setdefault(text, len(codes)) for text in values], np.int32)
                texts[name] = list(codes)
            draft.put(f"fact-{name}", values)
        draft.put("fact-texts", np.frombuffer(json.dumps(texts).encode(), np.uint8))

    @staticmethod
    def reorder(draft: Draft, files: Array) -> None:
        """Put the columns `OF_FILES` in a new order."""
        for name in _FILE_COLUMNS:
            draft.put(f"fact-{name}", draft[f"fact-{name}"][files])

    def __getitem__(self, name: str) -> Array:
        return self._arrays[f"fact-{name}"]

    @cached_property
    def texts(self) -> dict[str, list[str]]:
        """For each of `TEXTS`, what its codes stand for. An empty text is unknown."""
        texts: dict[str, list[str]] = json.loads(self["texts"].tobytes())
        return texts

    def of(self, file: int, row: int) -> dict[str, Any]:
        """What a result says of one item in one file. None is unknown."""
        if not self.texts:  # Vectors from outside have no files behind them.
            return {}
        taken: datetime | None = self["taken"].view("datetime64[s]")[file].item()
        seconds = float(self["seconds"][row])
        return {
            "width": int(self["width"][row]),
            "height": int(self["height"][row]),
            "taken": taken,
            **{name: self.texts[name][self[name][file]] or None for name in TEXTS},
            "page": int(self["page"][row]) or None,
            "seconds": None if np.isnan(seconds) else seconds,
        }
