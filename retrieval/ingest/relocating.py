"""Recording that a folder has moved."""

import os
from collections.abc import Callable
from dataclasses import replace
from functools import cache

from nearpix.index.catalogue import Catalogue
from nearpix.index.errors import NearpixError
from nearpix.index.paths import as_prefix, lies_in
from nearpix.index.records import Change, File
from nearpix.retrieval import folders
from nearpix.retrieval.search.caches import Caches


def relocate(catalogue: Catalogue, old: str | os.PathLike[str], new: str | os.PathLike[str]) -> int:
    """Give the files of `old` their paths in `new`. Returns how many there are.

    A different file at the new path never takes over the old one's descriptions.
    """
    header, caches = catalogue.header(), Caches(catalogue)
    scope, target = header.scope, bytes(folders.absolute(new))
    for source in folders.spellings(old):
        prefix, leaving = as_prefix(source), catalogue.files([source])
        if leaving or any(lies_in(root, source) for root in scope.roots):
            break
    else:
        raise NearpixError(f"the index has nothing under {os.fspath(old)}; see: nearpix info")
    if not os.path.isdir(target):
        raise NearpixError(f"{os.fspath(new)} is not a folder; move the photos first")

    def moved(path: bytes) -> bytes:
        inside = as_prefix(path).startswith(prefix)
        return os.path.normpath(as_prefix(target) + path[len(prefix) :]) if inside else path

    change, confirmed = Change(moved=(source, target)), 0
    residents, new_prefix = catalogue.files([target]), as_prefix(target)
    content_ids, arrived = cache(catalogue.content_ids), []
    for file in leaving.values():
        path = new_prefix + file.path[len(prefix) :]
        resident = None if path.startswith(prefix) else residents.get(path)
        same = _holds(path, file, resident, content_ids)
        confirmed += bool(same)
        if resident is not None:
            change.dropped_files.append(path if same else file.path)
        elif same is False:
            # Hidden, and with a size that no file has, the next ingest reads what is there.
            change.files.append(file._replace(path=path, missing=True, size=-1))
        if same or resident is None:
            arrived.append(path)
    if leaving and not confirmed:
        raise NearpixError(f"none of the files of {os.fspath(old)} is in {os.fspath(new)}")
    roots = set(map(moved, scope.roots))
    if not any(lies_in(target, root) for root in roots):
        covered = tuple(map(as_prefix, roots))
        if not all(path.startswith(covered) for path in arrived):
            roots.add(target)
    change.scope = replace(
        scope,
        roots=sorted(roots),
        excludes=[os.fsdecode(moved(os.fsencode(pattern))) for pattern in scope.excludes],
        mounts={
            root: [point for point in points if not lies_in(point, source)]
            for root, points in scope.mounts.items()
            if not lies_in(root, source)
        },
        forgotten=[(moved(parent), name) for parent, name in scope.forgotten],
    )
    catalogue.commit(change)
    if not (change.files or change.dropped_files):
        caches.follow_move(header, source, target)
    caches.publish_defaults()
    return len(leaving)


def _holds(
    path: bytes, file: File, resident: File | None, content_ids: Callable[[], dict[str, int]]
) -> bool | None:
    """Whether a path holds this very file, or None if it holds nothing.

    Equal size and time settle it, as for an ingest, unless the index knows another file there.
    """
    try:
        status = os.stat(path)
    except OSError:
        return None
    if status.st_size != file.size:
        return False
    if status.st_mtime_ns == file.mtime_ns and (
        resident is None or resident.content == file.content
    ):
        return True
    from nearpix.retrieval.ingest import pipeline  # Slow to import, and seldom needed.

    return content_ids().get(pipeline.read((path, *file[1:3])).sha256) == file.content
