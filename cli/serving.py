"""The `serve` command."""

import socket
from typing import Annotated
from urllib.parse import quote

from typer import Option

from nearpix.cli import options, output
from nearpix.retrieval import Archive, NearpixError


def serve(
    port: Annotated[int, Option(min=0, max=65535, help="0 takes any free port.")] = 8750,
    index: options.Index = None,
) -> None:
    """Browse and search in a web page, on this machine only.

    Example: nearpix serve --port 8750
    """
    import uvicorn

    from nearpix.cli.web import guard
    from nearpix.cli.web.api import application

    archive, token = Archive(index), guard.token()
    if archive.catalogue.exists():
        archive.images()
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise NearpixError(
            f"cannot listen on port {port}: {error.strerror}; choose another with --port"
        ) from error
    # asyncio sets this itself only on the sockets that it makes. Without it, a reply waits 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    app, address = application(archive, token), f"127.0.0.1:{listener.getsockname()[1]}"
    output.say(
        f"Open http://{address}/?token={quote(token, safe='')} and press Ctrl-C here to stop."
    )
    config = uvicorn.Config(
        app, log_level="warning", proxy_headers=False, timeout_graceful_shutdown=2
    )
    uvicorn.Server(config).run([listener])
