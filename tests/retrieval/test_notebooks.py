"""Batches of queries, and rankings as thumbnails and as tables."""

import base64
import os
from datetime import datetime
from html.parser import HTMLParser

import pandas
import polars
import pytest
from support import crop, drawing, shoot

from nearpix.retrieval import NearpixError, Query, UsageError
from nearpix.retrieval.search import filters, notebook


def test_a_batch_gives_what_a_loop_does(learned, classes):
    cat = classes / "chelsea/chelsea0.jpg"
    queries = [
        *(Query(crop("coffee.png", seed), top=4) for seed in range(100, 104)),
        Query(cat, include_self=False, under=classes / "chelsea"),
        Query(cat, measure="tnm", under=classes / "rocket"),
        Query(cat, box=(10, 10, 90, 90), fold=True),
        Query(text="a rocket"),
        Query(vector=learned.vectors().vectors[3]),
        Query(under=classes / "coffee"),
    ]
    batch = learned.search_many(iter(queries))
    assert list(map(list, batch)) == [list(learned.search(query)) for query in queries]


def test_a_batch_resolves_a_filter_once_and_fails_as_a_loop_does(archive, photos, monkeypatch):
    calls, mask = [], filters.mask
    monkeypatch.setattr(filters, "mask", lambda *given: calls.append(1) or mask(*given))
    found = archive.query_many(archive.paths(), where="width > 0", top=1)
    assert ([one[0].path for one in found], len(calls)) == (archive.paths(), 1)
    assert archive.query_many([]) == []
    with pytest.raises(NearpixError, match=r"first\.png"):
        archive.query_many([drawing(1), photos / "first.png", photos / "second.png"])
    with pytest.raises(UsageError, match="list of images"):
        archive.query_many(photos / "0.png")


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.texts.append(data)


def test_a_ranking_shows_its_thumbnails_and_names_stay_text(archive, photos, monkeypatch):
    name = "\"'><script>{x}&amp;.png"
    drawing(9).save(photos / name)
    archive.ingest()
    ranking = archive.query(photos / name)
    page = Page(ranking._repr_html_())
    assert {tag for tag, _ in page.tags} == {"div", "figure", "img", "figcaption", "b", "br"}
    assert page.texts[:2] == ["1. score 1.000", name]
    images = [attributes for tag, attributes in page.tags if tag == "img"]
    assert images[0]["alt"] == name
    jpegs = [base64.b64decode(image["src"].partition(",")[2]) for image in images]
    assert jpegs == archive.thumbnails(ranking)
    monkeypatch.setattr(notebook, "MOST_SHOWN", 2)
    for other in (archive.outliers(), archive.query(kind="photo"), ranking.only(slice(7))):
        assert Page(other._repr_html_()).texts[4:] == ["The first 2 of 7 results."]
    assert archive.query(drawing(50), threshold=1)._repr_html_() == "<p>No results.</p>"


@pytest.mark.parametrize("library", [pandas, polars])
def test_a_ranking_is_a_table(archive, photos, library):
    shoot(photos / os.fsdecode(b"caf\xe9.jpg"), 9, taken="2019:06:01 12:00:00")
    (photos / "copy.png").write_bytes((photos / "0.png").read_bytes())
    archive.ingest()
    ranking = archive.query(drawing(9), fold=True)
    frame = library.DataFrame(ranking.table())
    assert list(frame["rank"]) == [1, 2, 3, 4, 5, 6, 7]
    assert list(frame["score"]) == ranking.scores.tolist()
    assert frame["path"][0] == f"{photos}/caf\\xe9.jpg"
    assert frame["taken"][0] == datetime(2019, 6, 1, 12)
    assert sum(map(len, frame["copies"])) == 1
    empty = library.DataFrame(archive.query(drawing(50), threshold=1).table())
    assert (len(empty), list(empty.columns)) == (0, list(frame.columns))
