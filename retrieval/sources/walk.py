"""Finding the image files below a folder, and knowing which parts could not be seen."""

import fnmatch
import os
import re
import stat
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from nearpix.index.catalogue import Catalogue
from nearpix.index.errors import NearpixError
from nearpix.index.paths import SEPARATOR, as_prefix, lies_in
from nearpix.index.records import Scope, folder_mark
from nearpix.retrieval.sources.formats import SUFFIXES

_IMAGE_ENDINGS = frozenset(os.fsencode(suffix[1:]) for suffix in SUFFIXES)
# Recycle bins, and the folders where a NAS or a photo program keeps its previews.
_PASSED_OVER = re.compile(
    rb"\..*|@eadir|@recycle|@recently-snapshot|#recycle|#snapshot|\$recycle\.bin|recycler|__macosx"
    rb"|system volume information|network trash folder|lost\+found"
    rb"|.*\.(lrdata|photoslibrary|photolibrary|aplibrary)",
    re.IGNORECASE | re.DOTALL,
)

MOVED_RECORD = "nearpix-moved.jsonl"
"""It marks a folder of duplicates that were moved away. They must never come to be keepers."""

Found = tuple[bytes, int, int]
"""A path, its size, and the time of its last change in nanoseconds."""


def _has_image_suffix(entry: os.DirEntry[bytes]) -> bool:
    return b"." in entry.name and entry.name.rpartition(b".")[2].lower() in _IMAGE_ENDINGS


@dataclass
class Walk:
    """One root's walk. `others` are folders that it leaves alone: other roots, and the index."""

    root: bytes
    others: Sequence[bytes] = ()
    scope: Scope = field(default_factory=Scope)
    reads: Callable[[os.DirEntry[bytes]], bool] = _has_image_suffix
    """Which files it gives."""
    unseen: dict[bytes, str] = field(default_factory=dict)
    """Files and folders that may be there but could not be looked at, with the reason."""
    forgotten: list[bytes] = field(default_factory=list)
    """The folders that it passed over because `forget` erased them."""
    leaves_some_out: bool = False
    """Whether it met another root, or something excluded or forgotten."""
    links: list[bytes] = field(default_factory=list)
    """The linked folders that it followed."""

    def __post_init__(self) -> None:
        self._excluded = _matcher(self.scope.excludes, self.root)

    def files(self) -> Iterator[Found]:
        """Every file that it `reads`, once. A linked folder is followed unless a root covers it."""
        visited: set[tuple[int, int]] = set()
        pending, excluded = [self.root], self._excluded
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
                    self.leaves_some_out = True
                    continue
                try:
                    if entry.is_dir():
                        if self._enters(entry):
                            folders.append(entry.path)
                    elif entry.name[:2] != b"._" and self.reads(entry):
                        status = entry.stat()
                        if stat.S_ISREG(status.st_mode):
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
        return any(place in self.unseen for place in self._up_to_root(path))

    def excludes(self, path: bytes) -> bool:
        """Whether a pattern matches `path`, or a folder on the way to it."""
        return self._excluded is not None and any(map(self._excluded, self._up_to_root(path)))

    def mount_points(self) -> set[bytes]:
        """Where a file system is mounted now, at or below the root, as the walk's paths."""
        import psutil

        # An automounter's entry is there whether or not its share is.
        mounted = [p.mountpoint for p in psutil.disk_partitions(all=True) if p.fstype != "autofs"]
        targets = {start: os.path.realpath(start) for start in (self.root, *self.links)}
        return {
            os.path.normpath(as_prefix(start) + point[len(as_prefix(target)) :])
            for start, target in targets.items()
            for point in map(os.fsencode, mounted)
            if lies_in(point, target)
        }

    def _up_to_root(self, path: bytes) -> Iterator[bytes]:
        while len(path) >= len(self.root):
            yield path
            path = path.rpartition(SEPARATOR)[0]

    def _enters(self, entry: os.DirEntry[bytes]) -> bool:
        if _PASSED_OVER.fullmatch(entry.name):
            return False
        if os.path.exists(os.path.join(entry.path, MOVED_RECORD.encode())):
            self.leaves_some_out = True
            return False
        if entry.path in self.others:
            self.leaves_some_out |= not Catalogue(Path(os.fsdecode(entry.path))).exists()
            return False
        if self.scope.forgotten and folder_mark(entry.path) in self.scope.forgotten:
            self.forgotten.append(entry.path)
            self.leaves_some_out = True
            return False
        if not entry.is_symlink():
            return True
        target = os.path.realpath(entry.path)
        covered = any(lies_in(target, other) for other in (self.root, *self.others))
        if covered or lies_in(os.path.realpath(os.path.dirname(entry.path)), target):
            return False
        self.links.append(entry.path)
        return True


def images_in(folder: Path) -> list[Path]:
    """The files below `folder` that have the suffix of a still image, sorted."""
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
