"""Short visits to a DuckDB file.

A DuckDB writer shuts out all readers and a reader shuts out the writer, so nothing holds the
file for longer than one batch, and whoever finds it taken tries again.
"""

import errno
import os
import secrets
import stat
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from nearpix.index import files
from nearpix.index.errors import NearpixError, NoLocksError

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection as Connection

PATIENCE_SECONDS = 60.0
# Unless it is told, DuckDB writes its newest layout, which our lowest supported one could not read.
STORAGE_VERSION = "v2.0.0"
_TAKEN = ("Could not set lock", "already open in", "used by another process")
_NO_LOCKS = (
    "File locks are not supported",
    *map(os.strerror, (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP)),
)
# DuckDB's file lock belongs to the process, so it does not keep our own threads apart.
_ONE_VISITOR = threading.RLock()
# Starting an engine takes ten times as long as a visit, so one that ends well is kept.
_idle_engines: list["Connection"] = []


def _before_fork() -> None:
    """A child would inherit a held lock and a running engine, but not the threads behind them."""
    _ONE_VISITOR.acquire()
    while _idle_engines:
        _idle_engines.pop().close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork,
        after_in_parent=_ONE_VISITOR.release,
        after_in_child=_ONE_VISITOR.release,
    )


def literal(text: str | Path) -> str:
    """An SQL string, for the statements that take no parameters."""
    text = str(text)
    if any("\ud800" <= letter <= "\udfff" for letter in text):
        raise NearpixError(f"DuckDB cannot use {text}, which is not UTF-8; choose another path")
    return "'" + text.replace("'", "''") + "'"


def engine() -> "Connection":
    """A database in memory that downloads nothing and keeps to a memory limit."""
    import duckdb

    db = duckdb.connect(
        config={
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "memory_limit": "400MB",
            "threads": 2,
            # By default the type of a column of Python objects is guessed from 1,000 of its rows.
            "pandas_analyze_sample": 2**31,
            # DuckDB makes this folder only if it must spill. Its default is the current one.
            "temp_directory": os.path.join(
                tempfile.gettempdir(), f"nearpix-{secrets.token_hex(8)}"
            ),
        }
    )
    return db.execute("SET enable_progress_bar = false")


def check_writable_path(path: Path) -> None:
    """Refuse a path at which DuckDB cannot keep a database."""
    literal(path)
    if "?" in str(path):  # It would put its log at the part before the "?".
        raise NearpixError(f"DuckDB cannot write to a path with a '?', as {path} has; rename it")


def attach(db: "Connection", path: Path, name: str, *, write: bool) -> None:
    """Open the database at `path` under `name`. With `write`, make it if it does not exist."""
    if not write:
        db.execute(f"ATTACH {literal(path)} AS {name} (TYPE duckdb, READ_ONLY)")
        return
    check_writable_path(path)
    new = not path.exists()
    # Small row groups keep a commit from rewriting many earlier rows.
    options = f"ROW_GROUP_SIZE 2048, STORAGE_VERSION '{STORAGE_VERSION}'"
    db.execute(f"ATTACH {literal(path)} AS {name} (TYPE duckdb, {options})")
    if new:
        files.keep_private(path)
    # The log holds the same photos as the file, so nobody else may read it either.
    log_of(path).touch(stat.S_IMODE(path.stat().st_mode))


def log_of(path: Path) -> Path:
    """A database's write-ahead log. It outlasts a visit only if the writer was killed."""
    return Path(f"{path}.wal")


@contextmanager
def visit(path: Path, *, write: bool = False, copying: bool = False) -> Iterator["Connection"]:
    """Open the database at `path` as `catalogue`, waiting while another process holds it.

    `copying` says that the visitor only reads it, but writes another.
    """
    import duckdb

    try:
        with _ONE_VISITOR:
            db = _idle_engines.pop() if _idle_engines else engine()
            try:
                _wait_and_attach(db, path, write)
                with db.cursor() as cursor:
                    yield cursor.execute("USE catalogue; SET enable_progress_bar = false")
                db.execute("DETACH catalogue")
            except BaseException:
                db.close()
                raise
            _idle_engines.append(db)
    except (duckdb.OperationalError, duckdb.FatalException, duckdb.CatalogException) as error:
        cause = str(error).splitlines()[0].rstrip(".!")
        action, remedy = "read", "restore it, or ingest into a new one"
        if write or copying:
            action, remedy = "write", "check the disk's free space"
        raise NearpixError(f"cannot {action} the index {path}: {cause}; {remedy}") from error


def register(db: "Connection", name: str, rows: Sequence[Sequence[Any]]) -> None:
    """Let SQL read some rows, of which there must be one, as a table with columns c0, c1 and on."""
    columns = {}
    for place, values in enumerate(zip(*rows, strict=True)):
        whole = all(type(value) is int for value in values)
        columns[f"c{place}"] = np.fromiter(values, np.int64 if whole else object, len(values))
    db.register(name, columns)


def insert(db: "Connection", table: str, rows: Sequence[Sequence[Any]]) -> None:
    """Append rows to a table, about seven times as fast as `executemany` would."""
    if rows:
        register(db, "new_rows", rows)
        db.execute(f"INSERT INTO {table} FROM new_rows")


def delete(db: "Connection", table: str, column: str, values: Sequence[Any]) -> int:
    """Delete the rows whose `column` holds one of `values`, and return their count."""
    if not values:
        return 0
    register(db, "doomed", [(value,) for value in values])
    deletion = db.execute(f"DELETE FROM {table} WHERE {column} IN (FROM doomed)")
    return int(deletion.fetchall()[0][0])


def _wait_and_attach(db: "Connection", path: Path, write: bool) -> None:
    import duckdb

    deadline = time.monotonic() + PATIENCE_SECONDS
    # Readers could follow one another without a gap, so they give way to a writer who waits.
    writer_waiting = path.with_name("writer-waiting")
    while True:
        try:
            if write or not _was_just_touched(writer_waiting) or time.monotonic() > deadline:
                attach(db, path, "catalogue", write=write)
                if write:
                    writer_waiting.unlink(missing_ok=True)
                return
        except duckdb.IOException as error:
            if any(sign in str(error) for sign in _NO_LOCKS):
                raise NoLocksError(path.parent) from error
            if not any(sign in str(error) for sign in _TAKEN):
                raise
            if time.monotonic() > deadline:
                raise NearpixError(
                    f"another program holds {path} open; close it and try again"
                ) from error
            if write:
                writer_waiting.touch()
        time.sleep(0.01)


def _was_just_touched(path: Path) -> bool:
    try:
        return abs(time.time() - path.stat().st_mtime) < 1
    except OSError:
        return False
