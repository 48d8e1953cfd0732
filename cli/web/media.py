"""The routes that give pixels and files: previews, videos, and selections as paths or a ZIP."""

import io
import secrets
import zipfile
from collections import deque
from collections.abc import Iterator
from functools import lru_cache
from itertools import takewhile
from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, Body, HTTPException, Query
from fastapi.responses import FileResponse, PlainTextResponse, Response, StreamingResponse
from PIL import Image

from nearpix.cli.output import path_text
from nearpix.cli.web import replies
from nearpix.cli.web.examples import Erasures, Examples
from nearpix.cli.web.thumbnails import Thumbnails
from nearpix.retrieval import Archive
from nearpix.retrieval.drawing import overlays
from nearpix.retrieval.sources.companions import Companions
from nearpix.retrieval.text import printable

MOST_SELECTED, LONGEST_SIDE = 10_000, 4096
# Previews no larger than a tile are kept in memory, as scrolling asks for them again and again.
_TILE_SIDE, _KEPT_TILES = 800, 600
_KEPT_SELECTIONS = 4
_CHUNK_BYTES = 1 << 20


def jpeg(picture: Image.Image) -> Response:
    file = io.BytesIO()
    picture.save(file, "JPEG", quality=85)
    return Response(file.getvalue(), media_type="image/jpeg")


def routes(archive: Archive, examples: Examples, thumbnails: Thumbnails) -> APIRouter:
    router, selections = APIRouter(), deque[tuple[str, list[str]]](maxlen=_KEPT_SELECTIONS)
    erasures = Erasures(archive)

    def drawn(key: str, side: int) -> Response:
        picture = archive.picture(examples[key], pixels=side * side // 2)
        return jpeg(Image.fromarray(overlays.shown(picture, min(side, max(picture.image.size)))))

    # A tile that was drawn from its thumbnail is drawn again once its file is back.
    tiles = lru_cache(maxsize=_KEPT_TILES)(lambda key, side, is_online: drawn(key, side).body)

    def path_of(key: str) -> Path:
        return archive.images().paths.path(examples.indexed(key)[2])

    @router.get("/images/{key}/thumbnail", response_class=Response)
    def thumbnail(key: str) -> Response:
        """A small JPEG."""
        return Response(thumbnails.of(examples[key]), media_type="image/jpeg")

    @router.get("/images/{key}/preview", response_class=Response)
    def preview(key: str, side: Annotated[int, Query(ge=16, le=LONGEST_SIDE)] = 800) -> Response:
        """A JPEG with no metadata, from the file, or from the thumbnail while that is offline."""
        if side > _TILE_SIDE or key.startswith("u"):
            return drawn(key, side)
        if erasures.happened():
            tiles.cache_clear()
        return Response(tiles(key, side, path_of(key).exists()), media_type="image/jpeg")

    @router.get("/images/{key}/file", response_class=FileResponse)
    def file(key: str) -> FileResponse:
        """The file itself, whole or in ranges, as a download that a <video> can also play."""
        if not (path := path_of(key)).is_file():
            raise HTTPException(404, "that file is offline")
        name = printable(path.name)
        return FileResponse(path, media_type="application/octet-stream", filename=name)

    @router.post("/selections")
    def select(
        keys: Annotated[list[str], Body(min_length=1, max_length=MOST_SELECTED)],
    ) -> replies.Named:
        """The body is a list of IDs. The last four selections are kept."""
        for key in keys:
            path_of(key)
        selections.append((name := secrets.token_hex(8), keys))
        return replies.Named(id=name)

    def selected(name: str) -> list[Path]:
        if (keys := dict(selections).get(name)) is None:
            raise HTTPException(404, "that selection is no longer here")
        return list(dict.fromkeys(map(path_of, keys)))

    @router.get("/selections/{name}/paths", response_class=PlainTextResponse)
    def paths(name: str) -> str:
        """One a line, as `--format paths` shows them."""
        return "".join(f"{path_text(path)}\n" for path in selected(name))

    @router.get("/selections/{name}/zip", response_class=StreamingResponse)
    def as_zip(name: str) -> StreamingResponse:
        """The files and their companions. Any that cannot be read are named in missing.txt."""
        headers = {"Content-Disposition": 'attachment; filename="nearpix.zip"'}
        return StreamingResponse(_zipped(selected(name)), 200, headers, "application/zip")

    return router


class _Outlet(io.RawIOBase):
    """Collects what is written. It cannot seek, so `zipfile` writes each byte once, in order."""

    def __init__(self) -> None:
        self._held = bytearray()

    def write(self, data: bytes) -> int:  # type: ignore[override]
        self._held += data
        return len(data)

    def drain(self) -> bytes:
        held, self._held = self._held, bytearray()
        return bytes(held)


def _zipped(paths: list[Path]) -> Iterator[bytes]:
    """Each keeps its path below the folder that holds them all, so that no two names collide."""
    outlet, companions, done, missing = _Outlet(), Companions(), set[Path](), ""
    levels = zip(*(path.parent.parts for path in paths), strict=False)
    shared = len(list(takewhile(lambda names: len(set(names)) == 1, levels)))
    with zipfile.ZipFile(outlet, "w") as archive:
        for path in paths:
            try:
                for file in sorted({path, *companions.of(path)} - done):
                    done.add(file)
                    name = printable("/".join(file.parts[shared:])).replace("\\", "_")
                    info = zipfile.ZipInfo.from_file(file, name, strict_timestamps=False)
                    with open(file, "rb") as source, archive.open(info, "w") as target:
                        while chunk := source.read(_CHUNK_BYTES):
                            target.write(chunk)
                            yield outlet.drain()
            except OSError as error:
                missing += f"{path_text(path)}: {error.strerror}\n"
        if missing:
            archive.writestr("missing.txt", missing)
    yield outlet.drain()
