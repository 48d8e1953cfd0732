import os
import re
import shutil
import subprocess
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace

import pytest
from media import film, held
from playwright.sync_api import expect, sync_playwright
from still_files import shoot_raw_and_jpeg
from support import NEARPIX, drawing, photo, shoot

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


@pytest.fixture(scope="module")
def served_formats(tmp_path_factory):
    """A server whose index has three pages, a video of two shots, and a RAW file with its JPEG."""
    photos, archive = tmp_path_factory.mktemp("formats"), Archive(tmp_path_factory.mktemp("index"))
    drawing(1).save(photos / "book.tif", append_images=[drawing(2), drawing(3)])
    film(photos / "clip.webm", [*held(4, 4), *held(5, 4)], "libvpx-vp9", {"deadline": "realtime"})
    shoot_raw_and_jpeg(photos)
    archive.ingest(photos, probes="classic")
    with _serving(archive) as server:
        server.photos = photos
        yield server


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
# With no graphics card to imitate, and no new process for each address, a visit costs a fifth less.
_LAUNCH = {
    "chromium": {"args": ["--disable-background-networking", "--disable-gpu"]},
    "firefox": {
        "channel": "moz-firefox",
        "firefox_user_prefs": {
            "fission.autostart": False,
            "dom.ipc.processPrelaunch.enabled": False,
            "browser.download.alwaysOpenPanel": False,  # It would take the next test's keys.
            "places.history.enabled": False,
        },
    },
}
_WINDOW = {"viewport": {"width": 1280, "height": 800}}


@pytest.fixture(scope="module", params=_BROWSERS)
def browser(request):
    """Each of the system's browsers. A stock Firefox is driven through WebDriver BiDi."""
    program = next(filter(None, map(shutil.which, _BROWSERS[request.param])), None)
    if program is None:
        pytest.skip(f"no {request.param} on PATH")
    expect.set_options(timeout=60_000)
    options = _LAUNCH[request.param]
    with sync_playwright() as playwright:
        launched = getattr(playwright, request.param).launch(executable_path=program, **options)
        launched.is_chromium = request.param == "chromium"
        yield launched
        launched.close()


@pytest.fixture(scope="module")
def _window(browser):
    """Tests take turns in one window, since opening one costs as much as loading the page."""
    return browser.new_page(**_WINDOW)


@pytest.fixture
def visit(browser, _window):
    """Loads a server's page afresh. It must raise no error, and ask nothing of any other address.

    With Playwright's `options`, it gets a window of its own.
    """
    faults = []

    def visit(server, state="", **options):
        page = browser.new_page(**_WINDOW | options) if options else _window
        own = (server.url, "data:")
        for event, listener in {
            "pageerror": lambda error: faults.append(error),
            "dialog": lambda dialog: faults.append(dialog),
            "request": lambda request: request.url.startswith(own) or faults.append(request.url),
        }.items():
            page.on(event, listener)
            leaving.callback(page.remove_listener, event, listener)
        leaving.callback(page.close if options else lambda: page.goto("about:blank"))
        page.goto(f"{server.address}#{state}")
        return page

    with ExitStack() as leaving:
        yield visit
    assert faults == []
