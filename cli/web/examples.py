"""The IDs by which requests name images: indexed ones, and uploads, which never reach the disk."""

import hashlib
import re
import threading
from collections import OrderedDict
from contextlib import suppress
from pathlib import Path

import numpy as np
from fastapi import HTTPException

from nearpix.retrieval import Archive, NearpixError
from nearpix.retrieval.search.queries import Indexed, Upload
from nearpix.retrieval.sources.items import load

MOST_UPLOADS, MOST_KEPT_BYTES = 16, 256 << 20


def key_of(image: int, path: Path) -> str:
    """Identical files share an image's id, so a hash of the path tells them apart."""
    return f"{image}-{hashlib.sha256(bytes(path)).hexdigest()[:10]}"


def erasure_token(archive: Archive) -> object:
    """Changes when photos are erased from the index. What was kept of them must then go too."""
    return archive.images().snapshot.origin.revisions


class Erasures:
    """Watches the `erasure_token` for one keeper of photos."""

    def __init__(self, archive: Archive) -> None:
        self._archive, self._token = archive, object()

    def happened(self) -> bool:
        """Whether photos may have been erased since this was last asked."""
        before, self._token = self._token, erasure_token(self._archive)
        return before != self._token


class Examples:
    """An upload is kept as its bytes, so that it is searched for just as the same file would be."""

    def __init__(self, archive: Archive) -> None:
        self._archive, self._lock = archive, threading.Lock()
        self._uploads: OrderedDict[str, Upload] = OrderedDict()
        self._erasures = Erasures(archive)

    def add(self, data: bytes, name: str) -> str:
        """Returns its ID. Raises ImageError if it is no image."""
        load(name or "the image", data)
        key = "u" + hashlib.sha256(data).hexdigest()[:24]
        with self._lock:
            if self._erasures.happened():
                self._uploads.clear()
            self._uploads[key] = Upload(data, name or "the image")
            self._uploads.move_to_end(key)
            while (
                len(self._uploads) > MOST_UPLOADS
                or sum(len(one.data) for one in self._uploads.values()) > MOST_KEPT_BYTES
            ):
                self._uploads.popitem(last=False)
        return key

    def __getitem__(self, key: str) -> Upload | Indexed:
        with self._lock:
            if self._uploads and self._erasures.happened():
                self._uploads.clear()
            if key in self._uploads:
                self._uploads.move_to_end(key)
                return self._uploads[key]
        return self.indexed(key)[0]

    def indexed(self, key: str) -> tuple[Indexed, int, int]:
        """An indexed image, with its row and its file's number."""
        if match := re.fullmatch(r"([0-9]{1,18})(-[0-9a-f]+)?", key):
            images, image = self._archive.images(), int(match[1])
            with suppress(NearpixError):
                row = images.row_of(image)
                for file in images.paths.files_of(np.array([row]))[0].tolist():
                    if not match[2] or key_of(image, images.paths.path(file)) == key:
                        return Indexed(image, images.paths.path(file)), row, file
        raise HTTPException(404, "that image is no longer here")
