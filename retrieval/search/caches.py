"""Choosing the snapshot to search: the published one while it is current, or else a new one."""

import logging
import os
import shutil
import tempfile
import weakref
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from nearpix.index import locks
from nearpix.index.catalogue import CACHE_FOLDER, Catalogue
from nearpix.index.errors import IndexChangedError, NearpixError
from nearpix.index.facts import FactTable
from nearpix.index.paths import PathTable
from nearpix.index.records import Header
from nearpix.index.snapshot import MANIFEST, DamagedSnapshotError, Draft, Snapshot, sweep
from nearpix.retrieval.description import DERIVED, settings_of
from nearpix.retrieval.encoders.own import PREFIX
from nearpix.retrieval.measures import spaces
from nearpix.retrieval.measures.spaces import SPACES
from nearpix.retrieval.search import fitting
from nearpix.retrieval.search.originals import Deriving
from nearpix.retrieval.search.snapshots import LAYOUT_VERSION, Origin

KEYPOINTS = "keypoints"
SNAPSHOTS = (*SPACES, KEYPOINTS)
DUPLICATES = "duplicates"  # What that command remembers. It alone can make it.

Verify = Callable[[Snapshot], bool]


class Caches:
    """An index has the snapshots that a default search reads, and others once they are needed.

    Each is named by its `Space`, or is `KEYPOINTS`, the inverted file.
    """

    def __init__(self, catalogue: Catalogue) -> None:
        self.catalogue = catalogue
        self.folder = catalogue.folder / CACHE_FOLDER
        self.damaged: set[str] = set()
        """The names of files that failed their checksums. A snapshot with one is not used."""

    def published(self, name: str) -> Snapshot | None:
        snapshot = Snapshot.open(self.folder / name)
        if snapshot is None or snapshot.notes["layout"] != LAYOUT_VERSION:
            return None
        if any(map(os.path.exists, Origin.read(snapshot).awaited)):
            return None
        damaged = any(entry.file in self.damaged for entry in snapshot.entries.values())
        return None if damaged else snapshot

    def stamp(self, name: str) -> int | None:
        """Changes whenever a snapshot is published."""
        try:
            return (self.folder / name / MANIFEST).stat().st_mtime_ns
        except OSError:
            return None

    def current(self, name: str) -> Snapshot:
        """The snapshot to search. This works without writing, and waits for no ingest."""
        stamp, snapshot = self.catalogue.stamp(), self.published(name)
        if snapshot is not None and (
            Origin.read(snapshot).stamp == stamp
            or (
                is_left_to_ingest(snapshot.entries["ids"].shape[0])
                and locks.is_being_written(self.catalogue.folder)
            )
        ):
            return snapshot
        self.migrate()
        try:
            return self.publish(name)
        except OSError:  # The index is read-only, or its disk is full.
            header = self.catalogue.header()
            if snapshot and Origin.read(snapshot).generation == header.generation:
                snapshot.notes["stamp"] = header.stamp
                return snapshot
            return self.temporary(name)

    def migrate(self) -> None:
        """Migrate an old catalogue if that can be done now. It can be read either way."""
        if self.catalogue.is_outdated():
            with suppress(NearpixError, OSError), locks.writing(self.catalogue.folder, 0):
                self.catalogue.migrate()

    def publish(self, name: str, *, verify: Verify | None = None) -> Snapshot:
        """Bring a snapshot up to date. Nothing is kept of a last one that fails `verify`."""
        folder = self.folder / name
        self.folder.mkdir(mode=0o700, exist_ok=True)
        folder.mkdir(exist_ok=True)
        with locks.holding(folder / "publish.lock"):
            base = self.published(name)
            try:
                if base and (verify is None or verify(base)):
                    with suppress(DamagedSnapshotError):
                        return self._renew(name, base)
                return self._build(name, folder)
            except OSError:
                sweep(folder, base)  # So that a full disk is no fuller than before.
                raise

    def publish_defaults(self, *, verify: Verify | None = None) -> None:
        """Bring up to date all that a default search reads, and drop what that has replaced.

        Once it is replaced, only a search by a vector makes the learned snapshot again. That one
        is kept, so that the next such search has just the changes to take in.
        """
        before = self.published(spaces.JOINED.name)
        for space in spaces.defaults(settings_of(self.catalogue.header())):
            if not Origin.read(self.publish(space.name, verify=verify)).lacking:
                break
        if space is spaces.JOINED and (before is None or Origin.read(before).lacking):
            self.discard([spaces.LEARNED.name])
        self.publish(KEYPOINTS, verify=verify)

    def follow_move(self, before: Header, old: bytes, new: bytes) -> None:
        """After a commit that only renamed a folder, spare the default snapshots a new listing.

        One that was not current `before` it, or that cannot be mended, is left to `publish`.
        """
        header = self.catalogue.header()
        for name in (*(space.name for space in spaces.defaults(settings_of(header))), KEYPOINTS):
            if not (folder := self.folder / name).is_dir():
                continue
            with suppress(OSError, DamagedSnapshotError), locks.holding(folder / "publish.lock"):
                base = self.published(name)
                if base is None or (origin := Origin.read(base)).generation != before.generation:
                    continue
                draft = Draft(folder, base)
                if name != KEYPOINTS:
                    FactTable.reorder(draft, PathTable(base).write_moved(draft, old, new))
                replace(origin, generation=header.generation, stamp=header.stamp).publish(draft)

    def temporary(self, name: str, paths: Collection[bytes] | None = None) -> Snapshot:
        """A snapshot that lasts as long as its object, fitted to all the files or only `paths`."""
        folder = Path(tempfile.mkdtemp(prefix="nearpix-"))
        try:
            snapshot = self._build(name, folder, paths=paths)
        except BaseException:
            shutil.rmtree(folder, ignore_errors=True)
            raise
        weakref.finalize(snapshot, shutil.rmtree, folder, ignore_errors=True)
        return snapshot

    def own(self) -> list[str]:
        """The names of the snapshots that users' models have, or once had."""
        return [folder.name for folder in self.folder.glob(f"{PREFIX}*")]

    def discard(self, names: Collection[str] | None = None) -> None:
        """Remove these snapshots, or all."""
        for name in (*SNAPSHOTS, *self.own(), DUPLICATES) if names is None else names:
            (self.folder / name / MANIFEST).unlink(missing_ok=True)
            sweep(self.folder / name, None)

    def _renew(self, name: str, base: Snapshot) -> Snapshot:
        header, origin = self.catalogue.header(), Origin.read(base)
        if origin.generation != header.generation:
            return self._build(name, base.folder, base)
        if origin.stamp != header.stamp:  # The index was copied, or its file was touched.
            return replace(origin, stamp=header.stamp).publish(Draft(base.folder, base))
        return base

    def _build(
        self,
        name: str,
        folder: Path,
        base: Snapshot | None = None,
        paths: Collection[bytes] | None = None,
    ) -> Snapshot:
        descriptors = SPACES[name].descriptors if name in SPACES else (name,)
        # What is derived from the pixels changes whenever the thumbnail does.
        descriptors = tuple("thumbnail" if one in DERIVED else one for one in descriptors)
        with_files = name != KEYPOINTS or paths is not None
        header, listing, lacking = self.catalogue.listing(descriptors, with_files=with_files)
        space = spaces.by_name(settings := settings_of(header)).get(name)
        if space is None and name != KEYPOINTS:
            raise IndexChangedError
        listing = listing if paths is None else listing.of_files(set(paths))
        origin = Origin.of(header, descriptors, lacking)
        if base and not (
            Origin.read(base).revisions == origin.revisions
            and listing.agrees_with(base["ids"], base["keys"])
        ):
            base = None
        if space is not None:
            origin = replace(origin, awaited=Origin.read(base).awaited if base else [])
            source = Deriving(self.catalogue, listing, settings)
            snapshot = fitting.update(folder, base, listing, origin, space, source.read)
            if not source.offline:
                return snapshot
            logging.getLogger("nearpix").warning(
                "The files of %s images are gone or changed, so thumbnails gave their %s.",
                f"{len(source.offline):,}",
                name,
            )
            origin = replace(Origin.read(snapshot), awaited=origin.awaited + source.awaited())
            return origin.publish(Draft(folder, snapshot))
        draft = Draft(folder, base)
        if base and np.array_equal(base["ids"], listing.ids):  # Only files have changed.
            return origin.publish(draft)
        from nearpix.retrieval.matching import inverted_file

        inverted_file.update(draft, listing.ids, lambda ids: self.catalogue.read(KEYPOINTS, ids))
        draft.put("ids", listing.ids)
        draft.put("keys", listing.keys)
        return origin.publish(draft)


def is_left_to_ingest(rows: int) -> bool:
    """Whether a running ingest publishes a snapshot this large. Searches renew a smaller one."""
    return rows > fitting.ALWAYS_REFIT_ROWS
