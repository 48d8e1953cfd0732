"""The two ways in which a catalogue changes: by a transaction, or by a copy into a new file."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from nearpix.index import database, schema
from nearpix.index.paths import as_prefix, bounds
from nearpix.index.records import Change, Scope

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection as Connection

_ITEM = f"item % {schema.PIECE_STEP}"  # Of any piece of a description.


def apply(db: "Connection", change: Change) -> None:
    """Apply all of `change`, or none of it."""
    db.begin()
    meta = schema.read_meta(db)
    revisions, first_new = meta["revisions"], meta["next_id"]
    database.delete(db, "files", "path", change.dropped_files)
    if change.moved:
        (old, beyond), new = bounds(change.moved[0]), as_prefix(change.moved[1])
        db.execute(
            "UPDATE files SET path = ? || path[?:] WHERE path >= ? AND path < ?",
            [new, len(old) + 1, old, beyond],
        )
    database.delete(db, "files", "path", [file.path for file in change.files])
    database.insert(db, "files", change.files)

    read_again = [content.id for content in change.contents if content.id < first_new]
    database.delete(db, "contents", "id", read_again)
    database.delete(db, "items", "content", read_again)
    database.insert(
        db, "contents", [(*content[:3], *content.metadata) for content in change.contents]
    )
    database.insert(db, "items", change.items)

    for name in change.dropped_descriptors:
        schema.drop_descriptor(db, name)
        revisions.pop(name, None)
    for descriptor, described in change.descriptions.items():
        number = schema.add_descriptor(db, descriptor)
        table = schema.descriptions_table(descriptor.name)
        replaced = database.delete(db, table, _ITEM, [i for i in described if i < first_new])
        if replaced or descriptor.name not in revisions:
            revisions[descriptor.name] = schema.new_token()
        rows = [
            (item + piece * schema.PIECE_STEP, number, data[start : start + schema.PIECE_BYTES])
            for item, data in described.items()
            for piece, start in enumerate(range(0, len(data) + 1, schema.PIECE_BYTES))
        ]
        database.insert(db, table, rows)

    spoken_of = "true"
    if change.labels_of is not None:
        database.register(db, "spoken_of", [(item,) for item in change.labels_of])
        spoken_of = "image IN (FROM spoken_of)"
    for label, scores in change.labels.items():
        db.execute(f"DELETE FROM labels WHERE label = ? AND {spoken_of}", [label])
        database.insert(db, "labels", [(item, label, score) for item, score in scores])
    if change.scope is not None:
        schema.write_scope(db, change.scope)
    schema.write_meta(
        db,
        settings=change.settings or meta["settings"],
        revisions=revisions,
        next_id=max([first_new, *(item.id + 1 for item in change.items)]),
    )
    db.commit()


def copy(db: "Connection", dropped: Sequence[bytes] | None, scope: Scope | None) -> None:
    """Fill the empty database `draft` from the catalogue.

    With `dropped`, leave out the files at those paths, and every content that no other file holds.
    A `scope` takes the place of the catalogue's.
    """
    names, meta = schema.descriptor_names(db), schema.read_meta(db)
    scope = scope or schema.read_scope(db, meta)
    db.execute("USE draft")
    schema.create(db, names)
    db.execute("USE catalogue")
    database.register(db, "dropped", [(path,) for path in dropped or [b""]])
    of_kept_items = "IN (SELECT id FROM draft.items)"
    conditions = {
        "descriptors": "true",
        "files": "path NOT IN (FROM dropped)",
        "contents": "true" if dropped is None else "id IN (SELECT image FROM draft.files)",
        "items": "content IN (SELECT id FROM draft.contents)",
        "labels": f"image {of_kept_items}",
        **{schema.descriptions_table(name): f"{_ITEM} {of_kept_items}" for name in names},
    }
    for table, condition in conditions.items():
        db.execute(f"INSERT INTO draft.{table} FROM {table} WHERE {condition}")
    # No cache that was fitted with the dropped files may be built upon.
    kept_revisions = meta["revisions"] if dropped is None else {}
    meta["revisions"] = {name: schema.new_token() for name in names} | kept_revisions
    with db.cursor() as draft:  # Its own connection, which has no migration's views.
        draft.execute("USE draft")
        schema.write_meta(draft, **meta | {"format": schema.FORMAT})
        schema.write_scope(draft, scope)
