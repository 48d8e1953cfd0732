"""The record of an index: its settings, its folders, their files, and each distinct image."""

import json
import os
import secrets
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from nearpix.index import database
from nearpix.index.arrays import Array
from nearpix.index.errors import NearpixError

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection as Connection

FORMAT = 1
DESCRIPTIONS = ("learned", "classes", "patches", "regions", "histograms", "keypoints", "thumbnail")

# Paths are BLOBs because file names need not be UTF-8. Descriptions are uncompressed because
# a search fetches a few hundred scattered rows.
_SCHEMA = f"""
CREATE TABLE meta (key VARCHAR PRIMARY KEY, value VARCHAR NOT NULL);
CREATE TABLE roots (path BLOB PRIMARY KEY);
CREATE TABLE files (
    path BLOB NOT NULL, size BIGINT NOT NULL, mtime_ns BIGINT NOT NULL,
    image BIGINT, missing BOOLEAN NOT NULL, reason VARCHAR
);
CREATE TABLE labels (image BIGINT NOT NULL, label VARCHAR NOT NULL, score FLOAT NOT NULL);
CREATE TABLE images (
    id BIGINT PRIMARY KEY, sha256 VARCHAR NOT NULL, width INTEGER NOT NULL, height INTEGER NOT NULL,
    {", ".join(f"{column} BLOB USING COMPRESSION uncompressed" for column in DESCRIPTIONS)}
);
"""


class File(NamedTuple):
    """A file as last seen. It has an `image`, or else the `reason` why it is none."""

    path: bytes
    size: int
    mtime_ns: int
    image: int | None = None
    missing: bool = False
    reason: str | None = None


class Image(NamedTuple):
    """One distinct content, however many files hold it."""

    id: int
    sha256: str
    width: int
    height: int
    descriptions: Mapping[str, bytes]


@dataclass
class Change:
    """What one transaction does. A file replaces any earlier one at its path."""

    images: list[Image] = field(default_factory=list)
    files: list[File] = field(default_factory=list)
    dropped_files: list[bytes] = field(default_factory=list)
    dropped_images: list[int] = field(default_factory=list)
    labels: dict[str, list[tuple[int, float]]] = field(default_factory=dict)
    """For each label, the images that now have it, with their scores."""
    roots: Sequence[bytes] | None = None
    excludes: Sequence[str] | None = None


@dataclass(frozen=True)
class Header:
    """`generation` is a token that every commit replaces."""

    settings: dict[str, Any]
    generation: str
    stamp: str
    roots: list[bytes]
    excludes: list[str]


@dataclass(frozen=True)
class Listing:
    """One generation's images, by rising id, and the files to show for them, by rising path."""

    header: Header
    ids: Array
    keys: Array
    paths: list[bytes]
    owners: Array


def content_key(sha256: str) -> int:
    """The first 64 bits of a hash, which is how the caches know an image."""
    return int(sha256[:16], 16)


class Catalogue:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.path = folder / "catalogue.duckdb"

    def exists(self) -> bool:
        return self.path.is_file()

    def require(self) -> None:
        if not self.exists():
            raise NearpixError(
                f"there is no index in {self.folder}; make one with: nearpix ingest FOLDER"
            )

    def stamp(self) -> str:
        """A sign of change that costs no visit: while it stays, so does the generation."""
        self.require()
        status = self.path.stat()
        return f"{status.st_size} {status.st_mtime_ns} {os.path.exists(f'{self.path}.wal')}"

    def create(self, settings: Mapping[str, Any]) -> None:
        with self._replacement() as draft, database.visit(draft, write=True) as db:
            db.execute(_SCHEMA)
            _set_meta(db, format=FORMAT, settings=settings, excludes=[])
            db.execute("CHECKPOINT catalogue")

    def header(self) -> Header:
        with self._visit() as db:
            return self._header(db)

    def listing(self) -> Listing:
        with self._visit() as db:
            images = db.sql(
                "SELECT id, ('0x' || sha256[:16])::UBIGINT AS key FROM images ORDER BY id"
            ).fetchnumpy()
            files = db.sql(
                "SELECT path, image FROM files WHERE image IS NOT NULL AND NOT missing ORDER BY 1"
            ).fetchnumpy()
            header = self._header(db)
        ids, keys, owners = map(np.asarray, (images["id"], images["key"], files["image"]))
        return Listing(header, ids, keys, list(map(bytes, files["path"])), owners)

    def files(self) -> dict[bytes, File]:
        with self._visit() as db:
            cursor = db.execute("SELECT * FROM files")
            batches = iter(lambda: cursor.fetchmany(8192), [])
            return {row[0]: File._make(row) for batch in batches for row in batch}

    def contents(self) -> dict[str, int]:
        """Each image's id, by its hash."""
        return dict(self.select("SELECT sha256, id FROM images"))

    def select(self, query: str, *values: object) -> list[tuple[Any, ...]]:
        with self._visit() as db:
            return db.execute(query, values).fetchall()

    def read(self, column: str, ids: Array) -> list[bytes]:
        """One of the `DESCRIPTIONS` of each of these images."""
        return [data for (data,) in self.rows([column], ids)]

    def rows(self, columns: Sequence[str], ids: Array) -> list[tuple[Any, ...]]:
        """Some columns of each of these images."""
        if unknown := set(columns) - {*Image._fields, *DESCRIPTIONS}:
            raise KeyError(unknown)
        if not len(ids):
            return []
        low, high = int(ids.min()), int(ids.max())
        dense = high - low < 2 * len(ids)
        where = f"BETWEEN {low} AND {high}" if dense else f"IN ({','.join(map(str, ids.tolist()))})"
        rows = self.select(f"SELECT id, {', '.join(columns)} FROM images WHERE id {where}")
        found = {row[0]: row[1:] for row in rows}
        try:
            return [found[image] for image in ids.tolist()]
        except KeyError:
            raise NearpixError("the index changed during this search; try again") from None

    def commit(self, change: Change) -> None:
        """Apply all of `change`, or none of it."""
        with self._visit(write=True) as db:
            db.begin()
            if stale := [file.path for file in change.files] + change.dropped_files:
                db.register("stale", {"path": np.array(stale, object)})
                db.execute("DELETE FROM files WHERE path IN (SELECT path FROM stale)")
            if change.dropped_images:
                db.register("unused", {"id": np.array(change.dropped_images)})
                db.execute("DELETE FROM images WHERE id IN (SELECT id FROM unused)")
                db.execute("DELETE FROM labels WHERE image IN (SELECT id FROM unused)")
            for label, scores in change.labels.items():
                db.execute("DELETE FROM labels WHERE label = ?", [label])
                _insert(db, "labels", [(image, label, score) for image, score in scores])
            images = [(*i[:4], *map(i.descriptions.get, DESCRIPTIONS)) for i in change.images]
            _insert(db, "images", images)
            _insert(db, "files", change.files)
            if change.roots is not None:
                db.execute("DELETE FROM roots")
                _insert(db, "roots", [(root,) for root in change.roots])
            _set_meta(db, **({} if change.excludes is None else {"excludes": change.excludes}))
            db.commit()

    def free_bytes(self) -> int:
        """What commits have left empty in the file, as they rewrite the last rows elsewhere."""
        query = (
            "SELECT free_blocks * block_size FROM pragma_database_size() WHERE database_name = ?"
        )
        return int(self.select(query, "catalogue")[0][0])

    def rewrite(self) -> None:
        """Copy the catalogue into a new file, the only way to shed what was deleted."""
        with self._replacement() as draft, self._visit(write=True) as db:
            db.execute("CHECKPOINT catalogue")
            database.attach(db, draft, "draft", write=True)
            db.execute("COPY FROM DATABASE catalogue TO draft; CHECKPOINT draft; DETACH draft")

    @contextmanager
    def _replacement(self) -> Iterator[Path]:
        """A path at which to write a whole catalogue, which then takes this one's place."""
        draft = self.folder / "draft.duckdb"

        def tidy() -> None:
            for leftover in self.folder.glob("draft.duckdb*"):
                leftover.unlink()

        tidy()
        try:
            yield draft
            Path(f"{self.path}.wal").unlink(missing_ok=True)
            draft.replace(self.path)
        finally:
            tidy()

    @contextmanager
    def _visit(self, *, write: bool = False) -> Iterator["Connection"]:
        self.require()
        with database.visit(self.path, write=write) as db:
            (version,) = db.execute("SELECT value FROM meta WHERE key = 'format'").fetchall()[0]
            if int(version) > FORMAT:
                raise NearpixError(
                    f"the index in {self.folder} has format {version}, and this nearpix reads "
                    f"format {FORMAT}; upgrade nearpix"
                )
            yield db

    def _header(self, db: "Connection") -> Header:
        meta = {key: json.loads(value) for key, value in db.execute("FROM meta").fetchall()}
        roots = [root for (root,) in db.execute("FROM roots ORDER BY path").fetchall()]
        return Header(meta["settings"], meta["generation"], self.stamp(), roots, meta["excludes"])


def _set_meta(db: "Connection", **values: object) -> None:
    for key, value in {**values, "generation": secrets.token_hex(8)}.items():
        db.execute("INSERT OR REPLACE INTO meta VALUES (?, ?)", [key, json.dumps(value)])


def _insert(db: "Connection", table: str, rows: Sequence[tuple[Any, ...]]) -> None:
    if rows:
        columns = enumerate(zip(*rows, strict=True))
        db.register("batch", {f"c{i}": np.array(values, object) for i, values in columns})
        db.execute(f"INSERT INTO {table} FROM batch")
