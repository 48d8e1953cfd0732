"""Comparing the folders on disk with the catalogue, without describing any file."""

import os
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from nearpix.index.paths import as_prefix, lies_in
from nearpix.index.records import File, Scope
from nearpix.retrieval.ingest.admission import Admission
from nearpix.retrieval.sources.items import READER_VERSION
from nearpix.retrieval.sources.walk import Found, Walk

NOT_MOUNTED = "nothing is mounted there now; if that is for good, run: nearpix forget FOLDER"
FORGOTTEN = "it was forgotten; to index it again, name it: nearpix ingest FOLDER"


@dataclass
class Survey:
    admission: Admission
    unchanged: int = 0
    restated: list[File] = field(default_factory=list)
    """The files that are as they were, but whose sidecars are not."""
    to_read: list[Found] = field(default_factory=list)
    returned: list[File] = field(default_factory=list)
    gone: list[File] = field(default_factory=list)
    skipped: dict[bytes, str] = field(default_factory=dict)
    failed_roots: dict[bytes, str] = field(default_factory=dict)
    mounts: dict[bytes, list[bytes]] = field(default_factory=dict)
    """For each root that did not fail, its mount points, whether or not they are mounted now."""


def survey(
    roots: Sequence[bytes],
    scope: Scope,
    known: Mapping[bytes, File],
    incomplete: Collection[int],
    index: bytes,
) -> Survey:
    """What has changed in `roots`, which are some of the scope's.

    A file belongs to the innermost root that holds it, so each is met once. One file of each
    `incomplete` content is to be read even if it has not changed.
    """
    result, incomplete = Survey(Admission(known, incomplete)), set(incomplete)
    for root in roots:
        others = [other for other in scope.roots if other != root]
        prefix, inner = as_prefix(root), tuple(as_prefix(o) for o in others if lies_in(o, root))
        own = {p: f for p, f in known.items() if p.startswith(prefix) and not p.startswith(inner)}
        walk = Walk(root, [*others, index], scope, result.admission.reads)
        _survey_root(walk, own, incomplete, result)
    return result


def _survey_root(
    walk: Walk, unmet: dict[bytes, File], incomplete: set[int], result: Survey
) -> None:
    root, before = walk.root, _identity(walk.root)
    unchanged, rest = [], []
    for found in () if walk.excludes(root) else walk.files():
        file = unmet.pop(found[0], None)
        if file and file[:3] == found and _is_present(file) and file.content not in incomplete:
            unchanged.append(file)
        else:
            rest.append((found, file))
    absent, hidden = list[File](), list[File]()
    for file in unmet.values():
        if not file.missing:
            (hidden if walk.excludes(file.path) else absent).append(file)
    result.gone += hidden  # What is excluded is hidden, whatever the state of its drive.

    mounted = walk.mount_points()
    met = [file.path for file in unchanged] + [file.path for _, file in rest if file]
    away = _unmounted(walk, mounted, met, [found[0] for found, _ in rest], absent)
    walk.unseen |= dict.fromkeys(away, NOT_MOUNTED)
    # What lies in a bare mount point was written there while its drive was away.
    rest = [entry for entry in rest if not walk.hides(entry[0][0])] if away else rest
    left_out = walk.leaves_some_out or walk.excludes(root)
    if root in walk.unseen:
        result.failed_roots[root] = walk.unseen[root].partition(";")[0]
    elif _identity(root) != before:
        result.failed_roots[root] = "it went away during the scan"
    elif not (unchanged or rest or away or left_out):
        result.failed_roots[root] = "it holds no images"
    else:
        result.mounts[root] = sorted(mounted | away)
        _keep(unchanged, result)
        result.skipped |= {path: why for path, why in walk.unseen.items() if why}
        result.skipped |= dict.fromkeys(walk.forgotten, FORGOTTEN)
        result.gone += [file for file in absent if not walk.hides(file.path)]
        _sort_out(sorted(rest), incomplete, result)


def _unmounted(
    walk: Walk, mounted: set[bytes], met: list[bytes], read: list[bytes], absent: list[File]
) -> set[bytes]:
    """The folders whose files are `absent` because a drive is away, and not deleted.

    Such a folder was a mount point, and now holds none of its files. Where a root's mount points
    are not known yet, any folder that held files and now is empty may be one.
    """
    folders = {os.path.dirname(file.path) for file in absent}
    suspects = walk.scope.mounts.get(walk.root)
    if suspects is None:
        suspects = list(filter(_is_empty, set(map(_nearest_existing, folders)) - {walk.root}))

    def holds(point: bytes, paths: Collection[bytes]) -> bool:
        return any(lies_in(path, point) for path in paths)

    return {
        point
        for point in suspects
        if holds(point, folders)
        and not holds(point, met)
        and not (point in mounted and holds(point, read))  # Another drive has taken its place.
    }


def _sort_out(files: list[tuple[Found, File | None]], incomplete: set[int], result: Survey) -> None:
    for found, file in files:
        if file is None or file[:3] != found or (file.reader or READER_VERSION) < READER_VERSION:
            result.to_read.append(found)
        elif file.reason is not None:
            result.skipped[file.path] = file.reason
        elif file.content in incomplete:
            incomplete.remove(file.content)
            result.to_read.append(found)
        elif file.missing:
            sidecars = result.admission.sidecars.of(file.path, file.sidecars)
            result.returned.append(file._replace(missing=False, sidecars=sidecars))
        else:
            _keep([file], result)


def _keep(files: list[File], result: Survey) -> None:
    sidecars = result.admission.sidecars
    for file in files:
        said = sidecars.of(file.path, file.sidecars) if sidecars.folders else None
        if said == file.sidecars:
            result.unchanged += 1
        else:
            result.restated.append(file._replace(sidecars=said))


def _is_present(file: File) -> bool:
    return file.content is not None and not file.missing


def _nearest_existing(folder: bytes) -> bytes:
    while not os.path.lexists(folder) and folder != os.path.dirname(folder):
        folder = os.path.dirname(folder)
    return folder


def _is_empty(folder: bytes) -> bool:
    return (identity := _identity(folder)) is not None and not identity[1]


def _identity(folder: bytes) -> tuple[int, bool] | None:
    """What changes when a drive is unmounted: the device, and whether the folder has entries."""
    with suppress(OSError), os.scandir(folder) as listing:
        return os.stat(folder).st_dev, any(listing)
    return None
