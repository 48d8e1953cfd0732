"""Short visits to a DuckDB file.

A DuckDB writer shuts out all readers and a reader shuts out the writer, so nothing holds the
file for longer than one batch, and whoever finds it taken tries again.
"""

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


def literal(path: Path) -> str:
    """A path as an SQL string, for the statements that take no parameters."""
    text = str(path)
    if any("\ud800" <= letter <= "\udfff" for letter in text):
        raise NearpixError(f"DuckDB cannot use {text}, which is not UTF-8; choose another path")
    return "'" + text.replace("'", "''") + "'"


@contextmanager
def scratch() -> Iterator["Connection"]:
    """A database in memory that downloads nothing and keeps to a memory limit."""
    import duckdb

    with tempfile.TemporaryDirectory(prefix="nearpix-") as spill:
        config = {
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "memory_limit": "400MB",
            "threads": 2,
            "temp_directory": spill,
        }
        with duckdb.connect(config=config) as db:  # type: ignore[arg-type]
            db.execute("SET enable_progress_bar = false")
            yield db


def attach(db: "Connection", path: Path, name: str, *, write: bool) -> None:
    # Small row groups keep a commit from rewriting many earlier images.
    mode = "ROW_GROUP_SIZE 2048" if write else "READ_ONLY"
    db.execute(f"ATTACH {literal(path)} AS {name} (TYPE duckdb, {mode})")


@contextmanager
def visit(path: Path, *, write: bool = False) -> Iterator["Connection"]:
    """Open the database at `path` as `catalogue`, waiting while another process holds it."""
    import duckdb

    deadline = time.monotonic() + PATIENCE_SECONDS
    try:
        with _TURN, scratch() as db:
            while True:
                try:
                    attach(db, path, "catalogue", write=write)
                    break
                except duckdb.IOException as error:
                    if not any(sign in str(error) for sign in _TAKEN):
                        raise
                    if time.monotonic() > deadline:
                        raise NearpixError(
                            f"another program holds {path} open; close it and try again"
                        ) from error
                    time.sleep(0.02)
            db.execute("USE catalogue")
            yield db
    except (duckdb.OperationalError, duckdb.FatalException, duckdb.CatalogException) as error:
        cause = str(error).splitlines()[0].rstrip(".!")
        remedy = "check the disk's free space" if write else "restore it, or ingest into a new one"
        action = "write" if write else "read"
        raise NearpixError(f"cannot {action} the index {path}: {cause}; {remedy}") from error
