"""Comparing the folders on disk with the catalogue, without reading any file."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field

from nearpix.index.catalogue import File
from nearpix.index.paths import as_prefix
from nearpix.retrieval.sources.walk import Found, Walk


@dataclass
class Survey:
    unchanged: int = 0
    to_read: list[Found] = field(default_factory=list)
    returned: list[File] = field(default_factory=list)
    gone: list[File] = field(default_factory=list)
    skipped: dict[bytes, str] = field(default_factory=dict)
    sound_roots: list[bytes] = field(default_factory=list)
    failed_roots: dict[bytes, str] = field(default_factory=dict)


def survey(
    roots: Sequence[bytes],
    all_roots: Sequence[bytes],
    known: dict[bytes, File],
    excludes: Sequence[str],
    index: bytes,
) -> Survey:
    """A file belongs to the innermost of `all_roots` that holds it, so each is met once."""
    result, unmet = Survey(), known.copy()
    walks: dict[bytes, Walk] = {}
    for root in roots:
        walk = Walk(root, [*(other for other in all_roots if other != root), index], excludes)
        before, unchanged, rest = _identity(root), 0, []
        for found in walk.files():
            file = unmet.pop(found[0], None)
            if file and file[:3] == found and file.image is not None and not file.missing:
                unchanged += 1
            else:
                rest.append((found, file))
        if root in walk.unseen:
            result.failed_roots[root] = walk.unseen[root]
        elif _identity(root) != before:
            result.failed_roots[root] = "it went away during the scan"
        elif not (unchanged or rest or walk.meets_another):
            result.failed_roots[root] = "it holds no images"
        else:
            walks[as_prefix(root)] = walk
            result.sound_roots.append(root)
            result.unchanged += unchanged
            result.skipped |= {path: why for path, why in walk.unseen.items() if why}
            _sort_out(sorted(rest), result)
    innermost_first = sorted(map(as_prefix, all_roots), key=len, reverse=True)
    scanned = tuple(walks)
    for path, file in unmet.items():
        if not file.missing and path.startswith(scanned):
            owner = walks.get(next(root for root in innermost_first if path.startswith(root)))
            if owner is not None and not owner.hides(path):
                result.gone.append(file)
    return result


def _sort_out(files: list[tuple[Found, File | None]], result: Survey) -> None:
    for found, file in files:
        if file is None or file[:3] != found:
            result.to_read.append(found)
        elif file.reason is not None:
            result.skipped[file.path] = file.reason
        else:
            result.returned.append(file._replace(missing=False))


def _identity(root: bytes) -> tuple[int, bool] | None:
    """What changes when a drive is unmounted: the device, and whether the folder has entries."""
    try:
        with os.scandir(root) as listing:
            return os.stat(root).st_dev, any(listing)
    except OSError:
        return None
