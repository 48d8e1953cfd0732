"""Parquet files, through DuckDB."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from nearpix.index import database
from nearpix.index.arrays import Array
from nearpix.index.errors import NearpixError


def write(out: Path, columns: Mapping[str, Array], vectors: Array) -> None:
    """Write these columns, and then the rows of `vectors` as the column of lists `vector`."""
    import duckdb

    out.touch()  # A missing folder is then an OSError like any other.
    axes = {f"v{axis}": np.ascontiguousarray(column) for axis, column in enumerate(vectors.T)}
    select = f"SELECT {', '.join(columns)}, [{', '.join(axes)}] AS vector FROM t"
    try:
        with database.engine() as db:
            db.register("t", {**columns, **axes})
            db.execute(
                f"COPY ({select}) TO {database.literal(out)} (FORMAT parquet, ROW_GROUP_SIZE 8192)"
            )
    except duckdb.IOException as error:
        raise NearpixError(str(error).splitlines()[0]) from error


def column_names(path: Path) -> list[str]:
    """Those of a Parquet file, or none if it is no such file."""
    import glob

    import duckdb

    try:
        with database.engine() as db:
            return db.read_parquet(glob.escape(str(path))).columns
    except duckdb.Error:
        return []
