"""Keeping other web sites, and the machine's other accounts, away from the photos."""

import os
import re
import secrets
from contextlib import suppress

from starlette.datastructures import Headers, MutableHeaders, QueryParams
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from nearpix.index import files
from nearpix.retrieval import UsageError, folders

# Any port, since an SSH tunnel may use another than the server's.
_LOCAL = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:[0-9]+)?", re.IGNORECASE)
_TOKEN_BYTES = 24
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


def token() -> str:
    """$NEARPIX_TOKEN, or else this user's own. It is kept, so an open page outlasts a restart."""
    if given := os.environ.get("NEARPIX_TOKEN", "").strip():
        if not re.fullmatch("[!-~]+", given):
            raise UsageError("NEARPIX_TOKEN may hold only ASCII letters, digits and signs")
        return given
    file, fresh = folders.cache() / "token", secrets.token_urlsafe(_TOKEN_BYTES)
    with suppress(OSError, UnicodeError):
        status, kept = file.stat(), file.read_text("ascii")
        ours = os.name == "nt" or (status.st_uid == os.getuid() and not status.st_mode & 0o077)
        if ours and len(kept) == len(fresh):
            return kept
    with suppress(OSError):
        file.parent.mkdir(parents=True, exist_ok=True)
        with files.replacing(file) as draft:
            draft.touch(0o600)
            draft.write_text(fresh)
    return fresh


class Guard:
    """The token is no cookie, as a browser would send that to every other port of this host."""

    def __init__(self, app: ASGIApp, token: str) -> None:
        self._app, self._token = app, token.encode()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def sending(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        answer = self._app
        if scope["type"] != "lifespan" and not _is_ours(scope):
            detail = "nearpix answers only its own page, at 127.0.0.1 or localhost"
            answer = JSONResponse({"detail": detail}, 403)
        elif scope.get("path", "").startswith("/api/") and not self._has_token(scope):
            detail = "this needs the token; open the address that nearpix serve printed"
            answer = JSONResponse({"detail": detail}, 401, {"WWW-Authenticate": "Bearer"})
        await answer(scope, receive, sending)

    def _has_token(self, scope: Scope) -> bool:
        """An <img>, a <video> and a download can send it only in their address."""
        scheme, _, given = Headers(scope=scope).get("authorization", "").partition(" ")
        if scheme.lower() != "bearer":
            given = QueryParams(scope["query_string"]).get("token", "")
        return secrets.compare_digest(given.strip().encode(), self._token)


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
