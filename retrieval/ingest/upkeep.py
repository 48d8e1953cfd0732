"""Looking after an index. Nothing here touches an image file."""

import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from nearpix.index.catalogue import FORMAT, Catalogue, Change
from nearpix.index.errors import NearpixError
from nearpix.index.paths import as_prefix
from nearpix.retrieval import folders
from nearpix.retrieval.search.caches import SNAPSHOTS, Caches
from nearpix.retrieval.settings import Settings

_NEGLIGIBLE_BYTES = 2 << 20


@dataclass(frozen=True)
class Info:
    """`images` counts the files that a search can return, and `distinct` their contents."""

    index: Path
    cache: Path
    images: int
    distinct: int
    missing: int
    skipped: int
    bytes: int
    format: int
    settings: Settings
    folders: list[Path]
    excludes: list[str]


@dataclass(frozen=True)
class Health:
    problems: list[str]
    repaired: list[str]


def info(catalogue: Catalogue) -> Info:
    header = catalogue.header()
    ((images, distinct, missing, skipped),) = catalogue.select(
        """SELECT count(image) FILTER (NOT missing), count(DISTINCT image) FILTER (NOT missing),
                  count(*) FILTER (missing), count(reason) FROM files"""
    )
    roots = [Path(os.fsdecode(root)) for root in header.roots]
    counts = images, distinct, missing, skipped, disk_use(catalogue)
    return Info(
        catalogue.folder,
        folders.cache(),
        *counts,
        FORMAT,
        Settings(**header.settings),
        roots,
        header.excludes,
    )


def disk_use(catalogue: Catalogue) -> int:
    total = 0
    for path in (catalogue.path, *Caches(catalogue).folder.glob("*/*")):
        try:
            total += path.stat().st_size
        except FileNotFoundError:  # A running ingest has replaced it.
            continue
    return total


def check(catalogue: Catalogue) -> Health:
    """Read the whole index. Rebuild a damaged cache, and report a damaged catalogue."""
    settings = Settings(**catalogue.header().settings)
    # Hashing makes DuckDB read every block, and so test its checksums.
    empty = " OR ".join(f"hash({column}) = hash(NULL)" for column in settings.columns)
    faults = {
        "images lack a description": f"images WHERE {empty}",
        "files have no image": "files WHERE image NOT IN (SELECT id FROM images)",
        "paths are listed twice": "(SELECT path FROM files GROUP BY path HAVING count(*) > 1)",
    }
    counts = {
        what: catalogue.select(f"SELECT count(*) FROM {rows}")[0][0]
        for what, rows in faults.items()
    }
    health = Health([f"{count} {what}" for what, count in counts.items() if count], [])
    caches = Caches(catalogue)
    for name in SNAPSHOTS:
        if health.problems or (name != settings.probes and not (caches.folder / name).exists()):
            continue
        snapshot = caches.published(name)
        if snapshot is None or not all(map(snapshot.is_intact, snapshot.entries)):
            caches.publish(name, afresh=True)
            health.repaired.append(f"the {name} search cache")
    return health


def compact(catalogue: Catalogue, drop_missing: bool) -> int:
    """Drop the images that no file holds, and shrink the index. Returns the bytes freed."""
    before = disk_use(catalogue)
    files = catalogue.files()
    dropped = [path for path, file in files.items() if drop_missing and file.missing]
    used = {file.image for file in files.values() if not (drop_missing and file.missing)}
    unused = [image for image in catalogue.contents().values() if image not in used]
    _erase(catalogue, Change(dropped_files=dropped, dropped_images=unused))
    return max(0, before - disk_use(catalogue))


def trim(catalogue: Catalogue) -> None:
    """Shed free space that is over a tenth of the file, as only a small catalogue's ever is."""
    if catalogue.free_bytes() > max(catalogue.path.stat().st_size / 10, _NEGLIGIBLE_BYTES):
        with suppress(NearpixError, OSError):  # With no room for a copy, it stays as it is.
            catalogue.rewrite()


def forget(catalogue: Catalogue, folder: str | os.PathLike[str]) -> int:
    """Erase a folder's files, descriptions and thumbnails from the index. Returns their count."""
    files, roots = catalogue.files(), catalogue.header().roots
    prefix = _stored_prefix(folder, [*files, *map(as_prefix, roots)])
    dropped = [path for path in files if path.startswith(prefix)]
    used = {file.image for path, file in files.items() if not path.startswith(prefix)}
    # Any unused image goes too: it may be an earlier version of one of these files.
    unused = [image for image in catalogue.contents().values() if image not in used]
    kept = [root for root in roots if not as_prefix(root).startswith(prefix)]
    _erase(catalogue, Change(dropped_files=dropped, dropped_images=unused, roots=kept))
    return len(dropped)


def relocate(catalogue: Catalogue, old: str | os.PathLike[str], new: str | os.PathLike[str]) -> int:
    """Record that a folder has moved. Returns how many files it holds."""
    files, header = catalogue.files(), catalogue.header()
    source = _stored_prefix(old, [*files, *map(as_prefix, header.roots)])
    home = os.fsencode(folders.absolute(new))
    if not os.path.isdir(home):
        raise NearpixError(f"{os.fspath(new)} is not a folder; move the photos first")

    def moved(path: bytes) -> bytes:
        return as_prefix(home) + path[len(source) :] if path.startswith(source) else path

    leaving = {path: file for path, file in files.items() if path.startswith(source)}
    arriving = [file._replace(path=moved(path)) for path, file in leaving.items()]
    if arriving and not any(os.path.exists(file.path) for file in arriving):
        raise NearpixError(f"none of the files of {os.fspath(old)} is in {os.fspath(new)}")
    roots = {os.path.normpath(moved(as_prefix(root))) for root in header.roots}
    if not all(file.path.startswith(tuple(map(as_prefix, roots))) for file in arriving):
        roots.add(home)
    excludes = [os.fsdecode(moved(os.fsencode(pattern))) for pattern in header.excludes]
    change = Change(
        files=arriving, dropped_files=list(leaving), roots=sorted(roots), excludes=excludes
    )
    catalogue.commit(change)
    Caches(catalogue).publish(header.settings["probes"])
    return len(arriving)


def _stored_prefix(folder: str | os.PathLike[str], paths: list[bytes]) -> bytes:
    """The folder as it was typed, or else with its links resolved; it need not exist."""
    for form in (os.path.abspath(folder), folders.absolute(folder)):
        prefix = as_prefix(os.fsencode(form))
        if any(path.startswith(prefix) for path in paths):
            return prefix
    raise NearpixError(f"the index has nothing under {os.fspath(folder)}; see: nearpix info")


def _erase(catalogue: Catalogue, change: Change) -> None:
    """Commit, and leave no trace of what was dropped in the catalogue's file or the caches."""
    caches = Caches(catalogue)
    catalogue.commit(change)
    catalogue.rewrite()
    kind = catalogue.header().settings["probes"]
    caches.discard(keep=kind)
    caches.publish(kind)
