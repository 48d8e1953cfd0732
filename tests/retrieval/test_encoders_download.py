"""Getting the weights: from a folder, and from a stand-in for the hub on this machine."""

import hashlib
import os
import socket
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import numpy as np
import pytest
from huggingface_hub import try_to_load_from_cache
from safetensors.numpy import save

from nearpix.index.errors import NearpixError
from nearpix.retrieval.encoders import weights
from nearpix.retrieval.encoders.download import download
from nearpix.retrieval.encoders.models import DINOV2, SIGLIP2, PublishedFile

SMALL = save({"x": np.arange(3), "more": np.arange(5000)})
HALF = len(SMALL) // 2
SMALL_HASH = hashlib.sha256(SMALL).hexdigest()
# The hub reads its settings when it is imported, so each case has a process of its own.
SCRIPT = """
import dataclasses, errno, logging, socket, time
from huggingface_hub import constants
from nearpix.index.errors import NearpixError
from nearpix.retrieval.encoders import models, weights
def failing(error):
    def fail(*arguments, **options):
        raise error
    return fail
time.sleep = lambda seconds: None  # The hub waits between its retries.
constants.DOWNLOAD_CHUNK_SIZE = 1
logging.getLogger("nearpix").addHandler(logging.StreamHandler())
logging.getLogger("nearpix").setLevel(logging.INFO)
small = dataclasses.replace(models.DINOV2, sha256="{sha256}", size={size})
{setup}
try:
    print(weights.fetch(small)["x"])
except NearpixError as error:
    print(error)
"""


class Hub(BaseHTTPRequestHandler):
    """Serves the server's `body` at any path, with its `status`. As a proxy, it wants a password.

    It sends nothing past the byte `cut`, and hangs up once `stall` is set.
    """

    def do_GET(self):
        server = self.server
        start = int(self.headers.get("Range", "bytes=0-")[6:-1])
        server.asked.append(start)
        start *= server.ranges
        self.send_response(206 if start else server.status)
        if start:
            self.send_header("Content-Range", f"bytes {start}-{len(SMALL) - 1}/{len(SMALL)}")
        self.send_header("Content-Length", str(len(server.body) - start))
        self.end_headers()
        self.wfile.write(server.body[start : server.cut])
        server.stall.wait()

    def log_message(self, *arguments):
        pass

    def do_CONNECT(self):
        self.send_error(407)


@pytest.fixture
def hub():
    with HTTPServer(("127.0.0.1", 0), Hub) as server:
        server.body, server.ranges, server.cut, server.asked = SMALL, True, None, []
        server.stall = threading.Event()
        server.stall.set()
        server.status, server.host = 200, f"127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.stall.set()
        server.shutdown()


@pytest.fixture
def closed():
    """An address of this test's own, at which nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{held.getsockname()[1]}"


@pytest.fixture
def start(hub, tmp_path):
    """Start fetching, in a process with these further variables."""

    def run(setup="", stderr=subprocess.PIPE, **variables):
        environment = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(("HF_", "NEARPIX_")) and not name.lower().endswith("_proxy")
        }
        environment |= {"HF_HOME": str(tmp_path), "HF_ENDPOINT": f"http://{hub.host}"} | variables
        script = SCRIPT.format(setup=setup, sha256=SMALL_HASH, size=len(SMALL))
        streams = {"stdout": subprocess.PIPE, "stderr": stderr, "text": True}
        return subprocess.Popen([sys.executable, "-c", script], env=environment, **streams)

    return run


@pytest.fixture
def fetch(start):
    """The one line that fetching gives. Its messages are left in `fetch.said`."""

    def run(setup="", **variables):
        out, run.said = start(setup, **variables).communicate()
        (line,) = out.splitlines()
        return line

    return run


@pytest.fixture
def partial(fetch, hub, tmp_path):
    """The first half of the file, left by a connection that broke."""
    hub.cut = HALF
    assert "the next try will go on from where this one stopped" in fetch()
    hub.cut, hub.asked = None, []
    (path,) = tmp_path.rglob("*.partial")
    return path


def test_the_size_is_said_once_and_the_hub_finds_the_file(fetch, hub, tmp_path):
    assert fetch() == "[0 1 2]"
    assert fetch.said == "Downloading model.safetensors of facebook/dinov2-small: 40.2 kB.\n"
    assert (fetch(), fetch.said, hub.asked) == ("[0 1 2]", "", [0])
    assert fetch(HF_HUB_OFFLINE="1") == "[0 1 2]"
    found = try_to_load_from_cache(
        DINOV2.repository, weights.FILE, tmp_path / "hub", DINOV2.revision
    )
    assert Path(found).read_bytes() == SMALL


@pytest.mark.skipif(os.name == "nt", reason="needs a pseudo-terminal")
def test_a_terminal_gets_a_bar_after_the_size(start):
    import termios

    screen, terminal = os.openpty()
    termios.tcsetwinsize(terminal, (24, 80))
    assert start(stderr=terminal).communicate()[0] == "[0 1 2]\n"
    shown = os.read(screen, 1 << 16).decode()
    os.close(screen), os.close(terminal)
    assert shown.index("40.2 kB") < shown.index(" 0%|") < shown.index("100%|")


def test_a_broken_download_goes_on_from_where_it_stopped(fetch, hub, partial):
    assert (fetch(), hub.asked) == ("[0 1 2]", [HALF])
    assert "40.2 kB, of which 20.1 kB is left" in fetch.said
    assert not partial.exists()


def test_a_killed_download_goes_on_from_where_it_stopped(start, fetch, hub, tmp_path):
    hub.cut = HALF
    hub.stall.clear()
    with start() as process:
        while process.poll() is None and not any(
            p.stat().st_size for p in tmp_path.rglob("*.partial")
        ):
            time.sleep(0.02)
        process.kill()
    hub.cut = None
    hub.stall.set()
    assert fetch() == "[0 1 2]"
    assert 0 == hub.asked[0] < hub.asked[1] <= HALF


def test_a_server_without_ranges_sends_it_all_again(fetch, hub, partial):
    hub.ranges = False
    assert (fetch(), hub.asked) == ("[0 1 2]", [HALF])


@pytest.mark.parametrize(
    ("kept", "asked"), [(bytes(HALF), [HALF, 0]), (SMALL + b"!", [0]), (SMALL, [])], ids="abc"
)
def test_what_was_kept_is_used_only_if_it_is_right(fetch, hub, partial, kept, asked):
    partial.write_bytes(kept)
    assert (fetch(), hub.asked) == ("[0 1 2]", asked)


def test_a_wrong_file_is_refused_and_not_kept(fetch, hub, tmp_path):
    hub.body = b"<html>Sign in to this network</html>"
    assert f"(what {hub.host} sent is not the published model.safetensors)" in fetch()
    assert not [path for path in tmp_path.rglob("*") if path.suffix in (".partial", ".safetensors")]


def test_of_two_at_once_one_downloads(start, hub):
    processes = [start(), start()]
    assert [process.communicate()[0] for process in processes] == ["[0 1 2]\n"] * 2
    assert hub.asked == [0]


def test_the_tokenizer_comes_from_the_folder_and_is_checked(tmp_path, monkeypatch):
    published = weights.fetch_tokenizer(SIGLIP2)
    monkeypatch.setenv("NEARPIX_MODEL", str(tmp_path))
    with pytest.raises(NearpixError, match=r"and tokenizer\.model, or use --no-words$"):
        weights.fetch_tokenizer(SIGLIP2)
    (tmp_path / "tokenizer.model").write_bytes(published)
    assert weights.fetch_tokenizer(SIGLIP2) == published
    (tmp_path / "tokenizer.model").write_bytes(published[:-1])
    with pytest.raises(NearpixError, match=f"is not the published .* in .*{SIGLIP2.name}, or"):
        weights.fetch_tokenizer(SIGLIP2)


@pytest.mark.parametrize("status", [403, 404, 503])
def test_an_http_status_is_named(fetch, hub, status):
    hub.status = status
    assert f"({hub.host} answered HTTP {status} " in fetch()


def test_a_refused_connection_is_named(fetch, closed):
    assert f"({closed} refused the connection)" in fetch(HF_ENDPOINT=f"http://{closed}")


def test_a_dns_failure_is_named(fetch, hub):
    line = fetch("socket.getaddrinfo = failing(socket.gaierror(-2, 'Name not known'))")
    assert f"(DNS cannot find {hub.host}: Name not known)" in line


def test_a_timeout_is_named(fetch):
    assert "did not answer in time" in fetch("socket.create_connection = failing(TimeoutError())")


def test_a_dead_proxy_is_named_without_its_password(fetch, closed):
    line = fetch(http_proxy=f"http://user:secret@{closed}")
    assert f"(the proxy {closed} refused the connection)" in line
    assert "secret" not in line


def test_a_proxy_that_refuses_is_named(fetch, hub, closed):
    line = fetch(HF_ENDPOINT=f"https://{closed}", https_proxy=f"http://{hub.host}")
    assert f"the proxy {hub.host}: 407" in line


def test_a_full_disk_is_named(fetch, tmp_path):
    line = fetch(
        "from huggingface_hub import file_download\n"
        "file_download.http_get = failing(OSError(errno.ENOSPC, 'No space left on device'))"
    )
    assert f"the disk that holds {tmp_path / 'hub'} is full" in line


def test_an_unusable_hub_cache_is_named(fetch, tmp_path):
    (tmp_path / "hub").touch()
    assert f"cannot write to {tmp_path / 'hub'}" in fetch()


def test_a_damaged_download_is_fetched_again(fetch, tmp_path):
    assert fetch() == "[0 1 2]"
    (cached,) = tmp_path.rglob(weights.FILE)
    cached.write_bytes(bytes(len(SMALL)))
    assert fetch() == "[0 1 2]"


@pytest.mark.parametrize("subfolder", ["", DINOV2.name])
def test_a_folder_takes_the_place_of_the_download(fetch, tmp_path, subfolder):
    folder = tmp_path / "models" / subfolder
    folder.mkdir(parents=True)
    (folder / weights.FILE).write_bytes(SMALL)
    assert fetch(NEARPIX_MODEL=str(tmp_path / "models"), HF_HUB_OFFLINE="1") == "[0 1 2]"


def test_a_folder_must_hold_the_published_weights(tmp_path, monkeypatch):
    monkeypatch.setenv("NEARPIX_MODEL", str(tmp_path))
    with pytest.raises(NearpixError, match=r"cannot fetch the model .*No such file"):
        weights.fetch(DINOV2)
    (tmp_path / weights.FILE).write_bytes(SMALL)
    with pytest.raises(NearpixError, match="is not the published"):
        weights.fetch(DINOV2)
    (tmp_path / weights.FILE).write_bytes(
        download(DINOV2, PublishedFile(weights.FILE, DINOV2.size, DINOV2.sha256)).read_bytes()
    )
    assert weights.fetch(DINOV2)["layernorm.bias"].shape == (384,)
