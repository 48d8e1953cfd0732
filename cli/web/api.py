"""The server: the page's files, and a JSON API that names images only by ID."""

import mimetypes
import threading
from contextlib import suppress
from importlib import metadata
from pathlib import Path

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.staticfiles import StaticFiles

from nearpix.cli.web import browsing, media, replies, review, searching
from nearpix.cli.web.examples import Examples
from nearpix.cli.web.guard import Guard
from nearpix.cli.web.thumbnails import Thumbnails
from nearpix.retrieval import Archive, NearpixError, UsageError, folders
from nearpix.retrieval.ingest import progress
from nearpix.retrieval.measures import MEASURES
from nearpix.retrieval.settings import Settings
from nearpix.retrieval.sources.formats import ImageError
from nearpix.retrieval.text import printable

mimetypes.add_type("text/javascript", ".js")  # Windows may say otherwise, and modules then fail.


def application(archive: Archive, token: str) -> FastAPI:
    """The archive need not have an index yet. Every request to the API needs `token`."""
    # FastAPI's own documentation pages would load scripts from elsewhere.
    app = FastAPI(
        title="nearpix",
        version=metadata.version("nearpix"),
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
        docs_url=None,
        redoc_url=None,
    )
    app.add_middleware(Guard, token=token)
    app.add_exception_handler(NearpixError, _refusal)
    app.add_exception_handler(RequestValidationError, _invalid)

    @app.get("/api/info")
    def info() -> replies.Info:
        """How many images there are, what a search may use, and how far a running ingest is."""
        stored = archive.images() if archive.catalogue.exists() else None
        words = bool(stored and stored.settings.words)
        return replies.Info(
            images=len(stored.paths) if stored else 0,
            measures=list(MEASURES),
            probes=_probes(stored.settings if stored else None),
            words=words,
            version=stored.snapshot.origin.generation if stored else "",
            command=printable(folders.command(archive.folder, "ingest", "FOLDER")),
            ingest=progress.current(archive.folder),
        )

    examples, thumbnails = Examples(archive), Thumbnails(archive)
    listings = browsing.Listings(archive, thumbnails)
    app.include_router(browsing.routes(archive, examples, listings), prefix="/api")
    for module in (media, searching):
        app.include_router(module.routes(archive, examples, thumbnails), prefix="/api")
    app.include_router(review.routes(archive), prefix="/api")
    app.mount("/", StaticFiles(directory=Path(__file__).with_name("page"), html=True))
    threading.Thread(target=_warm_up, args=(archive, listings), daemon=True).start()
    return app


def _probes(settings: Settings | None) -> list[str]:
    """Those that the page offers: the index's, and then those that need no model."""
    stored = []
    if settings is not None:
        stored = [settings.probes, *["words"] * settings.words, *(m.name for m in settings.own)]
    return list(dict.fromkeys([*stored, "classic", "colour", "edge", "texture", "shape"]))


def _warm_up(archive: Archive, listings: browsing.Listings) -> None:
    """Ready the first screen and the model of words now, and not while somebody waits."""
    with suppress(NearpixError, OSError):  # A request will then say what is wrong.
        listings.warm_up()
        if archive.settings.words:
            archive.query(text="a photo", top=1)


def _refusal(request: Request, error: Exception) -> JSONResponse:
    status = 415 if isinstance(error, ImageError) else 400 if isinstance(error, UsageError) else 409
    return JSONResponse({"detail": printable(str(error))}, status)


def _invalid(request: Request, error: Exception) -> JSONResponse:
    assert isinstance(error, RequestValidationError)
    first = error.errors()[0]
    return JSONResponse({"detail": printable(f"{first['loc'][-1]}: {first['msg']}")}, 422)
