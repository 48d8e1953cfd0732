"""Moving spare files into one folder, and back.

A file's line in the record reaches the disk before the file moves, and its old name goes only once
the new one is whole. So after any kill, each file is in its place, or recorded, or both.
"""

import errno
import itertools
import json
import os
import shutil
from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from nearpix.index import files, locks
from nearpix.index.errors import NearpixError
from nearpix.retrieval import folders
from nearpix.retrieval.duplicates.extras import Extra, Inspector
from nearpix.retrieval.sources import hashing
from nearpix.retrieval.sources.walk import MOVED_RECORD

_LOCK = ".nearpix.lock"


@dataclass
class Outcome:
    """Where each moved file is now. Others `stayed` by a rule, or `failed`, with reasons."""

    moved: dict[Path, Path] = field(default_factory=dict)
    stayed: dict[Path, str] = field(default_factory=dict)
    failed: dict[Path, str] = field(default_factory=dict)
    bytes: int = 0


class _Line(NamedTuple):
    """One move. `moved_to` is within the folder, and `mount` is where its drive was mounted."""

    path: str
    moved_to: str
    mount: str
    keep: str
    kind: str


def check_folder(folder: str | os.PathLike[str]) -> Path:
    """The folder as it will be used. Ingest leaves it out, so it may hold nothing else."""
    place = folders.absolute(folder)
    names = os.listdir(place) if place.exists() else []
    if MOVED_RECORD not in names and any(not name.startswith(".") for name in names):
        raise NearpixError(f"{place} holds other files; name a new or empty folder")
    return place


def move(
    extras: Collection[Extra], indexed: Iterable[Path], folder: str | os.PathLike[str]
) -> Outcome:
    """Move each file that can go, under its whole path, into `folder`. See `Inspector`."""
    place, outcome, inspector = check_folder(folder), Outcome(), Inspector(extras, indexed)
    if not extras:
        return outcome
    place.mkdir(parents=True, exist_ok=True, mode=0o700)
    with _alone_in(place):
        used = {line.moved_to for line in _lines(place)}
        for extra in extras:
            if objection := inspector.objection(extra):
                outcome.stayed[extra.path] = objection
                continue
            try:
                size, target = extra.path.stat().st_size, _recorded_target(extra, place, used)
                _transfer(extra.path, target)
                if _holds(extra.keep, extra.keep_sha256):
                    outcome.moved[extra.path], outcome.bytes = target, outcome.bytes + size
                else:
                    _transfer(target, extra.path)
                    outcome.stayed[extra.path] = "its keeper went with it, so it was put back"
            except OSError as error:
                outcome.failed[extra.path] = str(error.strerror)
    return outcome


def restore(folder: str | os.PathLike[str]) -> Outcome:
    """Put back what `move` took to `folder`. A file whose place is taken stays, with its record."""
    place, outcome, left = folders.absolute(folder), Outcome(), list[_Line]()
    if not (place / MOVED_RECORD).exists():
        raise NearpixError(f"{place} has no {MOVED_RECORD}; name the folder given to --move-to")
    with _alone_in(place):
        lines = _lines(place)
        for line in lines:
            held, path = place / line.moved_to, Path(line.path)
            try:
                if os.path.lexists(held):
                    outcome.bytes += _put_back(held, path, line.mount)
                    outcome.moved[held] = path
                elif not os.path.lexists(path):
                    outcome.stayed[held] = "it is no longer in the folder"
            except OSError as error:
                outcome.failed[held] = f"{path}: {error.strerror}"
                left.append(line)
        for inner, _, _ in os.walk(place, topdown=False):
            files.remove_drafts(Path(inner))
            with suppress(OSError):  # It is not empty.
                os.rmdir(inner)
        if not left and {MOVED_RECORD, _LOCK} >= set(os.listdir(place)):
            (place / MOVED_RECORD).unlink()
        elif left != lines:
            with files.replacing(place / MOVED_RECORD) as draft:
                draft.write_text("".join(map(_text, left)), "ascii")
    return outcome


@contextmanager
def _alone_in(place: Path) -> Iterator[None]:
    with ExitStack() as stack:
        try:
            stack.enter_context(locks.holding(place / _LOCK, locks.PATIENCE_SECONDS))
        except TimeoutError:
            raise NearpixError(f"another nearpix is moving files in {place}") from None
        yield


def _lines(place: Path) -> list[_Line]:
    """A line that a kill or a full disk cut short stands for no move, and is passed over."""
    lines, record = [], place / MOVED_RECORD
    for text in record.read_bytes().splitlines() if record.exists() else ():
        with suppress(ValueError, TypeError):
            line = _Line(**json.loads(text))
            if Path(os.path.realpath(place / line.moved_to)).is_relative_to(place):
                lines.append(line)
    return lines


def _text(line: _Line) -> str:
    return f"\n{json.dumps(line._asdict())}"  # The break comes first, to end any line cut short.


def _recorded_target(extra: Extra, place: Path, used: set[str]) -> Path:
    path = extra.path
    first = Path(path.drive.strip("\\/:"), *path.parts[1:])
    numbered = (first.with_stem(f"{first.stem}-{number}") for number in itertools.count(2))
    names = (name.as_posix() for name in itertools.chain([first], numbered))
    name = next(n for n in names if n not in used and not os.path.lexists(place / n))
    mount = next(folder for folder in path.parents if os.path.ismount(folder))
    with open(place / MOVED_RECORD, "a", encoding="ascii") as record:
        record.write(_text(_Line(str(path), name, str(mount), str(extra.keep), extra.kind)))
    files.flush(place / MOVED_RECORD)
    used.add(name)
    return place / name


def _holds(path: Path, sha256: str) -> bool:
    with suppress(OSError):
        return hashing.sha256(path) == sha256
    return False


def _put_back(held: Path, path: Path, mount: str) -> int:
    """Returns the file's size."""
    size = held.stat().st_size
    if not (os.path.ismount(mount) or path.parent.is_dir()):
        raise OSError(errno.ENODEV, f"nothing is mounted at {mount}")
    if not os.path.lexists(path):
        _transfer(held, path)
    elif os.path.realpath(path) == str(path) != str(held) and _holds(path, hashing.sha256(held)):
        held.unlink()  # A kill came between the two halves of a move.
    else:
        raise OSError(errno.EEXIST, "another file is there now")
    return size


def _transfer(source: Path, target: Path) -> None:
    """Move a file, never over another. On another device, a copy is made and checked first."""
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        _rename(source, target)
        return
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
    draft = target.with_name(f"{files.DRAFT_PREFIX}nearpix")
    try:
        draft.unlink(missing_ok=True)
        shutil.copyfile(source, draft)
        files.flush(draft)
        shutil.copystat(source, draft)
        if hashing.sha256(draft) != hashing.sha256(source):
            raise OSError(errno.EIO, "its copy came out different")
        _rename(draft, target)
    finally:
        draft.unlink(missing_ok=True)
    files.flush_folder(target.parent)
    _finish(source, target)


def _rename(source: Path, target: Path) -> None:
    """A link fails where the name is taken, while a rename would replace the file there."""
    try:
        os.link(source, target)
    except OSError as error:
        if error.errno == errno.EXDEV or os.path.lexists(target):
            raise
        os.rename(source, target)  # FAT and some shares have no links.
    else:
        _finish(source, target)


def _finish(source: Path, target: Path) -> None:
    """Drop the old name. Where that is not allowed, the move is taken back."""
    try:
        source.unlink()
    except OSError as error:
        if error.errno in (errno.EACCES, errno.EPERM, errno.EROFS):
            target.unlink()
        raise
