"""A PDF's pages, as a viewer shows them."""

import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

import pytest
from media import book, distance, read, written_pdf
from PIL import Image
from support import drawing

from nearpix.retrieval.sources import pdf
from nearpix.retrieval.sources.formats import ImageError, MissingExtraError

WHITE = Image.new("RGB", (160, 120), "white")


def one_page(*more, page="/MediaBox [0 0 72 144]", catalogue="", trailer=""):
    return written_pdf(
        f"<</Type/Catalog /Pages 2 0 R {catalogue}>>",
        "<</Type/Pages /Kids [3 0 R] /Count 1>>",
        f"<</Type/Page /Parent 2 0 R {page}>>",
        *more,
        trailer=trailer,
    )


def filled(colour):
    ink = f"{colour} rg 0 0 72 72 re f"
    return f"<</Subtype/Form /BBox [0 0 72 72] /Length {len(ink)}>>\nstream\n{ink}\nendstream"


def test_pages_count_from_one_and_blank_ones_are_left_out(tmp_path, monkeypatch):
    file = book(tmp_path / "a.pdf", [WHITE, drawing(1), WHITE, drawing(2, (90, 200))])
    metadata, found, notes = read(file)
    assert (metadata.kind, notes) == (
        "page",
        ["page 1 and 1 more were left out: the page is blank"],
    )
    assert [(p.page, p.picture.width, p.picture.height) for p in found] == [
        (2, 160, 120),
        (4, 90, 200),
    ]
    assert distance(found[0].picture.image, drawing(1)) < 6
    monkeypatch.setattr(pdf, "MAX_ITEMS", 2)
    assert read(file)[2][-1] == "only 2 of its 4 pages were read, which is the limit"


def test_forms_annotations_and_turns_are_shown():
    data = one_page(
        "<</Subtype/Stamp /Rect [0 0 72 72] /AP <</N 6 0 R>>>>",
        "<</Subtype/Widget /FT/Tx /T(name) /F 4 /Rect [0 72 72 144] /AP <</N 7 0 R>>>>",
        filled("1 0 0"),
        filled("0 0 1"),
        "<</CreationDate (D:20190601123000+02'00')>>",
        page="/MediaBox [0 0 72 144] /Rotate 90 /Annots [4 0 R 5 0 R]",
        catalogue="/AcroForm <</Fields [5 0 R]>>",
        trailer="/Info 8 0 R",
    )
    metadata, ((picture, _, _),), _ = read(b"A mail server's header\n" + data, "a.pdf")
    assert (metadata.taken, picture.width, picture.height) == (
        datetime(2019, 6, 1, 12, 30),
        300,
        150,
    )
    left, right = (picture.image.getpixel((x, 75)) for x in (75, 225))
    assert (left, right) == ((255, 0, 0), (0, 0, 255))


LOCK = f"<</Filter/Standard /V 1 /R 2 /P -4 /O <{'ab' * 32}> /U <{'cd' * 32}>>>"


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (one_page(LOCK, trailer="/Encrypt 4 0 R /ID [<00> <00>]"), "needs a password"),
        (written_pdf("<</Pages 2 0 R>>", "<</Type/Pages /Kids [] /Count 0>>"), "PDF has no pages"),
        (one_page(), "every page is blank"),
        (one_page(page="/MediaBox [0 0 14400 14400]"), "over the limit of 300 megapixels"),
        (one_page()[:60], "damaged or cut short$"),
    ],
    ids=["encrypted", "empty", "blank", "huge", "cut"],
)
def test_a_refusal_gives_its_cause(data, cause):
    with pytest.raises(ImageError, match=cause):
        read(data)


def test_threads_can_read_at_once(tmp_path):
    files = [book(tmp_path / f"{n}.pdf", [drawing(n), drawing(n + 9)]) for n in range(4)]

    def pixels(file):
        return [item.picture.image.tobytes() for item in read(file)[1]]

    with ThreadPoolExecutor(8) as threads:
        assert list(threads.map(pixels, files * 25)) == list(map(pixels, files)) * 25


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "pypdfium2", None)
    with pytest.raises(MissingExtraError, match=r"\[pdf\]"):
        read(one_page())
