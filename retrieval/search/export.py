"""An index's files and vectors, for other programs."""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from nearpix.index import database
from nearpix.index.arrays import Array
from nearpix.index.errors import NearpixError, UsageError
from nearpix.retrieval.search import fitting
from nearpix.retrieval.search.search import Search


@dataclass(frozen=True)
class Vectors:
    """`vectors[i]` belongs to `paths[i]`: a unit vector that depends on that image alone."""

    paths: list[Path]
    vectors: Array


def vectors(search: Search, kind: str) -> Vectors:
    return Vectors(search.paths.every(), _of_each_file(search, kind))


def _of_each_file(search: Search, kind: str) -> Array:
    rows, result = search.paths.rows, np.empty((0, 0), np.float32)
    for files in fitting.chunks(np.argsort(rows, kind="stable")):
        some = fitting.raw_vectors(search.catalogue, search.snapshot, kind, rows[files])
        if not result.size:
            result = np.empty((len(rows), some.shape[1]), np.float32)
        result[files] = some
    return result


def export(search: Search, kind: str, out: Path) -> int:
    """Write Parquet or NPZ, by the suffix of `out`. Returns the number of files."""
    suffix = out.suffix.lower()
    if suffix not in (".parquet", ".npz"):
        raise UsageError(f"cannot tell the format of {out}; end it in .parquet or .npz")
    rows = search.catalogue.select(
        "SELECT path, sha256, size, width, height FROM files JOIN images ON image = id"
    )
    facts = {row[0]: row[1:] for row in rows}
    present = {path: file for file, path in enumerate(search.paths.raw()) if path in facts}
    if not present:
        raise NearpixError("the index has no images to export")
    paths, values = list(present), _of_each_file(search, kind)[list(present.values())]
    names = ("sha256", "size", "width", "height")
    columns = dict(
        zip(names, map(np.array, zip(*map(facts.__getitem__, paths), strict=True)), strict=True)
    )
    draft = out.with_name(f".{out.name}.draft{suffix}").absolute()
    try:
        if suffix == ".npz":
            texts = np.array([os.fsdecode(path) for path in paths])
            np.savez(draft, path=texts, vector=values, **columns)  # type: ignore[arg-type]
        else:
            _write_parquet(draft, paths, columns, values)
        draft.replace(out)
    finally:
        draft.unlink(missing_ok=True)
    return len(paths)


def _write_parquet(out: Path, paths: list[bytes], columns: dict[str, Array], values: Array) -> None:
    """Parquet's text must be UTF-8, so `path_bytes` keeps each name exactly."""
    import duckdb

    out.touch()  # A missing folder is then an OSError like any other.
    texts = np.array([path.decode(errors="backslashreplace") for path in paths], object)
    axes = {f"v{axis}": np.ascontiguousarray(column) for axis, column in enumerate(values.T)}
    table = {"path": texts, "path_bytes": np.array(paths, object), **columns, **axes}
    table["sha256"] = table["sha256"].astype(object)
    select = f"SELECT path, path_bytes, {', '.join(columns)}, [{', '.join(axes)}] AS vector FROM t"
    try:
        with database.engine() as db:
            db.register("t", table)
            db.execute(
                f"COPY ({select}) TO {database.literal(out)} (FORMAT parquet, ROW_GROUP_SIZE 8192)"
            )
    except duckdb.IOException as error:
        raise NearpixError(str(error).splitlines()[0]) from error
