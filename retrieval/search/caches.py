"""Choosing the snapshot to search: the published one while it is current, or else a new one."""

import shutil
import tempfile
import weakref
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

import numpy as np

from nearpix.index import locks
from nearpix.index.catalogue import Catalogue, Listing
from nearpix.index.errors import NearpixError
from nearpix.index.snapshot import MANIFEST, Draft, Snapshot, sweep
from nearpix.retrieval.search import fitting

KINDS = ("learned", "classic")
SNAPSHOTS = (*KINDS, "keypoints")


class Caches:
    """An index has a snapshot for its own kind of probes, and others once they are needed."""

    def __init__(self, catalogue: Catalogue) -> None:
        self.catalogue = catalogue
        self.folder = catalogue.folder / "search-cache"

    def published(self, kind: str) -> Snapshot | None:
        snapshot = Snapshot.open(self.folder / kind)
        return snapshot if snapshot and snapshot.notes.get("recipe") == fitting.RECIPE else None

    def stamp(self, kind: str) -> int | None:
        """Changes whenever a snapshot is published."""
        try:
            return (self.folder / kind / MANIFEST).stat().st_mtime_ns
        except OSError:
            return None

    def current(self, kind: str) -> Snapshot:
        """Works without writing, and does not wait for an ingest to end."""
        stamp, snapshot = self.catalogue.stamp(), self.published(kind)
        if snapshot is not None:
            # A large one is left to a running ingest, which publishes as it goes.
            large = len(snapshot["ids"]) > fitting.ALWAYS_REFIT_ROWS
            if snapshot.notes["stamp"] == stamp or (
                large and locks.is_being_written(self.catalogue.folder)
            ):
                return snapshot
        try:
            return self.publish(kind)
        except OSError:  # The index is read-only, or its disk is full.
            header = self.catalogue.header()
            if snapshot and snapshot.notes["generation"] == header.generation:
                snapshot.notes["stamp"] = header.stamp
                return snapshot
            return self.temporary(kind)

    def publish(self, kind: str, *, repair: bool = False, afresh: bool = False) -> Snapshot:
        """Bring a snapshot up to date. `repair` checks its graph; `afresh` keeps none of it."""
        folder = self.folder / kind
        self._check(kind, self.catalogue.header().settings["probes"])
        folder.mkdir(parents=True, exist_ok=True)
        with locks.holding(folder / "publish.lock"):
            base, header = self.published(kind), self.catalogue.header()
            try:
                sound = base and not afresh and (not repair or base.is_intact("graph"))
                if base and sound and base.notes["generation"] == header.generation:
                    if base.notes["stamp"] == header.stamp:
                        return base
                    return Draft(folder, base).publish(base.notes | fitting.notes_for(header))
                listing = self.catalogue.listing()
                return fitting.update(
                    self.catalogue, listing, kind, folder, None if afresh else base
                )
            except OSError:
                # Give back the space, so that a full disk is no fuller than before.
                sweep(folder, {entry.file for entry in base.entries.values()} if base else set())
                raise

    def temporary(self, kind: str, paths: Collection[bytes] | None = None) -> Snapshot:
        """A snapshot that lasts as long as its object, fitted to all the files or only `paths`."""
        listing = self.catalogue.listing()
        self._check(kind, listing.header.settings["probes"])
        folder = Path(tempfile.mkdtemp(prefix="nearpix-"))
        try:
            chosen = listing if paths is None else restricted(listing, set(paths))
            snapshot = fitting.update(self.catalogue, chosen, kind, folder, None)
        except BaseException:
            shutil.rmtree(folder, ignore_errors=True)
            raise
        weakref.finalize(snapshot, shutil.rmtree, folder, ignore_errors=True)
        return snapshot

    def discard(self, keep: str) -> None:
        for kind in set(SNAPSHOTS) - {keep}:
            shutil.rmtree(self.folder / kind, ignore_errors=True)

    def _check(self, kind: str, stored: str) -> None:
        if kind == "learned" and stored != "learned":
            raise NearpixError(
                "this index was made with --probes classic and has no learned probes; "
                "search it with classic ones, or ingest into a new index"
            )


def restricted(listing: Listing, paths: set[bytes]) -> Listing:
    owners = listing.owners[[path in paths for path in listing.paths]]
    used = np.isin(listing.ids, owners)
    kept = [path for path in listing.paths if path in paths]
    return replace(
        listing, ids=listing.ids[used], keys=listing.keys[used], paths=kept, owners=owners
    )
