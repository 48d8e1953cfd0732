"""One snapshot's images: their files, their stored descriptions, and their pixels."""

import hashlib
import os
import secrets
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, lru_cache, partial
from pathlib import Path

import numpy as np

from nearpix.index.arrays import Array
from nearpix.index.catalogue import Catalogue, content_key
from nearpix.index.errors import NearpixError
from nearpix.index.paths import PathTable
from nearpix.index.snapshot import Snapshot
from nearpix.retrieval import folders
from nearpix.retrieval.comparison import Probes
from nearpix.retrieval.description import Description, Source, load
from nearpix.retrieval.measures.sets import Sets
from nearpix.retrieval.search import fitting
from nearpix.retrieval.search.queries import Indexed, Query
from nearpix.retrieval.settings import Settings
from nearpix.retrieval.sources import decoding, formats
from nearpix.retrieval.sources.decoding import Box, Picture

Example = Source | Description | Indexed


class Store:
    def __init__(self, catalogue: Catalogue, snapshot: Snapshot) -> None:
        self.catalogue, self.snapshot = catalogue, snapshot
        self.settings = Settings(**snapshot.notes["settings"])
        self.paths = PathTable(snapshot)
        # A benchmark, or any batch on a small archive, asks for the same rows again and again.
        self._recent = lru_cache(maxsize=2)(
            lambda rows, probes: self.sets(np.frombuffer(rows, int), probes)
        )

    def identify(self, image: Example, box: Box | None = None) -> Query:
        """Use the stored description of content that is indexed, and of a path that is offline."""
        query = self._whole(image)
        if box is None:
            return query
        part = query.picture(decoding.BOX_PIXELS).cropped(box)
        return replace(Query.of(Description(part, self.settings)), file=query.file)

    def stored(self, row: int, file: int | None) -> Query:
        rows = np.array([row])
        return Query(
            partial(self.sets, rows),
            lambda: self.catalogue.read("thumbnail", self.snapshot["ids"][rows])[0],
            partial(self.picture, row),
            row,
            file,
        )

    def row_of(self, image: int) -> int:
        """The row of an image that some file holds."""
        ids = self.snapshot["ids"]
        row = int(np.searchsorted(ids, min(max(image, 0), 2**62)))
        if row == len(ids) or ids[row] != image or not len(self.paths.files_of(np.array([row]))[0]):
            raise NearpixError(f"the index has no image {image}")
        return row

    def sets(self, rows: Array, probes: Probes) -> Sets:
        if probes.are_stored:
            return probes.sets(partial(fitting.read_rows, self.catalogue, self.snapshot, rows))
        name = probes.plugin.fingerprint if probes.plugin else (probes.names, self.settings.patch)
        folder = folders.cached_index("probes", name)
        return probes.sets_from([self._unstored_parts(row, probes, folder) for row in rows])

    def kept_sets(self, rows: Array, probes: Probes) -> Sets:
        return self._recent(rows.astype(int).tobytes(), probes)

    def original(self, row: int, pixels: int) -> Picture | None:
        """The image from one of its files, if one still holds the bytes that were indexed."""
        for file in self.paths.files_of(np.array([row]))[0]:
            with suppress(OSError, formats.ImageError):
                data = formats.read_file(self.paths[file])
                if _key(data) == self.snapshot["keys"][row]:
                    return decoding.decode(data, os.fsdecode(self.paths[file]), pixels)
        return None

    def described(self, row: int, settings: Settings) -> Description:
        """Afresh, for what the index does not store."""
        if (picture := self.original(row, decoding.WORKING_PIXELS)) is None:
            path = self.paths.path(self.paths.first_file(row))
            raise NearpixError(f"this needs the file {path}, which is gone or changed; run ingest")
        return Description(picture, settings)

    def picture(self, row: int, pixels: int) -> Picture:
        """The original, or else the thumbnail."""
        if (picture := self.original(row, pixels)) is not None:
            return picture
        ids = self.snapshot["ids"][[row]]
        ((width, height, jpeg),) = self.catalogue.rows(("width", "height", "thumbnail"), ids)
        return Picture(decoding.decode(jpeg).image, width, height)

    def filter(self, under: str | os.PathLike[str] | None) -> tuple[range, Array | None]:
        """The files that may be shown, and a mask of their rows unless that is every row."""
        if under is None:
            return range(len(self.paths)), self._visible
        forms = (os.path.abspath(under), folders.absolute(under))
        files = max((self.paths.under(os.fsencode(form)) for form in forms), key=len)
        if not files:
            raise NearpixError(f"no indexed image lies under {os.fspath(under)}")
        return files, self._rows_of(files)

    def _whole(self, image: Example) -> Query:
        if isinstance(image, Indexed):
            row = self.row_of(image.image)
            return self.stored(row, self.paths.first_file(row))
        if isinstance(image, Description):
            same = image.settings.describe_alike(self.settings)
            return Query.of(image if same else Description(image.picture, self.settings))
        file, data = None, image if isinstance(image, bytes) else None
        if isinstance(image, str | os.PathLike):
            file = self._file_at(os.fspath(image))
            with suppress(OSError, formats.ImageError):
                data = formats.read_file(image)
        if data is None and file is not None:
            return self.stored(int(self.paths.rows[file]), file)
        rows = np.empty(0) if data is None else np.flatnonzero(self.snapshot["keys"] == _key(data))
        query = (
            self.stored(int(rows[0]), file)
            if len(rows)
            else Query.of(Description(load(image, data), self.settings))
        )
        return replace(query, picture=partial(load, image, data), file=file)

    def _unstored_parts(self, row: int, probes: Probes, folder: Path) -> Array:
        path = folder / f"{self.snapshot['keys'][row]:016x}.npy"
        with suppress(OSError, ValueError, EOFError):
            return np.asarray(np.load(path, allow_pickle=False))
        parts = probes.parts(self.described(row, self.settings))
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        draft = folder / f"{secrets.token_hex(6)}.draft.npy"
        np.save(draft, parts)
        draft.replace(path)
        return parts

    def _file_at(self, path: str) -> int | None:
        folder, name = os.path.split(path)
        forms = (os.path.abspath(path), folders.absolute(folder) / name, folders.absolute(path))
        found = (self.paths.find(os.fsencode(form)) for form in forms)
        return next((file for file in found if file is not None), None)

    @cached_property
    def _visible(self) -> Array | None:
        visible = self._rows_of(range(len(self.paths)))
        return None if visible.all() else visible

    def _rows_of(self, files: range) -> Array:
        mask = np.zeros(len(self.snapshot["ids"]), bool)
        mask[self.paths.rows[files.start : files.stop]] = True
        return mask


def _key(data: bytes) -> np.uint64:
    return np.uint64(content_key(hashlib.sha256(data).hexdigest()))
