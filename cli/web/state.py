"""What the server remembers between requests. All of it is bounded, and none reaches the disk."""

import hashlib
import threading
from collections import OrderedDict
from typing import TYPE_CHECKING

from fastapi import HTTPException

from nearpix.retrieval import Archive, Description, NearpixError
from nearpix.retrieval.search.queries import Indexed
from nearpix.retrieval.sources.items import load

if TYPE_CHECKING:
    from nearpix.retrieval.duplicates.groups import Group

MOST_UPLOADS = 16
PREVIEW_PIXELS = 1_000_000


def _erasure_token(archive: Archive) -> object:
    """Changes when photos are erased from the index. What was kept of them must then go too."""
    return archive.images().snapshot.origin.revisions


class Examples:
    """An example is named by an indexed image's id, or by the name that its upload was given."""

    def __init__(self, archive: Archive) -> None:
        self._archive, self._lock = archive, threading.Lock()
        self._uploads: OrderedDict[str, Description] = OrderedDict()
        self._token = _erasure_token(archive)

    def add(self, data: bytes, name: str) -> str:
        key = "u" + hashlib.sha256(data).hexdigest()[:24]
        described = Description(
            load(name or "the image", data, PREVIEW_PIXELS), self._archive.settings
        )
        with self._lock:
            self._drop_if_erased()
            self._uploads[key] = described
            self._uploads.move_to_end(key)
            while len(self._uploads) > MOST_UPLOADS:
                self._uploads.popitem(last=False)
        return key

    def __getitem__(self, key: str) -> Description | Indexed:
        with self._lock:
            if self._uploads:
                self._drop_if_erased()
            if key in self._uploads:
                self._uploads.move_to_end(key)
                return self._uploads[key]
        if not (key.isascii() and key.isdigit() and len(key) < 19):
            raise HTTPException(404, "that image is no longer here; drop or pick it again")
        try:
            self._archive.images().row_of(int(key))
        except NearpixError as error:
            raise HTTPException(404, str(error)) from error
        return Indexed(int(key))

    def _drop_if_erased(self) -> None:
        if (token := _erasure_token(self._archive)) != self._token:
            self._uploads.clear()
            self._token = token


class Duplicates:
    """One search for copies at a time, in the background, kept until it is asked for afresh."""

    def __init__(self, archive: Archive) -> None:
        self._archive, self._lock = archive, threading.Lock()
        self._thread: threading.Thread | None = None
        self._stamp = ""
        self._found: tuple[object, list[Group]] | None = None
        self.progress, self.error = 0.0, ""

    def refresh(self) -> None:
        """Start again if the index has changed, once the last result has had its turn."""
        with self._lock:
            stamp = self._archive.catalogue.stamp()
            if stamp != self._stamp and not (self._thread and self._thread.is_alive()):
                self._stamp, self._found, self.progress, self.error = stamp, None, 0.0, ""
                self._thread = threading.Thread(target=self._run, daemon=True)
                self._thread.start()

    def groups(self) -> list["Group"] | None:
        """The last result, or None until there is one that holds no erased photo."""
        if (found := self._found) is not None and found[0] != _erasure_token(self._archive):
            self.refresh()
            return None
        return found and found[1]

    def _run(self) -> None:
        def report(done: int, total: int) -> None:
            self.progress = done / total

        try:
            self._found = _erasure_token(self._archive), self._archive.duplicates(progress=report)
        except Exception as error:  # Whatever it was, the page must not wait for ever.
            self._stamp, self.error = "", str(error) or type(error).__name__
