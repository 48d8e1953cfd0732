"""The thumbnails that the page is about to ask for, read from the catalogue together."""

import threading
from collections import OrderedDict

import numpy as np

from nearpix.cli.web.examples import Erasures
from nearpix.retrieval import Archive
from nearpix.retrieval.search.queries import Indexed, Upload

MOST_EXPECTED, _MOST_KEPT = 200, 2000


class Thumbnails:
    """The JPEGs of the latest listings. Threads may share it."""

    def __init__(self, archive: Archive) -> None:
        self._archive, self._lock = archive, threading.Lock()
        self._kept: OrderedDict[int, bytes] = OrderedDict()
        self._erasures = Erasures(archive)

    def expect(self, images: list[int]) -> None:
        """Read the thumbnails of a listing's first images. One visit serves for them all."""
        with self._lock:
            if self._erasures.happened():
                self._kept.clear()
            if ids := [image for image in images[:MOST_EXPECTED] if image not in self._kept]:
                jpegs = self._archive.catalogue.read("thumbnail", np.array(ids))
                self._kept.update(zip(ids, jpegs, strict=True))
            while len(self._kept) > _MOST_KEPT:
                self._kept.popitem(last=False)

    def of(self, image: Upload | Indexed) -> bytes:
        """One that was not expected is read now."""
        with self._lock:
            if self._erasures.happened():
                self._kept.clear()
            kept = self._kept.get(image.image) if isinstance(image, Indexed) else None
        return kept or self._archive.thumbnail(image)
