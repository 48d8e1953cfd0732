"""Getting the weights: from a folder, and from a stand-in for the hub on this machine."""

import hashlib
import os
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest
from safetensors.numpy import save

from nearpix.index.errors import NearpixError
from nearpix.retrieval.encoders import weights
from nearpix.retrieval.encoders.download import download
from nearpix.retrieval.encoders.models import DINOV2

SMALL = save({"x": np.arange(3)})
SMALL_HASH = hashlib.sha256(SMALL).hexdigest()
# The hub reads its settings when it is imported, so each case has a process of its own.
SCRIPT = """
import dataclasses, errno, socket, time
from nearpix.index.errors import NearpixError
from nearpix.retrieval.encoders import models, weights
def failing(error):
    def fail(*arguments, **options):
        raise error
    return fail
time.sleep = lambda seconds: None  # The hub waits between its retries.
{setup}
try:
    print(weights.fetch(dataclasses.replace(models.DINOV2, sha256="{sha256}"))["x"])
except NearpixError as error:
    print(error)
"""


class Hub(BaseHTTPRequestHandler):
    """Serves `SMALL` at any path, with the server's `status`. As a proxy, it wants a password."""

    def do_HEAD(self):
        self.send_response(self.server.status)
        self.send_header("X-Repo-Commit", DINOV2.revision)
        self.send_header("ETag", SMALL_HASH)
        self.send_header("Content-Length", str(len(SMALL)))
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.wfile.write(SMALL)

    def do_CONNECT(self):
        self.send_error(407)


@pytest.fixture
def hub():
    with HTTPServer(("127.0.0.1", 0), Hub) as server:
        server.status, server.host = 200, f"127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def closed():
    """An address of this test's own, at which nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{held.getsockname()[1]}"


@pytest.fixture
def fetch(hub, tmp_path):
    """The one line that fetching gives, in a process with these further variables."""

    def run(setup="", **variables):
        environment = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(("HF_", "NEARPIX_")) and not name.lower().endswith("_proxy")
        }
        environment |= {"HF_HOME": str(tmp_path), "HF_ENDPOINT": f"http://{hub.host}"} | variables
        command = [sys.executable, "-c", SCRIPT.format(setup=setup, sha256=SMALL_HASH)]
        (line,) = subprocess.check_output(command, env=environment, text=True).splitlines()
        return line

    return run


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
    (tmp_path / weights.FILE).write_bytes(download(DINOV2, weights.FILE).read_bytes())
    assert weights.fetch(DINOV2)["layernorm.bias"].shape == (384,)
