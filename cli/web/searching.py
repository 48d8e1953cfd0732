"""The routes that search, and that say why two images are near."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Annotated, Any

import numpy as np
from fastapi import APIRouter, Depends, HTTPException, Query, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import Response

from nearpix.cli import options
from nearpix.cli.web import media, replies
from nearpix.cli.web.browsing import Wanted
from nearpix.cli.web.examples import Examples
from nearpix.cli.web.thumbnails import Thumbnails
from nearpix.retrieval import Archive, UsageError, pairs
from nearpix.retrieval.measures import MEASURES, spaces
from nearpix.retrieval.measures.plugins import is_plugin
from nearpix.retrieval.search.examples import identify
from nearpix.retrieval.search.queries import AnyImage, Options
from nearpix.retrieval.sources.decoding import Picture

MOST_UPLOAD_BYTES, MOST_RESULTS, MOST_MARKS = 100 << 20, 2000, 50

Count = Annotated[int, Query(ge=1, le=MOST_RESULTS)]
Texts = Annotated[list[str], Query(default_factory=list)]


@dataclass(frozen=True)
class Method:
    """How a query is compared. A box is X,Y,W,H."""

    measure: str | None = None
    probes: str | None = None
    box: str | None = None

    def __post_init__(self) -> None:
        if is_plugin(self.measure) or is_plugin(self.probes):
            raise UsageError(
                "the server runs no measures or probes from files; use the command line"
            )


How = Annotated[Method, Depends()]


def routes(archive: Archive, examples: Examples, thumbnails: Thumbnails) -> APIRouter:
    router = APIRouter()

    @router.post("/uploads")
    async def upload(request: Request, name: str = "") -> replies.Named:
        """The body is an image file. The ID that comes back serves as an indexed image's does."""
        data, limit = bytearray(), f"the file is over the limit of {MOST_UPLOAD_BYTES >> 20} MiB"
        if int(request.headers.get("content-length", 0)) > MOST_UPLOAD_BYTES:
            raise HTTPException(413, limit)
        async for chunk in request.stream():
            data += chunk
            if len(data) > MOST_UPLOAD_BYTES:
                raise HTTPException(413, limit)
        return replies.Named(id=await run_in_threadpool(examples.add, bytes(data), name))

    @router.get("/search")
    def search(
        how: How,
        wanted: Wanted,
        also: Texts,
        unlike: Texts,
        without: Texts,
        image: str | None = None,
        text: str | None = None,
        top: Count = 50,
        fold: bool = False,
    ) -> replies.Results:
        """As `nearpix query`, with `without` for `--not`."""
        if max(len(also) + len(unlike), len(without)) > MOST_MARKS:
            raise UsageError(f"a search takes at most {MOST_MARKS} marks; remove some")
        marks: dict[str, AnyImage] = {}
        for key in also + unlike:
            with suppress(HTTPException):
                marks[key] = examples[key]
        found = archive.query(
            None if image is None else examples[image],
            text=text,
            without=without,
            box=options.box(how.box),
            also=[marks[key] for key in also if key in marks],
            unlike=[marks[key] for key in unlike if key in marks],
            top=top,
            measure=how.measure,
            probes=how.probes,
            fold=fold,
            **vars(wanted),
        )
        thumbnails.expect(found.images.tolist())
        gone = [key for key in also + unlike if key not in marks]
        return replies.Results(results=list(map(replies.found, found)), fits=found.fits, gone=gone)

    @router.get("/locate")
    def locate(
        image: str, wanted: Wanted, top: Count = 50, box: str | None = None
    ) -> replies.Results:
        """As `nearpix locate`."""
        found = archive.locate(
            examples[image], box=options.box(box), top=top, include_self=False, **vars(wanted)
        )
        return replies.Results(results=list(map(replies.found, found)))

    @router.get("/why")
    def why(a: str, b: str, how: How) -> replies.Why:
        """The nearness that a search for `a` gives `b`, and what measured it."""
        comparison = archive.galleries.comparison(Options(measure=how.measure, probes=how.probes))
        gallery, probes = archive.galleries.current(comparison.probes.space), comparison.probes
        query = identify(gallery.source, examples[a], options.box(how.box)).example
        row = gallery.source.row_of(examples.indexed(b)[0].image)
        (nearness,) = gallery.nearness(query.sets(probes), np.array([row]), comparison)
        return replies.Why(
            measure=next(name for name, one in MEASURES.items() if one is comparison.measure),
            probes=how.probes or probes.name,
            nearness=1 if row == query.row else nearness,
            has_picture=probes.space is not spaces.WORDS
            and not (probes.space and probes.space.own),
        )

    def pair(a: str, b: str, how: Method) -> tuple[Picture, Picture, dict[str, Any]]:
        settings = archive.settings
        chosen = {"probes": how.probes or (None if settings.encoders else "classic")}
        first, second = (
            archive.picture(examples[a], options.box(how.box)),
            archive.picture(examples[b]),
        )
        return first, second, {**chosen, "patch": settings.patch, "detail": settings.detail}

    @router.get("/compare")
    def compare(a: str, b: str, how: How) -> replies.Nearness:
        """As `nearpix compare`."""
        first, second, chosen = pair(a, b, how)
        measures = [how.measure] if how.measure else []
        return replies.Nearness(nearness=pairs.compare(first, second, measures=measures, **chosen))

    @router.get("/compare/picture", response_class=Response)
    def matched(a: str, b: str, how: How) -> Response:
        """A JPEG of both images, with their most alike classes in colour."""
        probes = archive.galleries.comparison(
            Options(measure=how.measure, probes=how.probes)
        ).probes
        first, second, chosen = pair(a, b, replace(how, probes=how.probes or probes.name))
        return media.jpeg(pairs.draw_shared(first, second, closest=True, **chosen))

    return router
