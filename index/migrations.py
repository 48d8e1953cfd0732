"""Reading a catalogue of an earlier format as if it were today's.

A migration is a set of temporary views, which hide the old tables behind today's. A read-only
index is searched through them. A writable one is copied out of them into a new file, by
`Catalogue.rewrite`, so both see the same data and neither needs a photo.
"""

import json
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from nearpix.index import schema
from nearpix.index.database import literal
from nearpix.index.errors import NearpixError

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection as Connection

# Format 1 had these columns in its table `images`. Each is given with the settings that made it.
_FORMAT_1_DESCRIPTORS = {
    "learned": ("detail", "model_sha256"),
    "classes": ("patch",),
    "patches": ("patch",),
    "regions": ("method", "patch"),
    "histograms": ("method", "patch"),
    "keypoints": (),
    "thumbnail": (),
}


def _from_format_1(db: "Connection") -> dict[str, str]:
    """Each of its images is a content with one item, and both keep its id."""
    settings = schema.read_meta(db)["settings"]
    views = {
        "meta": """FROM catalogue.meta
            UNION ALL VALUES ('mounts', '{}'), ('forgotten', '[]'), ('revisions', '{}')
            UNION ALL SELECT 'next_id', (coalesce(max(id), 0) + 1)::VARCHAR
            FROM catalogue.images""",
        "files": """SELECT *, if(reason IS NULL, NULL, 1) AS reader, NULL::VARCHAR AS sidecars
            FROM catalogue.files""",
        "contents": """SELECT id, sha256, 1 AS reader, 'photo' AS kind, NULL::TIMESTAMP AS taken,
            NULL::VARCHAR AS camera, NULL::VARCHAR AS lens, NULL::DOUBLE AS latitude,
            NULL::DOUBLE AS longitude, NULL::VARCHAR AS place, NULL::TINYINT AS rating,
            NULL::VARCHAR[] AS keywords FROM catalogue.images""",
        "items": """SELECT id, id AS content, width, height, NULL::INTEGER AS page,
            NULL::DOUBLE AS seconds FROM catalogue.images""",
        "images": schema.IMAGES,
    }
    descriptors = []
    for number, (name, keys) in enumerate(_FORMAT_1_DESCRIPTORS.items(), 1):
        if name != "learned" or settings["probes"] == "learned":
            parameters = json.dumps({key: settings[key] for key in keys}, sort_keys=True)
            descriptors.append(f"({number}, '{name}', 1, {literal(parameters)})")
            views[schema.descriptions_table(name)] = f"""
                SELECT id AS item, {number} AS descriptor, {name} AS data
                FROM catalogue.images WHERE {name} IS NOT NULL"""
    rows = ", ".join(descriptors)
    return views | {"descriptors": f"FROM (VALUES {rows}) AS t(id, name, version, parameters)"}


# For each earlier format, the queries that give today's tables.
MIGRATIONS: dict[str, Callable[["Connection"], dict[str, str]]] = {"1": _from_format_1}


def present(db: "Connection", folder: Path) -> int:
    """Make the catalogue in `db` look like today's for this visit, and return its true format.

    A format that is newer, or that no release wrote, is refused.
    """
    rows = db.execute("SELECT value FROM meta WHERE key = 'format'").fetchall()
    stored: str = rows[0][0] if rows else "none"
    if stored in MIGRATIONS:
        for table, query in MIGRATIONS[stored](db).items():
            db.execute(f"CREATE TEMPORARY VIEW {table} AS {query}")
    elif stored != str(schema.FORMAT):
        newer = stored.isdecimal() and int(stored) > schema.FORMAT
        raise NearpixError(
            f"the index in {folder} has format {stored}, and this nearpix reads formats 1 to "
            f"{schema.FORMAT}; {'upgrade nearpix' if newer else 'restore it from a backup'}"
        )
    return int(stored)
