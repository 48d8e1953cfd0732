"""The catalogue's tables, which `docs/index.md` describes for users."""

import json
import os
import secrets
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from nearpix.index import database, facts
from nearpix.index.records import DescriptorVersion, Scope

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection as Connection

FORMAT = 2

# Paths are BLOBs because file names need not be UTF-8.
TABLES = {
    "meta": "key VARCHAR PRIMARY KEY, value VARCHAR NOT NULL",
    "roots": "path BLOB NOT NULL",
    "files": """path BLOB NOT NULL, size BIGINT NOT NULL, mtime_ns BIGINT NOT NULL, image BIGINT,
        missing BOOLEAN NOT NULL, reason VARCHAR, reader SMALLINT, sidecars VARCHAR""",
    "contents": """id BIGINT NOT NULL, sha256 VARCHAR NOT NULL, reader SMALLINT NOT NULL,
        kind VARCHAR NOT NULL, taken TIMESTAMP, camera VARCHAR, lens VARCHAR, latitude DOUBLE,
        longitude DOUBLE, place VARCHAR, rating TINYINT, keywords VARCHAR[]""",
    "items": """id BIGINT PRIMARY KEY, content BIGINT NOT NULL, width INTEGER NOT NULL,
        height INTEGER NOT NULL, page INTEGER, seconds DOUBLE""",
    "labels": "image BIGINT NOT NULL, label VARCHAR NOT NULL, score FLOAT NOT NULL",
    "descriptors": """id INTEGER NOT NULL, name VARCHAR NOT NULL, version INTEGER NOT NULL,
        parameters VARCHAR NOT NULL""",
}
# A search fetches a few hundred scattered rows, which the key and the lack of compression make
# 20 to 40 times as fast.
_DESCRIPTIONS = """item BIGINT PRIMARY KEY, descriptor INTEGER NOT NULL,
    data BLOB NOT NULL USING COMPRESSION uncompressed"""
# DuckDB holds 2,048 rows in memory at a time, so a longer description is cut into pieces, of which
# only the last is short. Each next piece has a key that is `PIECE_STEP` higher.
PIECE_BYTES = 88 << 10
PIECE_STEP = 1 << 40
IMAGES = """SELECT items.*, contents.* EXCLUDE (id, reader)
    FROM items JOIN contents ON content = contents.id"""


def create(db: "Connection", descriptors: Iterable[str] = ()) -> None:
    """Make every table, empty, in the database in use."""
    for table, columns in TABLES.items():
        db.execute(f"CREATE TABLE {table} ({columns})")
    db.execute(f"CREATE VIEW images AS {IMAGES}")
    db.execute(f"CREATE VIEW facts AS {facts.VIEW}")
    for name in descriptors:
        db.execute(f"CREATE TABLE {descriptions_table(name)} ({_DESCRIPTIONS})")


def descriptions_table(descriptor: str) -> str:
    """The quoted name of a descriptor's table. Each has its own, so adding one rewrites none."""
    return '"descriptions_' + descriptor.replace('"', '""') + '"'


def descriptor_names(db: "Connection") -> list[str]:
    """The descriptors that have a table."""
    names = db.execute("SELECT DISTINCT name FROM descriptors ORDER BY name").fetchall()
    return [name for (name,) in names]


def descriptor_ids(db: "Connection") -> dict[DescriptorVersion, int]:
    """Every version that has made a description here, with its number in the tables."""
    rows = db.execute("FROM descriptors ORDER BY id").fetchall()
    return {DescriptorVersion(*version): number for number, *version in rows}


def add_descriptor(db: "Connection", descriptor: DescriptorVersion) -> int:
    """Record a version, make its table if it is the first of its name, and return its number."""
    known = descriptor_ids(db)
    if descriptor in known:
        return known[descriptor]
    number = max(known.values(), default=0) + 1
    database.insert(db, "descriptors", [(number, *descriptor)])
    table = descriptions_table(descriptor.name)
    db.execute(f"CREATE TABLE IF NOT EXISTS {table} ({_DESCRIPTIONS})")
    return number


def drop_descriptor(db: "Connection", name: str) -> None:
    """Erase every version of a descriptor, and all that it has described."""
    db.execute("DELETE FROM descriptors WHERE name = ?", [name])
    db.execute(f"DROP TABLE IF EXISTS {descriptions_table(name)}")


def new_token() -> str:
    return secrets.token_hex(8)


def read_meta(db: "Connection") -> dict[str, Any]:
    return {key: json.loads(value) for key, value in db.execute("FROM meta").fetchall()}


def write_meta(db: "Connection", **values: object) -> None:
    """Set these keys, and start a new generation."""
    values["generation"] = new_token()
    database.register(db, "new_rows", [(key, json.dumps(value)) for key, value in values.items()])
    db.execute("INSERT OR REPLACE INTO meta FROM new_rows")


def read_scope(db: "Connection", meta: dict[str, Any]) -> Scope:
    return Scope(
        [root for (root,) in db.execute("FROM roots ORDER BY path").fetchall()],
        meta["excludes"],
        {os.fsencode(root): list(map(os.fsencode, at)) for root, at in meta["mounts"].items()},
        [(os.fsencode(parent), name) for parent, name in meta["forgotten"]],
    )


def write_scope(db: "Connection", scope: Scope) -> None:
    db.execute("DELETE FROM roots")
    database.insert(db, "roots", [(root,) for root in scope.roots])
    write_meta(
        db,
        excludes=list(scope.excludes),
        mounts={os.fsdecode(root): list(map(os.fsdecode, at)) for root, at in scope.mounts.items()},
        forgotten=[(os.fsdecode(parent), name) for parent, name in scope.forgotten],
    )
