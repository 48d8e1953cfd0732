"""The catalogue's queries that may return a row for every image, and so must be quick."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from operator import itemgetter
from typing import TYPE_CHECKING, Any

import numpy as np

from nearpix.index import facts, schema
from nearpix.index.arrays import Array
from nearpix.index.errors import IndexChangedError
from nearpix.index.paths import bounds
from nearpix.index.records import DescriptorVersion, File, Lack, Listing

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection as Connection

KEY = "xor(('0x' || sha256[:16])::UBIGINT, (items.id - content)::UBIGINT)"
ITEMS = "items JOIN contents ON content = contents.id"
_PRESENT_CONTENTS = "SELECT image FROM files WHERE image IS NOT NULL AND NOT missing"


def listing(db: "Connection", descriptors: Sequence[str], with_files: bool) -> tuple[Listing, int]:
    """See `Catalogue.listing`.

    Rows are stored nearly in order, which NumPy's stable sort profits from and DuckDB's does not.
    """
    items = _columns(db, f"SELECT items.id, content, {KEY} AS key, {facts.OF_ITEMS} FROM {ITEMS}")
    held = _columns(db, _PRESENT_CONTENTS)["image"]
    listed, stored = np.isin(items["content"], held), schema.descriptor_names(db)
    for name in descriptors:
        listed &= name in stored and np.isin(items["id"], _columns(db, _described(name))["id"])
    items = _sorted_by("id", items, listed)
    ids, keys, contents = map(items.pop, ("id", "key", "content"))
    lacking = int(np.count_nonzero(~np.isin(held, ids)))
    if not with_files:
        return Listing(ids, keys, contents, [], held[:0], items), lacking
    found = _columns(db, f"SELECT path_bytes, image, {facts.OF_FILES} FROM ({facts.VIEW})")
    found = _sorted_by("path_bytes", found, np.isin(found["image"], ids))
    paths = list(map(bytes, found.pop("path_bytes")))
    return Listing(ids, keys, contents, paths, found.pop("image"), items, found), lacking


def files(db: "Connection", under: Sequence[bytes] | None, or_missing: bool) -> dict[bytes, File]:
    """See `Catalogue.files`."""
    folders = under or ()
    conditions = ["true" if under is None else "missing" if or_missing else "false"]
    conditions += ["path >= ? AND path < ?"] * len(folders)
    cursor = db.execute(
        f"FROM files WHERE {' OR '.join(conditions)}",
        [bound for folder in folders for bound in bounds(folder)],
    )
    found: dict[bytes, File] = {}
    make = partial(tuple.__new__, File)  # As `File._make`, with no call into Python for each row.
    while batch := cursor.fetchmany(8192):
        found.update(zip(map(itemgetter(0), batch), map(make, batch), strict=True))
    return found


def lacks(db: "Connection", wanted: Sequence[DescriptorVersion], reader: int) -> dict[int, Lack]:
    """See `Catalogue.lacks`."""
    numbers = schema.descriptor_ids(db)
    everything = _fingerprint(db, "SELECT id FROM items")
    outdated = db.execute("SELECT id FROM contents WHERE reader < ?", [reader]).fetchall()
    lacking: dict[int, set[str]] = defaultdict(set)
    for descriptor in wanted:
        if descriptor in numbers:
            described = f"{_described(descriptor.name)} AND descriptor = {numbers[descriptor]}"
            without = outdated
            if _fingerprint(db, described) != everything:
                query = f"SELECT content FROM items ANTI JOIN ({described}) USING (id)"
                without = outdated + db.execute(query).fetchall()
        else:
            without = db.execute("SELECT id FROM contents").fetchall()
        for (content,) in without:
            lacking[content].add(descriptor.name)
    if not lacking:
        return {}
    items = _columns(db, "SELECT id, content FROM items")
    items = _sorted_by("id", items, np.isin(items["content"], list(lacking)))
    ids: dict[int, list[int]] = defaultdict(list)
    for item, content in zip(items["id"].tolist(), items["content"].tolist(), strict=True):
        ids[content].append(item)
    return {content: Lack(frozenset(names), ids[content]) for content, names in lacking.items()}


def descriptions(db: "Connection", descriptor: str, ids: Array) -> list[bytes]:
    """See `Catalogue.read`."""
    table = schema.descriptions_table(descriptor)
    found = [data for _, data in rows(db, table, "item", "item, data", ids)]
    if unfinished := [at for at, data in enumerate(found) if len(data) == schema.PIECE_BYTES]:
        rests = descriptions(db, descriptor, ids[unfinished].astype(np.int64) + schema.PIECE_STEP)
        for at, rest in zip(unfinished, rests, strict=True):
            found[at] += rest
    return found


def rows(db: "Connection", table: str, key: str, columns: str, ids: Array) -> list[tuple[Any, ...]]:
    """The rows with these keys, in their order. The key is the first of `columns`."""
    if not len(ids):
        return []
    low, high = int(ids.min()), int(ids.max())
    dense = high - low < 2 * len(ids)
    where = f"BETWEEN {low} AND {high}" if dense else f"IN ({','.join(map(str, ids.tolist()))})"
    cursor = db.execute(f"SELECT {columns} FROM {table} WHERE {key} {where}")
    found = {row[0]: row for row in cursor.fetchall()}
    try:
        return [found[item] for item in ids.tolist()]
    except KeyError:
        raise IndexChangedError from None


def _described(descriptor: str) -> str:
    """The query for the ids of the items that have a description."""
    table = schema.descriptions_table(descriptor)
    return f"SELECT item AS id FROM {table} WHERE item < {schema.PIECE_STEP}"


def _fingerprint(db: "Connection", ids: str) -> list[tuple[Any, ...]]:
    """Equal for two queries that give the same ids, and far quicker than a join of them."""
    return db.execute(f"SELECT count(*), bit_xor(hash(id::BIGINT)) FROM ({ids})").fetchall()


def _columns(db: "Connection", query: str) -> dict[str, Array]:
    return {name: np.asarray(values) for name, values in db.sql(query).fetchnumpy().items()}


def _sorted_by(key: str, columns: dict[str, Array], chosen: Array) -> dict[str, Array]:
    """The rows that a mask has `chosen`, in the order of one column."""
    order = np.flatnonzero(chosen)[np.argsort(columns[key][chosen], kind="stable")]
    return {name: values[order] for name, values in columns.items()}
