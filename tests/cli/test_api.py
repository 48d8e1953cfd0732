import http.client
import io
import json
import shutil
import time
from urllib.parse import quote, urlsplit

import psutil
import pytest
from PIL import Image
from support import crop

from nearpix.eval.benchmarks import race
from nearpix.eval.benchmarks.edits import jpeg


@pytest.fixture
def ask(served):
    def ask(path, body=None, **headers):
        connection = http.client.HTTPConnection(urlsplit(served.url).netloc, timeout=120)
        connection.request(
            "GET" if body is None else "POST",
            path,
            body,
            {k.replace("_", "-"): v for k, v in headers.items()},
        )
        reply = connection.getresponse()
        data = reply.read()
        connection.close()
        return reply.status, json.loads(data) if "json" in reply.headers["content-type"] else data

    return ask


def id_of(ask, name):
    return next(one["id"] for one in ask("/api/images")[1]["images"] if one["name"] == name)


def test_it_listens_on_loopback_alone(served):
    sockets = psutil.Process(served.pid).net_connections()
    assert [one.laddr.ip for one in sockets if one.status == psutil.CONN_LISTEN] == ["127.0.0.1"]


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:9000", "Origin": "http://localhost:9000"}, 200),
        ({"Host": "photos.example"}, 403),
        ({"Host": "127.0.0.1.example"}, 403),
        ({"Origin": "http://photos.example"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec_Fetch_Site": "cross-site"}, 403),
    ],
    ids=str,
)
def test_other_hosts_and_origins_are_refused(ask, headers, status):
    assert ask("/api/images/1/thumbnail", **headers)[0] == status


def test_search_is_the_librarys(ask, served):
    key = ask("/api/uploads", data := jpeg(crop("coffee.png", 99)))[1]["id"]
    found = ask(f"/api/search?image={key}&top=4&measure=tnm")[1]["results"]
    expected = served.archive.query(data, top=4, measure="tnm")
    assert [(r["path"], r["nearness"]) for r in found] == [
        (str(r.path), r.nearness) for r in expected
    ]


def test_only_indexed_images_are_served_and_no_code_is_named(ask, served, tmp_path):
    for key in (
        "0",
        "99999",
        "9" * 30,
        "-1",
        "u0",
        quote(str(served.photos / "small coins.jpg"), safe=""),
    ):
        assert ask(f"/api/images/{key}/preview")[0] == 404
    (tmp_path / "mine.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    for route in ("search?image=1&measure", "search?image=1&probes", "compare?a=1&b=2&probes"):
        assert ask(f"/api/{route}={quote(f'{tmp_path}/mine.py:f')}")[0] == 400
    assert not (tmp_path / "ran").exists()


def test_an_offline_or_replaced_file_shows_its_thumbnail(ask):
    sizes = [
        Image.open(io.BytesIO(ask(f"/api/images/{id_of(ask, name)}/preview")[1])).width
        for name in ("offline.png", "small coins.jpg")
    ]
    assert sizes == [144, 200]


def test_bad_uploads_are_refused(ask):
    status, body = ask("/api/uploads?name=notes.txt", b"hello")
    assert (status, body["detail"]) == (
        415,
        "cannot read notes.txt: not an image in a format that nearpix reads",
    )
    assert ask("/api/uploads", b"", Content_Length=str(2**30))[0] == 413


def test_the_api_describes_itself(ask):
    assert "/api/search" in ask("/openapi.json")[1]["paths"]


def test_a_running_server_lets_go_of_forgotten_photos(archive, photos):
    for name in ("4.png", "5.png"):
        shutil.copy(photos / "sub" / name, photos / "sub" / f"copy of {name}")
    shutil.copy(photos / "0.png", photos / "copy.png")
    archive.ingest()
    private = archive.query(photos / "sub/4.png")[0].image
    with race.serving(archive.folder) as (_, address):

        def groups():
            while (found := json.loads(race.ask(address, "/api/duplicates"))["groups"]) is None:
                time.sleep(0.05)
            return found

        race.ask(address, "/api/duplicates", b"")
        upload = json.loads(race.ask(address, "/api/uploads", (photos / "sub/4.png").read_bytes()))
        assert len(groups()) == 3
        archive.forget(photos / "sub")
        assert [[file["name"] for file in group] for group in groups()] == [["0.png", "copy.png"]]
        for key in (private, upload["id"]):
            with pytest.raises(RuntimeError, match=r"no longer here|has no image"):
                race.ask(address, f"/api/images/{key}/thumbnail")
