"""The images of an index: their stored descriptions, their files and their pixels."""

import os
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

import numpy as np

from nearpix.index.arrays import Array
from nearpix.index.catalogue import Catalogue
from nearpix.index.errors import NearpixError
from nearpix.index.records import Item, content_key
from nearpix.retrieval.description import Description, find
from nearpix.retrieval.descriptors.records import Batch
from nearpix.retrieval.measures.probe_sets import Probes
from nearpix.retrieval.measures.sets import Sets
from nearpix.retrieval.search import probe_cache
from nearpix.retrieval.search.gallery import Gallery, RowSource
from nearpix.retrieval.search.snapshots import VectorSnapshot
from nearpix.retrieval.settings import Settings
from nearpix.retrieval.sources import decoding, formats, hashing, items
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
        folder = probe_cache.folder(probes.fingerprint or (probes.names, self.settings.patch))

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
        return Picture(decoding.decode(jpeg).image, item.width, item.height)

    def key_of(self, data: items.Data) -> np.uint64 | None:
        """The key of a file's first item, or None if the index cannot hold its content.

        A video or a PDF is hashed only if its size is an indexed file's, and its path or its date
        is not that file's. An ingest takes the same as proof that a file has not changed.
        """
        if isinstance(data, bytes):
            return content_key(hashing.sha256(data))
        size, mtime_ns, *_ = state = hashing.state(data)
        alike = self.catalogue.files_of_size(size)
        for path, indexed_ns, sha256 in alike:
            if (path, indexed_ns) == (bytes(data.absolute()), mtime_ns):
                return content_key(sha256)
        return _hashed_key(data, state) if alike else None

    def _original(self, row: int, pixels: int) -> Picture | None:
        """From one of its files, if one still holds the bytes that were indexed."""
        for file in self.paths.files_of(np.array([row]))[0]:
            first, path = self.paths.rows[file], self.paths[file]
            with suppress(OSError, formats.ImageError):
                if self.key_of(data := items.fetch(path)) == self.snapshot.keys[first]:
                    # An image's first item needs no visit to the catalogue.
                    item = None if row == first and isinstance(data, bytes) else self.item(row)
                    page, seconds = (item.page, item.seconds) if item else (None, None)
                    return items.picture_at(data, os.fsdecode(path), page, seconds, pixels)
        return None


@lru_cache(maxsize=256)
def _hashed_key(path: Path, state: hashing.State) -> np.uint64:
    """Remembered for as long as the file stays in this `state`."""
    return content_key(hashing.sha256(path))


IndexGallery = Gallery[StoredImages]
