"""Reading vectors that another program has made: an NPZ with the arrays `path` and `vector`."""

import os
import zipfile
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from nearpix.index.arrays import Array
from nearpix.index.errors import NearpixError
from nearpix.retrieval.names import AnyPath, Names

_UNREADABLE = (KeyError, ValueError, TypeError, EOFError, zipfile.BadZipFile, zlib.error)


@dataclass(frozen=True, eq=False)
class VectorFile:
    """`vectors[i]` belongs to the image called `names[i]`.

    `vectors` is finite, and has the shape (images, values) or (images, parts, values).
    """

    file: Path
    names: list[str]
    vectors: Array

    @classmethod
    def read(
        cls, file: str | os.PathLike[str], keys: tuple[str, str] = ("path", "vector")
    ) -> "VectorFile":
        """Read and check two arrays of a file such as `export` writes. Nothing is unpickled."""
        try:
            with np.load(file, allow_pickle=False) as arrays:
                paths, vectors = (arrays[k if k in arrays else f"{k}s"] for k in keys)
        except OSError as error:
            raise NearpixError(f"cannot read {file}: {error.strerror or error}") from None
        except _UNREADABLE:
            raise NearpixError(
                f"cannot use {file}; save it with numpy.savez(FILE, {keys[0]}=list_of_str, "
                f"{keys[1]}=rows)"
            ) from None
        shaped = vectors.ndim in (2, 3) and paths.shape == vectors.shape[:1] and vectors.size
        if not shaped or vectors.dtype.kind not in "biuf":
            raise NearpixError(
                f"{file} must have one row of finite numbers for each path, or one set of rows, "
                f"but `path` has the shape {paths.shape}, and `vector` is {vectors.dtype} in "
                f"{vectors.shape}"
            )
        names = [os.fsdecode(n) if isinstance(n, bytes) else str(n) for n in paths.tolist()]
        if not (finite := np.isfinite(vectors).reshape(len(names), -1).all(axis=1)).all():
            raise NearpixError(
                f"{file} must have one row of finite numbers for each path, "
                f"but that of {names[finite.argmin()]} holds NaN or infinity"
            )
        return cls(Path(file), names, vectors)

    def rows(self, root: Path | Sequence[Path], paths: Sequence[AnyPath]) -> dict[AnyPath, int]:
        """The row of each of `paths` that has one. The arguments are those of `Names`.

        An exact path wins over a name that only ends alike, as a wider export has both.
        """
        names, rows = Names(root, paths), dict[AnyPath, int]()
        exact: set[AnyPath] = set()
        for row, name in sorted(enumerate(self.names), key=lambda n: not names.is_exact(n[1])):
            found = names.find(name)
            if not names.is_exact(name):
                found = [path for path in dict.fromkeys(found) if path not in exact]
            if len(found) > 1:
                raise NearpixError(
                    f"{name} in {self.file} could be {found[0]} or {found[1]}; give whole paths"
                )
            if found and rows.setdefault(found[0], row) != row:
                raise NearpixError(f"{self.file} has two vectors for {found[0]}")
            if names.is_exact(name):
                exact.update(found)
        return rows

    def of(self, root: Path, paths: Sequence[Path]) -> Array:
        """The vectors of `paths`, in their order, as float32. Each must have one."""
        rows = self.rows(root, paths)
        if lacking := [path for path in paths if path not in rows]:
            raise NearpixError(
                f"{self.file} has no vector for {len(lacking)} of the images, such as "
                f"{lacking[0]}; give paths within {root}"
            )
        return np.asarray(self.vectors[[rows[path] for path in paths]], np.float32)
