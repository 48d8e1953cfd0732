import re
import shutil
import subprocess
from types import SimpleNamespace

import pytest
from support import NEARPIX, photo

from nearpix.retrieval import Archive


@pytest.fixture(scope="session")
def served(classes, tmp_path_factory):
    """The installed server, on an index with one odd name, one copy and one offline file."""
    scratch = tmp_path_factory.mktemp("served")
    photos, archive = shutil.copytree(classes, scratch / "photos"), Archive(scratch / "index")
    photo("coins.png").save(photos / "<img src=x onerror=alert(1)>.png")
    photo("coins.png", 200).save(photos / "small coins.jpg")
    photo("grass.png").save(photos / "offline.png")
    archive.ingest(photos)
    (photos / "offline.png").unlink()
    command = [NEARPIX, "serve", "--port", "0", "--index", archive.folder]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        url = re.search(r"http://\S+/", server.stderr.readline())[0]
        yield SimpleNamespace(url=url, photos=photos, archive=archive, pid=server.pid)
        server.terminate()
        assert "Traceback" not in server.stderr.read()
