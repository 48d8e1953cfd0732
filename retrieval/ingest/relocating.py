"""Recording that a folder has moved."""

import os
from dataclasses import replace

from nearpix.index.catalogue import Catalogue
from nearpix.index.errors import NearpixError
from nearpix.index.paths import as_prefix, lies_in
from nearpix.index.records import Change, File
from nearpix.retrieval import folders
from nearpix.retrieval.ingest import pipeline
from nearpix.retrieval.search.caches import Caches


def relocate(catalogue: Catalogue, old: str | os.PathLike[str], new: str | os.PathLike[str]) -> int:
    """Give the files of `old` their paths in `new`. Returns how many there are.

    A different file at the new path never takes over the old one's descriptions.
    """
    files, header = catalogue.files(), catalogue.header()
    scope, target = header.scope, bytes(folders.absolute(new))
    for source in folders.spellings(old):
        prefix = as_prefix(source)
        leaving = [file for path, file in files.items() if path.startswith(prefix)]
        if leaving or any(lies_in(root, source) for root in scope.roots):
            break
    else:
        raise NearpixError(f"the index has nothing under {os.fspath(old)}; see: nearpix info")
    if not os.path.isdir(target):
        raise NearpixError(f"{os.fspath(new)} is not a folder; move the photos first")

    def moved(path: bytes) -> bytes:
        inside = as_prefix(path).startswith(prefix)
        return os.path.normpath(as_prefix(target) + path[len(prefix) :]) if inside else path

    change, confirmed = Change(dropped_files=[file.path for file in leaving]), 0
    content_ids = catalogue.content_ids()
    for file in leaving:
        arrival = file._replace(path=moved(file.path))
        resident = None if arrival.path.startswith(prefix) else files.get(arrival.path)
        same = _is_on_disk(arrival, resident, content_ids)
        confirmed += bool(same)
        if same or resident is None:
            # Hidden, and with a size that no file has, the next ingest reads what is there.
            change.files.append(
                arrival._replace(missing=True, size=-1) if same is False else arrival
            )
    if leaving and not confirmed:
        raise NearpixError(f"none of the files of {os.fspath(old)} is in {os.fspath(new)}")
    roots = set(map(moved, scope.roots))
    if not any(lies_in(target, root) for root in roots) and not all(
        file.path.startswith(tuple(map(as_prefix, roots))) for file in change.files
    ):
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
    Caches(catalogue).publish_defaults()
    return len(leaving)


def _is_on_disk(file: File, resident: File | None, content_ids: dict[str, int]) -> bool | None:
    """Whether its path holds this very file, or None if it holds nothing.

    Equal size and time settle it, as for an ingest, unless the index knows another file there.
    """
    try:
        status = os.stat(file.path)
    except OSError:
        return None
    if status.st_size != file.size:
        return False
    if status.st_mtime_ns == file.mtime_ns and (
        resident is None or resident.content == file.content
    ):
        return True
    return content_ids.get(pipeline.read(file[:3]).sha256) == file.content
