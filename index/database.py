"""Short visits to a DuckDB file.

A DuckDB writer shuts out all readers and a reader shuts out the writer, so nothing holds the
file for longer than one batch, and whoever finds it taken tries again.
"""

import os
import secrets
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from nearpix.index.errors import NearpixError

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection as Connection

PATIENCE_SECONDS = 60.0
_TAKEN = ("Could not set lock", "already open in", "used by another process")
# DuckDB's file lock belongs to the process, so it does not keep our own threads apart.
_TURN = threading.RLock()
_IDLE: dict[int, "Connection"] = {}


def literal(path: Path) -> str:
    """A path as an SQL string, for the statements that take no parameters."""
    text = str(path)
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
            # DuckDB makes this folder only if it must spill. Its default is the current one.
            "temp_directory": os.path.join(
                tempfile.gettempdir(), f"nearpix-{secrets.token_hex(8)}"
            ),
        }
    )
    return db.execute("SET enable_progress_bar = false")


def attach(db: "Connection", path: Path, name: str, *, write: bool) -> None:
    # Small row groups keep a commit from rewriting many earlier images.
    mode = "ROW_GROUP_SIZE 2048" if write else "READ_ONLY"
    db.execute(f"ATTACH {literal(path)} AS {name} (TYPE duckdb, {mode})")


@contextmanager
def visit(path: Path, *, write: bool = False) -> Iterator["Connection"]:
    """Open the database at `path` as `catalogue`, waiting while another process holds it."""
    import duckdb

    try:
        with _TURN:
            # Starting an engine takes ten times as long as a visit, so one that ends well is kept.
            db = _IDLE.pop(os.getpid(), None) or engine()
            try:
                _wait_and_attach(db, path, write)
                with db.cursor() as cursor:
                    yield cursor.execute("USE catalogue; SET enable_progress_bar = false")
                db.execute("DETACH catalogue")
            except BaseException:
                db.close()
                raise
            _IDLE[os.getpid()] = db
    except (duckdb.OperationalError, duckdb.FatalException, duckdb.CatalogException) as error:
        cause = str(error).splitlines()[0].rstrip(".!")
        remedy = "check the disk's free space" if write else "restore it, or ingest into a new one"
        action = "write" if write else "read"
        raise NearpixError(f"cannot {action} the index {path}: {cause}; {remedy}") from error


def _wait_and_attach(db: "Connection", path: Path, write: bool) -> None:
    import duckdb

    deadline = time.monotonic() + PATIENCE_SECONDS
    # Readers could follow one another without a gap, so they give way to a writer who waits.
    knock = path.with_name("writer-waiting")
    while True:
        try:
            if write or not _is_fresh(knock) or time.monotonic() > deadline:
                attach(db, path, "catalogue", write=write)
                if write:
                    knock.unlink(missing_ok=True)
                return
        except duckdb.IOException as error:
            if not any(sign in str(error) for sign in _TAKEN):
                raise
            if time.monotonic() > deadline:
                raise NearpixError(
                    f"another program holds {path} open; close it and try again"
                ) from error
            if write:
                knock.touch()
        time.sleep(0.01)


def _is_fresh(path: Path) -> bool:
    try:
        return abs(time.time() - path.stat().st_mtime) < 1
    except OSError:
        return False
