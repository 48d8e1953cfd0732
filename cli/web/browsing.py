"""The routes that list an archive, and tell of one image."""

import os
import threading
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Annotated
from urllib.parse import quote, unquote_to_bytes

import numpy as np
from fastapi import APIRouter, Depends, Query

from nearpix.cli.web import replies
from nearpix.cli.web.examples import Examples, key_of
from nearpix.cli.web.thumbnails import MOST_EXPECTED, Thumbnails
from nearpix.retrieval import Archive
from nearpix.retrieval.search.browsing import Browser, Counts, Order
from nearpix.retrieval.search.queries import Filter, Upload
from nearpix.retrieval.search.stored import StoredImages
from nearpix.retrieval.text import printable

MOST_COUNTS = 200


def _filter(
    under: Annotated[
        str | None, Query(description="A folder, with % escapes for odd bytes.")
    ] = None,
    date: str | None = None,
    camera: str | None = None,
    near: str | None = None,
    place: str | None = None,
    kind: str | None = None,
    label: str | None = None,
) -> Filter:
    """Every filter but `where`, as SQL could read any file."""
    folder = None if under is None else os.fsdecode(unquote_to_bytes(under).replace(b"\0", b""))
    return Filter(
        under=folder, date=date, camera=camera, near=near, place=place, kind=kind, label=label
    )


Wanted = Annotated[Filter, Depends(_filter)]


def entry(images: StoredImages, file: int, row: int) -> replies.Entry:
    named = replies.naming(int(images.snapshot.ids[row]), images.paths.path(file))
    return replies.Entry(**named, **images.snapshot.facts.of(file, row))


class Listings:
    """The archive's files in order. What the latest requests worked out is kept for the next."""

    def __init__(self, archive: Archive, thumbnails: Thumbnails) -> None:
        self._archive, self._thumbnails, self._lock = archive, thumbnails, threading.Lock()
        self._browser_of = lru_cache(maxsize=1)(Browser)
        self._sections = lru_cache(maxsize=2)(Browser.sections)
        self._counts = lru_cache(maxsize=2)(Browser.counts)

    def images(
        self,
        wanted: Wanted,
        order: Order = "path",
        offset: Annotated[int, Query(ge=0)] = 0,
        limit: Annotated[int, Query(ge=1, le=500)] = 100,
    ) -> replies.Images:
        """A stretch of the files that pass the filters."""
        stored, files = (now := self._browser()).images, self._sections(now, wanted, order)[0]
        some = [entry(stored, f, stored.paths.rows[f]) for f in files[offset : offset + limit]]
        self._thumbnails.expect([int(one.id) for one in some])
        return replies.Images(total=len(files), images=some)

    def layout(self, wanted: Wanted, order: Order = "path") -> replies.Layout:
        """The months or folders of that listing, and counts by year, camera, place and folder."""
        now = self._browser()
        counts = {
            name: _counted(found[:MOST_COUNTS], now if name == "under" else None)
            for name, found in self._counts(now, wanted).items()
        }
        runs = _counted(self._sections(now, wanted, order)[1], now if order == "folder" else None)
        return replies.Layout(sections=runs, counts=counts)

    def warm_up(self) -> None:
        """Ask what the page will for its first screen."""
        self.layout(Filter(), "date")
        self.images(Filter(), "date", limit=MOST_EXPECTED)

    def _browser(self) -> Browser:
        with self._lock:
            return self._browser_of(self._archive.images())


def routes(archive: Archive, examples: Examples, listings: Listings) -> APIRouter:
    router = APIRouter()
    router.get("/images")(listings.images)
    router.get("/layout")(listings.layout)

    @router.get("/images/{key}")
    def image(key: str) -> replies.Facts:
        """An image's upright size, and if it is indexed, its file and that file's other parts."""
        if isinstance(upload := examples[key], Upload):
            picture = archive.picture(upload)
            return replies.Facts(id=key, width=picture.width, height=picture.height)
        (_, row, file), stored = examples.indexed(key), archive.images()
        own, path, size = entry(stored, file, row), stored.paths.path(file), None
        with suppress(OSError):
            size = path.stat().st_size
        rows = stored.paths.items_of(file)
        parts = [
            replies.Part(
                key=key_of(int(stored.snapshot.ids[r]), path), **stored.snapshot.facts.of(file, r)
            )
            for r in rows[np.argsort(stored.snapshot.ids[rows])]
        ]
        return replies.Facts(
            id=key,
            width=own.width,
            height=own.height,
            path=own.path,
            file=own,
            bytes=size,
            parts=parts,
        )

    return router


def _counted(counts: Counts, folders_of: Browser | None) -> list[replies.Count]:
    """Folders are shown from the archive's top one down, and escaped, as names may be any bytes."""
    if folders_of is None:
        return [replies.Count(value=text, title=text, count=count) for text, count in counts]
    above = folders_of.top.parent if folders_of.top else None
    return [
        replies.Count(
            value=quote(os.fsencode(name)),
            title=printable(Path(name).relative_to(above) if above else name),
            count=count,
        )
        for name, count in counts
    ]
