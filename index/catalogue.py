"""The record of an index, in one DuckDB file. Each method is one short visit to it."""

import os
import shutil
from collections.abc import Container, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nearpix.index import database, facts, files, locks, migrations, reads, schema, writes
from nearpix.index.arrays import Array
from nearpix.index.errors import NearpixError
from nearpix.index.records import (
    Change,
    Counts,
    DescriptorVersion,
    File,
    FileDetails,
    Header,
    Item,
    Lack,
    Listing,
    Scope,
)

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection as Connection

FILE_NAME = "catalogue.duckdb"
CACHE_FOLDER = "search-cache"
ENCODERS_FOLDER = "own-encoders"
CLASSIFIERS_FOLDER = "classifiers"


class Catalogue:
    """The methods that change it are for the holder of `locks.writing`."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.path = folder / FILE_NAME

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
        return f"{status.st_size} {status.st_mtime_ns} {database.log_of(self.path).exists()}"

    def header(self) -> Header:
        with self._visit() as db:
            return self._header(db)

    def is_outdated(self) -> bool:
        """Whether it has an earlier format, which can be read but must `migrate` to be written."""
        return self.header().format < schema.FORMAT

    def listing(
        self, descriptors: Sequence[str], *, with_files: bool = True
    ) -> tuple[Header, Listing, int]:
        """What a search can return that has these descriptors, and how many files do not.

        Without its files, a listing takes a third of the time.
        """
        with self._visit() as db:
            return self._header(db), *reads.listing(db, descriptors, with_files)

    def paths_where(self, condition: str) -> set[bytes]:
        """The present files that meet a user's SQL condition on the view `facts`."""
        with self._visit() as db:
            return facts.paths_where(db, condition)

    def files(
        self, under: Sequence[bytes] | None = None, *, or_missing: bool = False
    ) -> dict[bytes, File]:
        """Every file, the missing and the refused too, by its path.

        With `under`, only those below these folders, and with `or_missing` all the missing too.
        """
        with self._visit() as db:
            return reads.files(db, under, or_missing)

    def content_ids(self) -> dict[str, int]:
        """Each content's id, by its SHA-256."""
        return dict(self._select("SELECT sha256, id FROM contents"))

    def keys_except(self, contents: Container[int | None]) -> list[int]:
        """The keys, as in a `Listing`, of the items of all contents but these."""
        rows = self._select(f"SELECT content, {reads.KEY} FROM {reads.ITEMS}")
        return [key for content, key in rows if content not in contents]

    def file_facts(self) -> dict[bytes, tuple[int, str, int, int, int]]:
        """Each present file's content id, SHA-256, size, and its first item's width and height."""
        rows = self._select(
            """SELECT path, image, sha256, size, width, height FROM files
            JOIN contents ON image = contents.id JOIN items ON image = items.id WHERE NOT missing"""
        )
        return {row[0]: row[1:] for row in rows}

    def file_details(self) -> list[FileDetails]:
        """Of every present file."""
        return list(map(FileDetails._make, self._select(facts.DETAILS)))

    def lacks(self, wanted: Sequence[DescriptorVersion], reader: int) -> dict[int, Lack]:
        """By content, what is not described as `wanted`. One from an older `reader` lacks all."""
        with self._visit() as db:
            return reads.lacks(db, wanted, reader)

    def read(self, descriptor: str, ids: Array) -> list[bytes]:
        """One descriptor's bytes for each of these items, in their order."""
        with self._visit() as db:
            return reads.descriptions(db, descriptor, ids)

    def read_items(self, ids: Array, descriptors: Sequence[str] = ()) -> list[tuple[Any, ...]]:
        """For each of these ids, its `Item` and then its bytes of each descriptor."""
        with self._visit() as db:
            items = map(Item._make, reads.rows(db, "items", "id", "*", ids))
            described = (reads.descriptions(db, name, ids) for name in descriptors)
            return list(zip(items, *described, strict=True))

    def files_of_size(self, size: int) -> list[tuple[bytes, int, str]]:
        """The path, time and SHA-256 of each file of so many bytes."""
        query = (
            "SELECT path, mtime_ns, sha256 FROM files JOIN contents ON image = id WHERE size = ?"
        )
        return self._select(query, size)

    def labels(self) -> list[str]:
        return [name for (name,) in self._select("SELECT DISTINCT label FROM labels ORDER BY 1")]

    def labelled(self, label: str) -> list[int]:
        """The items that have this label, in any case."""
        query = "SELECT image FROM labels WHERE lower(label) = lower(?)"
        return [item for (item,) in self._select(query, label)]

    def counts(self) -> Counts:
        query = """SELECT count(image) FILTER (NOT missing),
            count(DISTINCT image) FILTER (NOT missing), count(*) FILTER (missing), count(reason)
            FROM files"""
        return Counts(*self._select(query)[0])

    def problems(self, required: Sequence[str]) -> list[str]:
        """Read every block, and say what is inconsistent. Items need what is `required`."""
        with self._visit() as db:
            names = schema.descriptor_names(db)
            tables = {name: schema.descriptions_table(name) for name in names}
            for table in (*schema.TABLES, *tables.values()):
                # Hashing makes DuckDB read every block, and so test its checksums.
                db.execute(f"SELECT max(hash(COLUMNS(*))) FROM {table}").fetchall()
            undescribed = " OR ".join(
                f"id NOT IN (SELECT item FROM {tables[name]})" if name in tables else "true"
                for name in required
            )
            faults = {
                "images lack a description": f"items WHERE {undescribed}",
                "files have no image": """files WHERE image NOT IN (SELECT id FROM items)
                    OR image NOT IN (SELECT id FROM contents)""",
                "paths are listed twice": "(SELECT 1 FROM files GROUP BY path HAVING count(*) > 1)",
            }
            counts = {
                what: db.execute(f"SELECT count(*) FROM {rows}").fetchall()[0][0]
                for what, rows in faults.items()
            }
        return [f"{count} {what}" for what, count in counts.items() if count]

    def free_bytes(self) -> int:
        """What commits have left empty in the file, as they rewrite the last rows elsewhere."""
        query = """SELECT free_blocks * block_size FROM pragma_database_size()
            WHERE database_name = 'catalogue'"""
        return int(self._select(query)[0][0])

    def create(self, settings: Mapping[str, Any]) -> None:
        self._make_private()
        with self._replacement() as draft, database.visit(draft, write=True) as db:
            schema.create(db)
            schema.write_meta(db, format=schema.FORMAT, settings=settings, next_id=1, revisions={})
            schema.write_scope(db, Scope())
            db.execute("CHECKPOINT catalogue")

    def commit(self, change: Change) -> None:
        """Apply all of `change`, or none of it."""
        with self._visit(write=True) as db:
            writes.apply(db, change)

    def rewrite(self, dropped: Sequence[bytes] | None = None, scope: Scope | None = None) -> None:
        """Copy the catalogue into a new file of today's format, which then takes its place.

        That is one atomic step, and the only way to leave no trace of what was deleted. See
        `writes.copy` for the arguments.
        """
        if database.log_of(self.path).exists():
            # A killed writer's commits join the file. Its log must never meet the new one.
            with database.visit(self.path, write=True) as db:
                db.execute("CHECKPOINT catalogue")
        with self._replacement() as draft, self._visit(copying=True) as db:
            database.attach(db, draft, "draft", write=True)
            writes.copy(db, dropped, scope)
            db.execute("CHECKPOINT draft; DETACH draft")
            shutil.copymode(self.path, draft)

    def migrate(self) -> None:
        """Bring a catalogue of an earlier format to today's."""
        if self.is_outdated():
            self._make_private()
            shutil.rmtree(self.folder / CACHE_FOLDER, ignore_errors=True)
            self.rewrite()

    def _make_private(self) -> None:
        """An index holds thumbnails. A folder that also holds other things keeps its own mode."""
        folders = CACHE_FOLDER, ENCODERS_FOLDER, CLASSIFIERS_FOLDER
        ours = (FILE_NAME, *folders, locks.WRITE_LOCK, files.DRAFT_PREFIX)
        if all(name.startswith(ours) for name in os.listdir(self.folder)):
            files.keep_private(self.folder)
        if self.exists():
            files.keep_private(self.path)

    @contextmanager
    def _replacement(self) -> Iterator[Path]:
        """A path at which to write a whole catalogue, which then takes this one's place."""
        files.remove_drafts(self.folder)
        try:
            with files.replacing(self.path) as draft:
                yield draft
                database.log_of(self.path).unlink(missing_ok=True)
        finally:
            files.remove_drafts(self.folder)

    @contextmanager
    def _visit(self, *, write: bool = False, copying: bool = False) -> Iterator["Connection"]:
        self.require()
        with database.visit(self.path, write=write, copying=copying) as db:
            migrations.present(db, self.folder)
            yield db

    def _select(self, query: str, *values: object) -> list[tuple[Any, ...]]:
        with self._visit() as db:
            return db.execute(query, values).fetchall()

    def _header(self, db: "Connection") -> Header:
        try:
            meta = schema.read_meta(db)
            return Header(
                **{
                    k: meta[k] for k in ("format", "settings", "next_id", "revisions", "generation")
                },
                scope=schema.read_scope(db, meta),
                descriptors=list(schema.descriptor_ids(db)),
                stamp=self.stamp(),
            )
        except (KeyError, ValueError) as error:
            raise NearpixError(
                f"the table meta in {self.path} is damaged; restore the index from a backup"
            ) from error
