"""Keeping other web sites away from the photos, though they run in the same browser."""

import re

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

# Any port, since an SSH tunnel may use another than the server's.
_LOCAL = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:[0-9]+)?", re.IGNORECASE)
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


class Guard:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def sending(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        if scope["type"] == "lifespan" or _is_ours(scope):
            await self._app(scope, receive, sending)
        else:
            refusal = {"detail": "nearpix answers only its own page, at 127.0.0.1 or localhost"}
            await JSONResponse(refusal, 403)(scope, receive, sending)


def _is_ours(scope: Scope) -> bool:
    headers = Headers(scope=scope)
    host = headers.get("host", "")
    # An <img> on another site sends no Origin, but the browser still says where it came from.
    foreign = headers.get("sec-fetch-site", "none") not in ("none", "same-origin")
    return (
        _LOCAL.fullmatch(host) is not None
        and headers.get("origin", f"http://{host}") == f"http://{host}"
        and not (foreign and scope["path"] != "/")
    )
