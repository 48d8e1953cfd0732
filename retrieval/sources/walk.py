"""Finding the image files below a folder, and knowing which parts could not be seen."""

import fnmatch
import os
import re
import stat
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from nearpix.index.errors import NearpixError
from nearpix.index.paths import SEPARATOR, as_prefix
from nearpix.retrieval.sources.formats import SUFFIXES

_IMAGE_ENDINGS = frozenset(os.fsencode(suffix[1:]) for suffix in SUFFIXES)
# Recycle bins, and the folders where a NAS or a photo program keeps its previews.
_PASSED_OVER = re.compile(
    rb"\..*|@eadir|@recycle|@recently-snapshot|#recycle|#snapshot|\$recycle\.bin|recycler|__macosx"
    rb"|system volume information|network trash folder|lost\+found"
    rb"|.*\.(lrdata|photoslibrary|photolibrary|aplibrary)",
    re.IGNORECASE | re.DOTALL,
)

Found = tuple[bytes, int, int]
"""A path, its size, and the time of its last change in nanoseconds."""


@dataclass
class Walk:
    """One root's walk. `others` are folders that it leaves alone: other roots, and the index."""

    root: bytes
    others: Sequence[bytes] = ()
    excludes: Sequence[str] = ()
    unseen: dict[bytes, str] = field(default_factory=dict)
    """Files and folders that may be there but could not be looked at, with the reason."""
    meets_another: bool = False

    def files(self) -> Iterator[Found]:
        """Every image file, once. A linked folder is followed unless a root covers it."""
        visited: set[tuple[int, int]] = set()
        pending, excluded = [self.root], _matcher(self.excludes, self.root)
        while pending:
            folder = pending.pop()
            try:
                status = os.stat(folder)
                if status.st_ino and (status.st_dev, status.st_ino) in visited:
                    continue
                visited.add((status.st_dev, status.st_ino))
                with os.scandir(folder) as listing:
                    entries = list(listing)
            except OSError as error:
                self.unseen[folder] = str(error.strerror)
                continue
            folders = []
            for entry in entries:
                if excluded and excluded(entry.path):
                    continue
                name = entry.name
                try:
                    if entry.is_dir():
                        if self._enters(entry):
                            folders.append(entry.path)
                    elif name.rpartition(b".")[2].lower() in _IMAGE_ENDINGS and name[:2] != b"._":
                        status = entry.stat()
                        if stat.S_ISREG(status.st_mode) and b"." in name:
                            yield entry.path, status.st_size, status.st_mtime_ns
                    elif entry.is_symlink() and not os.path.exists(entry.path):
                        self.unseen[entry.path] = ""  # Perhaps a folder on a drive that is away.
                except OSError as error:
                    broken = isinstance(error, FileNotFoundError) and os.path.islink(entry.path)
                    self.unseen[entry.path] = (
                        "it is a broken link" if broken else str(error.strerror)
                    )
            pending += sorted(folders, reverse=True)

    def hides(self, path: bytes) -> bool:
        """Whether `path` lies where the walk could not see."""
        while len(path) >= len(self.root):
            if path in self.unseen:
                return True
            path = path.rpartition(SEPARATOR)[0]
        return False

    def _enters(self, entry: os.DirEntry[bytes]) -> bool:
        if _PASSED_OVER.fullmatch(entry.name):
            return False
        if entry.path in self.others:
            self.meets_another |= not os.path.exists(entry.path + SEPARATOR + b"catalogue.duckdb")
            return False
        if not entry.is_symlink():
            return True
        target = as_prefix(os.path.realpath(entry.path))
        covered = target.startswith(tuple(map(as_prefix, (self.root, *self.others))))
        leads_up = as_prefix(os.path.realpath(os.path.dirname(entry.path))).startswith(target)
        return not covered and not leads_up


def images_in(folder: Path) -> list[Path]:
    """The image files that an ingest of `folder` would find, sorted."""
    walk = Walk(os.fsencode(folder))
    found = sorted(path for path, _, _ in walk.files())
    if walk.root in walk.unseen:
        raise NearpixError(f"cannot read the folder {folder}: {walk.unseen[walk.root]}")
    if not found:
        raise NearpixError(f"there are no images in {folder}")
    return [Path(os.fsdecode(path)) for path in found]


def _matcher(patterns: Sequence[str], root: bytes) -> Callable[[bytes], object] | None:
    """Shell patterns. A relative one may match from any folder at or below the root."""
    if not patterns:
        return None
    below = (
        re.escape(os.path.normcase(os.fsdecode(as_prefix(root)))) + f"(?s:.*{re.escape(os.sep)})?"
    )
    choices = []
    for pattern in (os.path.normcase(os.path.normpath(os.path.expanduser(p))) for p in patterns):
        # A name such as "[raw]" is also taken as it stands.
        for form in (pattern, pattern.replace("[", "[[]")):
            choices.append(below * (not os.path.isabs(form)) + fnmatch.translate(form))
    either = re.compile("|".join(choices))
    return lambda path: either.match(os.path.normcase(os.fsdecode(path)))
