import http.client
import io
import json
import re
import shutil
import time
from types import SimpleNamespace
from urllib.parse import quote, urlsplit

import psutil
import pytest
from own_models import encoder
from PIL import Image
from support import crop, draw_files

from nearpix.cli.web import guard
from nearpix.eval.benchmarks import race
from nearpix.eval.benchmarks.edits import jpeg
from nearpix.retrieval import Archive


@pytest.fixture
def ask(served):
    def ask(path, body=None, **headers):
        connection = http.client.HTTPConnection(urlsplit(served.url).netloc, timeout=120)
        connection.request(
            "GET" if body is None else "POST",
            path,
            body,
            {"Authorization": f"Bearer {served.token}"}
            | {k.replace("_", "-"): v for k, v in headers.items()},
        )
        reply = connection.getresponse()
        data = reply.read()
        connection.close()
        return reply.status, json.loads(data) if "json" in reply.headers["content-type"] else data

    return ask


def id_of(ask, name):
    return next(one["id"] for one in ask("/api/images")[1]["images"] if one["name"] == name)


def test_it_listens_on_loopback_alone(served):
    sockets = psutil.Process(served.process.pid).net_connections()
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


def test_every_route_of_the_api_needs_the_token(ask, served):
    routes = ask("/openapi.json")[1]["paths"]
    assert len(routes) > 15
    for route, methods in routes.items():
        path, body = re.sub("{.*?}", "1", route), None if "get" in methods else b""
        for wrong in (
            "",
            "Bearer ",
            "Bearer \xe9",
            f"Basic {served.token}",
            f"Bearer {served.token}x",
        ):
            assert ask(path, body, Authorization=wrong)[0] == 401, route
    assert ask(f"/api/images/1/thumbnail?token={served.token}", Authorization="")[0] == 200
    assert served.token.encode() not in ask("/", Authorization="")[1]


def test_the_token_is_private_and_kept_or_else_given(tmp_path, monkeypatch):
    monkeypatch.setenv("NEARPIX_CACHE", str(tmp_path))
    first = guard.token()
    assert guard.token() == first and (tmp_path / "token").stat().st_mode & 0o777 == 0o600
    (tmp_path / "token").chmod(0o644)  # Another account may have read it.
    assert guard.token() != first
    monkeypatch.setenv("NEARPIX_TOKEN", "mine")
    assert guard.token() == "mine"


def test_filters_hold_but_sql_is_never_taken(ask):
    def found(query):
        return [one["name"] for one in ask(f"/api/search?text=shapes&top=99&{query}")[1]["results"]]

    assert found("place=paris") == found("date=2019") == ["paris.jpg"]
    assert found("where=false") == found("")
    assert ask("/api/images?date=June")[0] == 400


def test_counts_agree_with_listings(ask):
    layout = ask("/api/layout?order=date")[1]
    assert [(one["value"], one["count"]) for one in layout["sections"]] == [
        ("2021-01", 1),
        ("2019-06", 1),
        ("", 35),
    ]
    assert [len(layout["counts"][name]) for name in ("date", "camera", "place", "under")] == [
        2,
        2,
        1,
        5,
    ]
    for name, counts in layout["counts"].items():
        for one in counts:
            assert ask(f"/api/images?{name}={quote(one['value'])}")[1]["total"] == one["count"]


@pytest.mark.parametrize(
    "how",
    [
        "",
        "box=10,10,120,100",
        "measure=tnm&probes=edge",
        "measure=histogram",
        "probes=words",
        "probes=shape",
    ],
)
def test_why_gives_the_comparison_that_the_search_made(ask, how):
    query = id_of(ask, "coffee0.jpg")
    found = ask(f"/api/search?image={query}&{how}")[1]["results"][2]
    why = ask(f"/api/why?a={query}&b={found['key']}&{how}")[1]
    assert why["nearness"] == pytest.approx(found["nearness"], abs=1e-6)
    assert (
        not why["has_picture"]
        or ask(f"/api/compare/picture?a={query}&b={found['key']}&{how}")[0] == 200
    )


def test_the_picture_of_unlike_images_still_shows_their_closest_parts(ask):
    pair = f"a={id_of(ask, 'small coins.jpg')}&b={id_of(ask, 'book.tif')}"  # Both are grey.
    drawn = Image.open(io.BytesIO(ask(f"/api/compare/picture?{pair}")[1]))
    assert drawn.convert("HSV").getchannel("S").getextrema()[1] > 60


@pytest.fixture(scope="module")
def classic(tmp_path_factory):
    """An index with no model but the user's own, whose folder `sub` is there to be forgotten."""
    scratch = tmp_path_factory.mktemp("classic")
    photos, archive = scratch / "photos", Archive(scratch / "index")
    draw_files(photos, range(3))
    shutil.copy(photos / "0.png", photos / "copy.png")
    for file in draw_files(photos / "sub", range(4, 6)):
        shutil.copy(file, file.with_name(f"copy of {file.name}"))
    crop("coffee", 1).resize((4000, 2750)).save(photos / "large.jpg")
    archive.ingest(photos, probes="classic", encoders=encoder(scratch / "mine.onnx"))
    with race.serving(archive.folder) as (server, address):

        def ask(route, body=None):
            return json.loads(race.ask(address, f"/api/{route}", body))

        yield SimpleNamespace(photos=photos, archive=archive, ask=ask)
        server.terminate()
        assert "Traceback" not in server.stderr.read()


def test_an_upload_of_a_large_indexed_photo_is_that_photo(classic):
    key = classic.ask("uploads", (classic.photos / "large.jpg").read_bytes())["id"]
    assert classic.ask(f"search?image={key}")["results"][0]["nearness"] == 1


def test_shape_and_the_indexs_own_models_are_offered(classic):
    ask = classic.ask
    assert ask("info")["probes"] == ["classic", "mine", "colour", "edge", "texture", "shape"]
    image = ask("images")["images"][1]["id"]
    found = ask(f"search?image={image}&probes=mine")["results"][1]
    why = ask(f"why?a={image}&b={found['key']}&probes=mine")
    assert (why["nearness"], why["has_picture"]) == (pytest.approx(found["nearness"]), False)


def test_mistakes_are_put_in_words(ask):
    assert "at most 50 marks" in ask("/api/search?image=1" + "&also=2" * 51)[1]["detail"]
    assert ask("/api/images?offset=abc")[1]["detail"].startswith("offset: ")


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


def test_a_running_server_lets_go_of_forgotten_photos(classic):
    def groups():
        while (found := classic.ask("duplicates")["groups"]) is None:
            time.sleep(0.1)
        return found

    file = classic.photos / "sub/4.png"
    private = classic.archive.query(file)[0].image
    classic.ask("duplicates", b"")
    upload = classic.ask("uploads", file.read_bytes())
    assert len(groups()) == 3
    classic.archive.forget(file.parent)
    assert [[one["name"] for one in group] for group in groups()] == [["0.png", "copy.png"]]
    for key in (private, upload["id"]):
        with pytest.raises(RuntimeError, match=r"no longer here|has no image"):
            classic.ask(f"images/{key}/thumbnail")
