"""Erasing a folder from an index, and from all else that nearpix keeps."""

import os
import shutil
from contextlib import suppress
from dataclasses import replace

from nearpix.index.catalogue import Catalogue
from nearpix.index.errors import NearpixError
from nearpix.index.paths import lies_in
from nearpix.index.records import Scope, folder_mark
from nearpix.retrieval import folders
from nearpix.retrieval.search import probe_cache
from nearpix.retrieval.search.caches import Caches

# This file stands in the index while a `forget` runs, so that a retry knows to finish the work.
_UNFINISHED = "forgetting"


def forget(catalogue: Catalogue, folder: str | os.PathLike[str]) -> int:
    """Erase a folder's paths, descriptions and thumbnails. Returns how many files it had.

    The caches go first, while the catalogue can still say what to look for. The catalogue then
    loses the folder in one atomic step, so after a kill or a full disk the same call works again.
    """
    header, files, caches = catalogue.header(), catalogue.files(), Caches(catalogue)
    spellings, unfinished = folders.spellings(folder), catalogue.folder / _UNFINISHED

    def is_inside(path: bytes) -> bool:
        return any(lies_in(path, spelling) for spelling in spellings)

    dropped = {path for path in files if is_inside(path)}
    scope = _without(header.scope, spellings)
    held = bool(dropped) or scope.roots != header.scope.roots
    if not (_erase_cached_indexes(spellings) or held or unfinished.exists()):
        raise NearpixError(f"the index has nothing under {os.fspath(folder)}; see: nearpix info")
    caches.discard()
    unfinished.touch()
    # Any unused content goes too: it may be an earlier version of one of these files.
    used = {file.content for path, file in files.items() if path not in dropped}
    probe_cache.erase(catalogue.keys_except(used))
    catalogue.rewrite(list(dropped), scope)
    caches.discard()  # A search may have made them again meanwhile.
    caches.publish_defaults()
    unfinished.unlink()
    return len(dropped)


def _without(scope: Scope, spellings: list[bytes]) -> Scope:
    """The scope with no mention of the folder, but a mark that keeps a wider root out of it."""

    def stays(path: bytes) -> bool:
        return not any(lies_in(path, spelling) for spelling in spellings)

    roots = list(filter(stays, scope.roots))
    marks = {folder_mark(s) for s in spellings if any(lies_in(s, root) for root in roots)}
    return replace(
        scope,
        roots=roots,
        mounts={r: list(filter(stays, points)) for r, points in scope.mounts.items() if stays(r)},
        forgotten=sorted({mark for mark in scope.forgotten if stays(mark[0])} | marks),
    )


def _erase_cached_indexes(spellings: list[bytes]) -> bool:
    """Remove each index of `--in`, `eval` or `train` that holds the folder. Say if any did."""
    erased = False
    for place in folders.cached_indexes().glob("*"):
        if not (cached := Catalogue(place)).exists():
            continue
        with suppress(NearpixError):  # One that cannot be read may hold it, and is only a cache.
            if not any(lies_in(path, one) for path in cached.files() for one in spellings):
                continue
            probe_cache.erase(cached.keys_except(()))
            erased = True
        Caches(cached).discard()  # The catalogue goes last, as a retry looks for it.
        shutil.rmtree(place)
    return erased
