"""The JSON API. It names images only by id, and serves only pictures that it has drawn again."""

import io
from collections.abc import Callable, Sequence
from importlib import metadata, resources
from pathlib import Path
from typing import Annotated, Any

from fastapi import FastAPI, HTTPException, Query, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse, Response
from PIL import Image

from nearpix.cli import options
from nearpix.cli.web.guard import Guard
from nearpix.cli.web.state import PREVIEW_PIXELS, Duplicates, Examples
from nearpix.retrieval import Archive, NearpixError, Result, UsageError, pairs
from nearpix.retrieval.drawing import overlays
from nearpix.retrieval.measures import MEASURES
from nearpix.retrieval.measures.plugins import is_plugin
from nearpix.retrieval.sources.formats import ImageError
from nearpix.retrieval.text import printable

MOST_UPLOAD_BYTES = 100 << 20
_PAGE = {"/": "index.html", "/page.js": "page.js", "/page.css": "page.css"}
_TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css"}

Json = dict[str, Any]
Count = Annotated[int, Query(ge=1, le=500)]
Offset = Annotated[int, Query(ge=0)]
Keys = Annotated[list[str], Query(default_factory=list, max_length=50)]


def application(archive: Archive) -> FastAPI:
    # FastAPI's own documentation pages would load scripts from elsewhere.
    app = FastAPI(
        title="nearpix",
        version=metadata.version("nearpix"),
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
        docs_url=None,
        redoc_url=None,
    )
    app.add_middleware(Guard)
    app.add_exception_handler(NearpixError, _refusal)
    examples, copies = Examples(archive), Duplicates(archive)
    for route, name in _PAGE.items():
        app.get(route, include_in_schema=False)(_static(name))

    @app.get("/api/info")
    def info() -> Json:
        """How many images there are, and the measures and probes to choose from."""
        stored = archive.images()
        probes = list(
            dict.fromkeys([stored.settings.probes, "classic", "colour", "edge", "texture"])
        )
        return {"images": len(stored.paths), "measures": list(MEASURES), "probes": probes}

    @app.get("/api/images")
    def images(offset: Offset = 0, limit: Count = 100) -> Json:
        """A stretch of the archive, in the order of its paths."""
        stored = archive.images()
        files = range(len(stored.paths))[offset : offset + limit]
        ids = stored.snapshot.ids[stored.paths.rows[files.start : files.stop]].tolist()
        paths = map(stored.paths.path, files)
        return {"total": len(stored.paths), "images": list(map(_entry, ids, paths))}

    @app.get("/api/images/{key}")
    def image(key: str) -> Json:
        """An image's upright size, and its path if it is indexed."""
        width, height, path = archive.facts(examples[key])
        return {"id": key, "width": width, "height": height, "path": path and printable(path)}

    @app.get("/api/images/{key}/thumbnail", response_class=Response)
    def thumbnail(key: str) -> Response:
        """A small JPEG."""
        return Response(archive.thumbnail(examples[key]), media_type="image/jpeg")

    @app.get("/api/images/{key}/preview", response_class=Response)
    def preview(key: str, side: Annotated[int, Query(ge=16, le=1600)] = 800) -> Response:
        """A JPEG with no metadata, from the file, or from the thumbnail while that is offline."""
        picture = archive.picture(examples[key], pixels=min(side * side // 2, PREVIEW_PIXELS))
        return _jpeg(Image.fromarray(overlays.shown(picture, min(side, max(picture.image.size)))))

    @app.post("/api/uploads")
    async def upload(request: Request, name: str = "") -> Json:
        """The body is an image file. The id that comes back serves as an indexed image's does."""
        data, limit = bytearray(), f"the file is over the limit of {MOST_UPLOAD_BYTES >> 20} MiB"
        if int(request.headers.get("content-length", 0)) > MOST_UPLOAD_BYTES:
            raise HTTPException(413, limit)
        async for chunk in request.stream():
            data += chunk
            if len(data) > MOST_UPLOAD_BYTES:
                raise HTTPException(413, limit)
        return {"id": await run_in_threadpool(examples.add, bytes(data), name)}

    @app.get("/api/search")
    def search(
        image: str,
        also: Keys,
        unlike: Keys,
        top: Count = 50,
        measure: str | None = None,
        probes: str | None = None,
        box: str | None = None,
        fold: bool = False,
    ) -> Json:
        """As `nearpix query`. A box is X,Y,W,H."""
        _refuse_code(measure, probes)
        found = archive.query(
            examples[image],
            box=options.box(box),
            also=[examples[key] for key in also],
            unlike=[examples[key] for key in unlike],
            top=top,
            measure=measure,
            probes=probes,
            fold=fold,
        )
        return _results(found)

    @app.get("/api/locate")
    def locate(image: str, top: Count = 50, box: str | None = None) -> Json:
        """As `nearpix locate`."""
        return _results(
            archive.locate(examples[image], box=options.box(box), top=top, include_self=False)
        )

    def pair(a: str, b: str, probes: str | None) -> tuple[Any, Any, Json]:
        _refuse_code(probes)
        settings = archive.settings
        chosen = {"probes": probes or (None if settings.encoders else "classic")}
        first, second = (archive.picture(examples[key]) for key in (a, b))
        return first, second, {**chosen, "patch": settings.patch, "detail": settings.detail}

    @app.get("/api/compare")
    def compare(a: str, b: str, probes: str | None = None) -> Json:
        """As `nearpix compare`."""
        first, second, chosen = pair(a, b, probes)
        return {"nearness": pairs.compare(first, second, **chosen)}

    @app.get("/api/compare/picture", response_class=Response)
    def matched(a: str, b: str, probes: str | None = None) -> Response:
        """A JPEG of both images, with the classes that they share in colour."""
        first, second, chosen = pair(a, b, probes)
        return _jpeg(pairs.draw_shared(first, second, **chosen))

    @app.post("/api/duplicates")
    def start_duplicates() -> Json:
        """Start looking for copies, unless the index is as it was at the last look."""
        copies.refresh()
        return duplicates()

    @app.get("/api/duplicates")
    def duplicates(offset: Offset = 0, limit: Count = 50) -> Json:
        """Groups of copies, each with its keeper first. `groups` is null until they are found."""
        if copies.error:
            raise NearpixError(copies.error)
        if (groups := copies.groups()) is None:
            return {"groups": None, "progress": copies.progress}
        shown = [
            [
                _entry(group.images[i], path) | {"role": group.role(i)}
                for i, path in enumerate(group.paths)
            ]
            for group in groups[offset : offset + limit]
        ]
        return {"groups": shown, "total": len(groups)}

    return app


def _static(name: str) -> Callable[[], Response]:
    content = resources.files("nearpix.cli.web").joinpath(name).read_bytes()
    return lambda: Response(content, media_type=_TYPES[Path(name).suffix])


def _refuse_code(*names: str | None) -> None:
    if any(map(is_plugin, names)):
        raise UsageError("the server runs no measures or probes from files; use the command line")


def _refusal(request: Request, error: Exception) -> JSONResponse:
    status = 415 if isinstance(error, ImageError) else 400 if isinstance(error, UsageError) else 409
    return JSONResponse({"detail": printable(str(error))}, status)


def _entry(image: int, path: Path) -> Json:
    return {"id": str(image), "path": printable(path), "name": printable(path.name)}


def _results(found: Sequence[Result]) -> Json:
    entries = [
        vars(r) | _entry(r.image, r.path) | {"copies": list(map(printable, r.copies))}
        for r in found
    ]
    return {"results": [{k: v for k, v in entry.items() if k != "image"} for entry in entries]}


def _jpeg(picture: Image.Image) -> Response:
    file = io.BytesIO()
    picture.save(file, "JPEG", quality=85)
    return Response(file.getvalue(), media_type="image/jpeg")
