"""The images of an index: their stored descriptions, their files and their pixels."""

from functools import partial
from pathlib import Path

import numpy as np

from nearpix.index.arrays import Array
from nearpix.index.catalogue import Catalogue
from nearpix.index.errors import NearpixError
from nearpix.index.records import Item
from nearpix.retrieval.description import Description, find
from nearpix.retrieval.descriptors.records import Batch
from nearpix.retrieval.measures.probe_sets import Probes
from nearpix.retrieval.measures.sets import Sets
from nearpix.retrieval.search import originals, probe_cache
from nearpix.retrieval.search.gallery import Gallery, RowSource
from nearpix.retrieval.search.snapshots import VectorSnapshot
from nearpix.retrieval.settings import Settings
from nearpix.retrieval.sources import decoding, hashing, items, samples
from nearpix.retrieval.sources.decoding import Picture


class StoredImages(RowSource):
    """A snapshot's rows, with the catalogue and the files behind them."""

    def __init__(self, catalogue: Catalogue, snapshot: VectorSnapshot) -> None:
        super().__init__(snapshot)
        self.catalogue, self.paths = catalogue, snapshot.paths
        self.settings = Settings.stored(snapshot.origin.settings).kept_in(catalogue.folder)

    def row_of(self, image: int) -> int:
        """The row of the item with this id."""
        (row,) = self.snapshot.rows_of(np.array([min(max(image, 0), 2**62)]))
        if row < 0:
            raise NearpixError(f"the index has no image {image}")
        return int(row)

    def path(self, row: int) -> Path:
        """The first of the files that hold a row."""
        return self.paths.path(self.paths.first_file(row))

    def item(self, row: int) -> Item:
        item: Item = self.catalogue.read_items(self.snapshot.ids[[row]])[0][0]
        return item

    def read(self, rows: Array, descriptor: str) -> Batch:
        if self.snapshot.has_copy(descriptor):
            return super().read(rows, descriptor)
        return find(descriptor, self.settings).read(
            self.catalogue.read(descriptor, self.snapshot.ids[rows])
        )

    def sets(self, rows: Array, probes: Probes) -> Sets:
        """Probes that are not stored are worked out from the files, and cached."""
        if (compute := probes.compute) is None:
            return super().sets(rows, probes)
        identity: object = probes.names, self.settings.patch
        if probes.fingerprint:
            # What it makes of a known photo shows a change to the modules or weights that it uses.
            sample = Description(items.load(samples.folder() / "chelsea.jpg"), self.settings)
            identity = probes.fingerprint, hashing.sha256(compute(sample).tobytes())
        folder = probe_cache.folder(identity)

        def values(row: int) -> Array:
            key = int(self.snapshot.keys[row])
            return probe_cache.values(
                folder, key, lambda: compute(self.described(row, self.settings))
            )

        return probes.sets_from([values(row) for row in rows.tolist()])

    def described(self, row: int, settings: Settings) -> Description:
        """Afresh from its file, for what the index does not store."""
        if (picture := self._original(row, decoding.WORKING_PIXELS)) is None:
            raise NearpixError(
                f"this needs the file {self.path(row)}, which is gone or changed; run ingest"
            )
        return Description(picture, settings)

    def picture(self, row: int, pixels: int) -> Picture:
        """The original, reduced to no fewer than `pixels`, or else the thumbnail."""
        if (picture := self._original(row, pixels)) is not None:
            return picture
        item, jpeg = self.item(row), self.read(np.array([row]), "thumbnail").records.tobytes()
        return originals.from_thumbnail(item, jpeg)

    def key_of(self, data: items.Data) -> np.uint64 | None:
        """The key of a file's first item, or None if the index cannot hold its content."""
        return originals.key_of(self.catalogue, data)

    def _original(self, row: int, pixels: int) -> Picture | None:
        """From one of its files, if one still holds the bytes that were indexed."""
        files = self.paths.files_of(np.array([row]))[0]
        paths, first = (self.paths[file] for file in files), self.paths.rows[files[0]]
        key, item = self.snapshot.keys[first], partial(self.item, row)
        return originals.picture(self.catalogue, paths, key, item, row == first, pixels)


IndexGallery = Gallery[StoredImages]
