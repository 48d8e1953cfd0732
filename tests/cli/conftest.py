import os
import re
import shutil
import subprocess
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect, sync_playwright
from support import NEARPIX, photo, shoot

from nearpix.retrieval import Archive


@contextmanager
def _serving(archive, port=0, **environment):
    command = [NEARPIX, "serve", "--port", str(port), "--index", archive.folder]
    options = {"stderr": subprocess.PIPE, "text": True, "env": os.environ | environment}
    with subprocess.Popen(command, **options) as server:
        try:
            printed = re.search(r"(http://\S+:(\d+)/)\?token=(\S+)", server.stderr.readline())
            address, url, port, token = printed[0], *printed.groups()
            yield SimpleNamespace(
                address=address, url=url, port=port, token=token, archive=archive, process=server
            )
        finally:
            server.terminate()
        assert "Traceback" not in server.stderr.read()


@pytest.fixture
def serve():
    """Starts the installed server on an archive, until the test ends."""
    with ExitStack() as servers:
        yield lambda *given, **options: servers.enter_context(_serving(*given, **options))


@pytest.fixture(scope="session")
def served(classes, tmp_path_factory):
    """A server whose index has an odd name, copies, dates, two pages and an offline file."""
    scratch = tmp_path_factory.mktemp("served")
    photos, archive = shutil.copytree(classes, scratch / "photos"), Archive(scratch / "index")
    photo("coins.png").save(photos / "<img src=x onerror=alert(1)>.png")
    photo("coins.png", 200).save(photos / "small coins.jpg", quality=90)
    photo("grass.png").save(photos / "offline.png")
    shutil.copy(photos / "rocket/rocket5.jpg", photos / "twin.jpg")
    shoot(photos / "paris.jpg", 1, "2019:06:01 10:00:00", ("Canon", "EOS 6D"), (48.86, 2.35))
    shoot(photos / "later.jpg", 2, "2021:01:02 10:00:00", ("Apple", "iPhone"))
    photo("brick.png").save(photos / "book.tif", append_images=[photo("text.png")])
    archive.ingest(photos)
    (photos / "offline.png").unlink()
    with _serving(archive) as server:
        server.photos = photos
        yield server


_BROWSERS = {
    "chromium": ("chromium", "chromium-browser", "google-chrome"),
    "firefox": ("firefox-esr", "firefox"),
}


@pytest.fixture(scope="module", params=_BROWSERS)
def browser(request):
    """Each of the system's browsers. A stock Firefox is driven through WebDriver BiDi."""
    program = next(filter(None, map(shutil.which, _BROWSERS[request.param])), None)
    if program is None:
        pytest.skip(f"no {request.param} on PATH")
    expect.set_options(timeout=60_000)
    options = {
        "chromium": {"args": ["--disable-background-networking"]},
        "firefox": {"channel": "moz-firefox"},
    }[request.param]
    with sync_playwright() as playwright:
        launched = getattr(playwright, request.param).launch(executable_path=program, **options)
        launched.is_chromium = request.param == "chromium"
        yield launched
        launched.close()


@pytest.fixture
def visit(browser):
    """Opens a server's page. It must raise no error, and ask nothing of any other address."""
    faults, pages = [], []

    def visit(server, state="", **options):
        page = browser.new_page(**{"viewport": {"width": 1280, "height": 800}, **options})
        own = (server.url, "data:")
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", lambda dialog: faults.append(dialog))
        page.on(
            "request", lambda request: request.url.startswith(own) or faults.append(request.url)
        )
        page.goto(f"{server.address}#{state}")
        pages.append(page)
        return page

    yield visit
    for page in pages:
        page.close()
    assert faults == []
