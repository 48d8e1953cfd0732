"""The values of probes that no index stores, kept in the cache by each image's content key."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

import numpy as np

from nearpix.index import files
from nearpix.index.arrays import Array
from nearpix.retrieval import folders


def folder(identity: object) -> Path:
    """Where the values of one set of probes are kept."""
    return folders.cached_index("probes", identity)


def values(folder: Path, key: int, compute: Callable[[], Array]) -> Array:
    """The cached values of one image, or else those that `compute` gives, which are then kept."""
    if (parts := kept(folder, key)) is None:
        keep(folder, key, parts := compute())
    return parts


def kept(folder: Path, key: int) -> Array | None:
    """The cached values of one image, if they can be read."""
    with suppress(OSError, ValueError, EOFError):
        return np.asarray(np.load(folder / _file_name(key), allow_pickle=False))
    return None


def keep(folder: Path, key: int, parts: Array) -> None:
    """Cache the values of one image."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    with files.replacing(folder / _file_name(key), durable=False) as draft:
        np.save(draft, parts)


def erase(keys: Iterable[int]) -> None:
    """Remove what any probes have cached of these images."""
    names = set(map(_file_name, keys))
    for path in folders.cached_indexes().glob("*/*.npy"):
        if path.name in names:
            path.unlink(missing_ok=True)


def _file_name(key: int) -> str:
    return f"{key:016x}.npy"
