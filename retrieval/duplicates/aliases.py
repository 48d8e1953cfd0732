"""Telling a true copy from an alias: another path to the very same file.

Links and bind mounts show the file's own device and inode. An overlay, a union pool or a share
that is mounted twice shows other ones, but the file's own change time, which a copy does not
inherit. Where the evidence allows both, two paths count as aliases.
"""

import os
import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import psutil

# One file's times can differ by this much between two mounts: FAT and some shares round to it.
CLOCK_STEP_NS = 2_000_000_000
# File systems that may make up inode numbers, and give the modification time as the change time.
_INVENTIVE = re.compile(r"fuse(?!blk)|cifs|smb|afp|dav|vboxsf|prl_fs")


@dataclass(frozen=True)
class Identity:
    """What the system says of a file. It is `trusted` unless its file system may make it up."""

    device: int
    inode: int
    size: int
    modified_ns: int
    changed_ns: int
    trusted: bool


def may_be_aliases(a: Identity, b: Identity) -> bool:
    """Whether `a` and `b`, which are of one size, could be a single file."""
    if a.device == b.device and (a.inode == b.inode or a.trusted):
        return a.inode == b.inode
    return (
        _close(a.changed_ns, b.changed_ns)
        or (not a.trusted and _close(a.changed_ns, b.modified_ns))
        or (not b.trusted and _close(b.changed_ns, a.modified_ns))
        # After a chmod, an overlay can have a change time of its own and still no data of its own.
        or (a.inode == b.inode and _close(a.modified_ns, b.modified_ns))
    )


def _close(a_ns: int, b_ns: int) -> bool:
    return abs(a_ns - b_ns) <= CLOCK_STEP_NS


class Mounts:
    """The file systems that are mounted now."""

    def __init__(self) -> None:
        self._kinds = {Path(m.mountpoint): m.fstype for m in psutil.disk_partitions(all=True)}
        self._trusted: dict[int, bool] = {}

    def identify(self, path: Path) -> Identity:
        """The file that `path` leads to, through any links. Raises OSError if there is none."""
        status = path.stat()
        if status.st_dev not in self._trusted:
            real = Path(os.path.realpath(path))
            kind = next((self._kinds[p] for p in (real, *real.parents) if p in self._kinds), "")
            self._trusted[status.st_dev] = not _INVENTIVE.search(kind)
        return Identity(
            status.st_dev,
            status.st_ino,
            status.st_size,
            status.st_mtime_ns,
            status.st_ctime_ns,
            self._trusted[status.st_dev],
        )


class FileSet:
    """Files, grouped by size, time and device so that few need comparing to find an alias."""

    def __init__(self) -> None:
        self._inodes: set[tuple[int, int]] = set()
        self._groups: dict[tuple[int, int], dict[int, set[Identity]]] = defaultdict(dict)

    def add(self, file: Identity) -> None:
        """Make `file` a member."""
        self._inodes.add((file.device, file.inode))
        for tick in _ticks(file):
            self._groups[file.size, tick].setdefault(file.device, set()).add(file)

    def may_hold(self, file: Identity) -> bool:
        """Whether `file` could be an alias of a member."""
        return (file.device, file.inode) in self._inodes or any(
            may_be_aliases(file, member)
            for tick in {tick + step for tick in _ticks(file) for step in (-1, 0, 1)}
            for device, members in self._groups.get((file.size, tick), {}).items()
            if device != file.device or not file.trusted
            for member in members
        )


def _ticks(file: Identity) -> set[int]:
    return {file.modified_ns // CLOCK_STEP_NS, file.changed_ns // CLOCK_STEP_NS}
