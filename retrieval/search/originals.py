"""Going back to the indexed files, for what the catalogue does not store."""

import logging
import os
from collections import defaultdict
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np

from nearpix.index.arrays import Array
from nearpix.index.catalogue import Catalogue
from nearpix.index.records import Item, Listing, content_key
from nearpix.retrieval.description import DERIVED, Description
from nearpix.retrieval.search import probe_cache
from nearpix.retrieval.settings import Settings
from nearpix.retrieval.sources import decoding, formats, hashing, items
from nearpix.retrieval.sources.decoding import Picture

# Reading fewer files than this is over before a notice could be read.
_NOTICE_IMAGES = 200
# Each thread holds a decoded file, and only the decoding runs in parallel.
_THREADS = 4


def key_of(catalogue: Catalogue, data: items.Data) -> np.uint64 | None:
    """The key of a file's first item, or None if the index cannot hold its content.

    A video or a PDF is hashed only if its size is an indexed file's, and its path or its date
    is not that file's. An ingest takes the same as proof that a file has not changed.
    """
    if isinstance(data, bytes):
        return content_key(hashing.sha256(data))
    size, mtime_ns, *_ = state = hashing.state(data)
    alike = catalogue.files_of_size(size)
    for path, indexed_ns, sha256 in alike:
        if (path, indexed_ns) == (bytes(data.absolute()), mtime_ns):
            return content_key(sha256)
    return _hashed_key(data, state) if alike else None


def picture(
    catalogue: Catalogue,
    paths: Iterable[bytes],
    key: np.uint64,
    item: Callable[[], Item],
    is_first: bool,
    pixels: int,
) -> Picture | None:
    """An item, from one of its files, if one still holds the content with this `key`."""
    for path in paths:
        with suppress(OSError, formats.ImageError):
            if key_of(catalogue, data := items.fetch(path)) == key:
                # An image's first item needs no visit to the catalogue.
                place = None if is_first and isinstance(data, bytes) else item()
                page, seconds = (place.page, place.seconds) if place else (None, None)
                return items.picture_at(data, os.fsdecode(path), page, seconds, pixels)
    return None


def from_thumbnail(item: Item, jpeg: bytes) -> Picture:
    """What stands for an item whose files are gone."""
    return Picture(decoding.decode(jpeg).image, item.width, item.height)


class Deriving:
    """Reads a listing's descriptions as the catalogue does, and works out the `DERIVED` ones."""

    def __init__(self, catalogue: Catalogue, listing: Listing, settings: Settings) -> None:
        self._catalogue, self._listing, self._settings = catalogue, listing, settings
        self._noticed = False
        self.offline: list[int] = []
        """The items that had to be described from their thumbnails."""

    def read(self, name: str, ids: Array) -> list[bytes]:
        """One descriptor's bytes for each of these items."""
        if name not in DERIVED:
            return self._catalogue.read(name, ids)
        folder = probe_cache.folder(DERIVED[name].under(self._settings))
        places = np.searchsorted(self._listing.ids, ids)
        keys = self._listing.keys[places].tolist()
        found = [probe_cache.kept(folder, key) for key in keys]
        lacking = [i for i, records in enumerate(found) if records is None]
        if len(lacking) >= _NOTICE_IMAGES and not self._noticed:
            self._noticed = True
            logging.getLogger("nearpix").info("Reading the files for their %s, just once.", name)
        stored = self._catalogue.read_items(ids[lacking], ["thumbnail"]) if lacking else []

        def derive(i: int, row: tuple[Item, bytes]) -> None:
            original = self._original(row[0])
            records = Description(original or from_thumbnail(*row), self._settings)[name]
            found[i] = records = records.view(np.uint8)
            if original is None:
                self.offline.append(row[0].id)
            else:
                with suppress(OSError):  # The snapshot keeps a copy too.
                    probe_cache.keep(folder, keys[i], records)

        with ThreadPoolExecutor(min(_THREADS, os.cpu_count() or 1)) as threads:
            list(threads.map(derive, lacking, stored))
        return [np.asarray(records).tobytes() for records in found]

    def awaited(self) -> list[str]:
        """An absent file from each folder of `offline` items. Its return says to try again."""
        contents = self._listing.contents[np.searchsorted(self._listing.ids, self.offline)]
        paths = (os.fsdecode(path) for one in contents.tolist() for path in self._paths[one])
        return list({os.path.dirname(p): p for p in paths if not os.path.exists(p)}.values())

    def _original(self, item: Item) -> Picture | None:
        key = self._listing.keys[np.searchsorted(self._listing.ids, item.content)]
        paths, is_first = self._paths[item.content], item.id == item.content
        return picture(self._catalogue, paths, key, lambda: item, is_first, decoding.WORKING_PIXELS)

    @cached_property
    def _paths(self) -> dict[int, list[bytes]]:
        paths = defaultdict(list)
        for content, path in zip(self._listing.file_contents, self._listing.paths, strict=True):
            paths[int(content)].append(path)
        return paths


@lru_cache(maxsize=256)
def _hashed_key(path: Path, state: hashing.State) -> np.uint64:
    """Remembered for as long as the file stays in this `state`."""
    return content_key(hashing.sha256(path))
