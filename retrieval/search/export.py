"""An index's files and vectors, for other programs."""

import os
import zipfile
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from nearpix.index import files, parquet
from nearpix.index.arrays import Array, chunks
from nearpix.index.errors import NearpixError, UsageError
from nearpix.index.facts import TEXTS
from nearpix.index.paths import as_text
from nearpix.retrieval.folders import check_parent
from nearpix.retrieval.measures.spaces import Space
from nearpix.retrieval.search import filters
from nearpix.retrieval.search.queries import Filter
from nearpix.retrieval.search.stored import StoredImages

_FACTS = ("sha256", "size", "width", "height")
_METADATA = ("taken", "latitude", "longitude", *TEXTS)
_COLUMNS = {
    ".npz": {"path", *_FACTS, "vector"},
    ".parquet": {"path", "path_bytes", *_FACTS, "vector"},
}


@dataclass(frozen=True)
class Vectors:
    """`vectors[i]` belongs to `paths[i]`: a unit vector that depends on that image alone."""

    paths: list[Path]
    vectors: Array


def vectors(images: StoredImages, space: Space, wanted: Filter) -> Vectors:
    chosen, paths = filters.passing_files(images, wanted), images.paths.every()
    return Vectors([paths[file] for file in chosen], _of_files(images, space, chosen))


def export(images: StoredImages, space: Space, wanted: Filter, out: Path) -> int:
    """Write Parquet or NPZ, by the suffix of `out`. Returns the number of files."""
    _check_target(out)
    facts, paths = images.catalogue.file_facts(), images.paths.raw()
    passing = filters.passing_files(images, wanted).tolist()
    present = {paths[file]: file for file in passing if paths[file] in facts}
    if not present:
        raise NearpixError(
            f"the index has no images{' that pass the filters' * wanted.is_narrowed}"
        )
    chosen = np.array(list(present.values()))
    values, known = _of_files(images, space, chosen), images.snapshot.facts
    rows = (facts[path][1:] for path in present)
    columns = dict(zip(_FACTS, map(np.array, zip(*rows, strict=True)), strict=True))
    columns |= {name: known[name][chosen] for name in _METADATA}
    columns |= {name: np.array(known.texts[name])[columns[name]] for name in TEXTS}
    columns["taken"] = columns["taken"].view("datetime64[s]").astype("datetime64[us]")
    with files.replacing(out.absolute()) as draft:
        if out.suffix.lower() == ".npz":
            with open(draft, "wb") as file:
                texts = np.array([os.fsdecode(path) for path in present])
                np.savez(file, allow_pickle=False, path=texts, vector=values, **columns)
        else:
            # Parquet's text must be UTF-8, so `path_bytes` keeps each name exactly.
            texts = np.array(list(map(as_text, present)), object)
            names = {"path": texts, "path_bytes": np.array(list(present), object)}
            for name in ("sha256", *TEXTS):
                columns[name] = np.array([text or None for text in columns[name].tolist()], object)
            parquet.write(draft, names | columns, values)
    return len(present)


def _of_files(images: StoredImages, space: Space, chosen: Array) -> Array:
    """A file with several items has the vector of its first."""
    rows, result = images.paths.rows[chosen], np.empty((0, 0), np.float32)
    for some in chunks(np.argsort(rows, kind="stable"), space.chunk_rows):
        found = space.vectors(partial(images.read, rows[some]))
        if not result.size:
            result = np.empty((len(rows), found.shape[1]), np.float32)
        result[some] = found
    return result


def _check_target(out: Path) -> None:
    """An export may replace an earlier one, which its columns tell, but no other file."""
    suffix, columns = out.suffix.lower(), []
    if suffix not in _COLUMNS:
        raise UsageError(f"cannot tell the format of {out}; end it in .parquet or .npz")
    check_parent(out)
    if not (out.exists() and out.stat().st_size):
        return
    if suffix == ".parquet":
        columns = parquet.column_names(out)
    else:
        with suppress(zipfile.BadZipFile), zipfile.ZipFile(out) as arrays:
            columns = [name.removesuffix(".npy") for name in arrays.namelist()]
    if set(columns) - set(_METADATA) != _COLUMNS[suffix]:
        raise NearpixError(f"{out} exists and is no export of nearpix's; choose another name")
