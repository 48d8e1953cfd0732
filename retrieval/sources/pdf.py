"""Reading a PDF's pages as a viewer shows them, with PDFium."""

import math
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any, BinaryIO

from nearpix.index.records import Metadata
from nearpix.retrieval.sources import decoding, metadata, shots
from nearpix.retrieval.sources.decoding import Picture
from nearpix.retrieval.sources.formats import MAX_PIXELS, ImageError, MissingExtraError
from nearpix.retrieval.sources.reading import MAX_ITEMS, Decoded, Opener, Reading

DPI = 150
_POINTS_AN_INCH = 72
# Small print is drawn larger than needed and then reduced, as it is in a scan or a screenshot.
_OVERSAMPLING = 9
_MOST_DRAWN_PIXELS = 36_000_000
# PDFium allows one call at a time in a process, even on different documents. The lock is
# re-entrant because the garbage collector may close a document in the middle of another's call.
_PDFIUM = threading.RLock()


def read(opener: Opener, pixels: int) -> Reading:
    """Its pages, but for the blank ones."""
    with _opened(opener) as document, _PDFIUM:
        made = _creation_date(document)
    notes: list[str] = []
    return Reading(Metadata("page", metadata.date(made)), _pages(opener, pixels, notes), notes)


def page_at(opener: Opener, page: int, pixels: int) -> Picture:
    """One page, counted from 1."""
    with _opened(opener) as document:
        return _drawn(document, page, pixels)


def _creation_date(document: Any) -> str:
    """From "D:20190601123000+02'00'", the local time as "2019-06-01 12:30:00"."""
    try:
        text = document.get_metadata_value("CreationDate").removeprefix("D:")
    except UnicodeError:
        return ""
    return f"{text[:4]}-{text[4:6]}-{text[6:8]} {text[8:10]}:{text[10:12]}:{text[12:14]}"


def _pages(opener: Opener, pixels: int, notes: list[str]) -> Iterator[Decoded]:
    left_out: dict[str, list[int]] = {}
    with _opened(opener) as document:
        with _PDFIUM:
            total = len(document)
        for page in range(1, min(total, MAX_ITEMS) + 1):
            try:
                picture = _drawn(document, page, pixels)
            except ImageError as error:
                left_out.setdefault(str(error), []).append(page)
                continue
            if shots.is_blank(shots.sketch(picture)):
                left_out.setdefault("the page is blank", []).append(page)
            else:
                yield Decoded(picture, page)
    if sum(map(len, left_out.values())) == min(total, MAX_ITEMS):
        raise ImageError(" or ".join(left_out).replace("the page", "every page", 1))
    for cause, pages in left_out.items():
        others = f" and {len(pages) - 1} more were" if pages[1:] else " was"
        notes.append(f"page {pages[0]}{others} left out: {cause}")
    if total > MAX_ITEMS:
        notes.append(f"only {MAX_ITEMS:,} of its {total:,} pages were read, which is the limit")


def _drawn(document: Any, number: int, pixels: int) -> Picture:
    from pypdfium2 import PdfiumError

    try:
        with _PDFIUM, closing(document[number - 1]) as page:
            width, height = (max(1, round(s * DPI / _POINTS_AN_INCH)) for s in page.get_size())
            if width * height > MAX_PIXELS:
                raise ImageError(
                    f"the page is over the limit of {MAX_PIXELS // 10**6} megapixels at {DPI} dpi"
                )
            drawn = min(_OVERSAMPLING * pixels, _MOST_DRAWN_PIXELS, width * height)
            scale = DPI / _POINTS_AN_INCH * math.sqrt(drawn / (width * height))
            with closing(page.render(scale=scale)) as bitmap:
                image = bitmap.to_pil().convert("RGB")
    except (PdfiumError, ValueError, OverflowError) as error:
        raise ImageError("the page is damaged") from error
    return Picture(decoding.from_pillow(image, pixels).image, width, height)


@contextmanager
def _opened(opener: Opener) -> Iterator[Any]:
    with opener() as file:
        with _PDFIUM:
            document = _document(file)
        try:
            yield document
        finally:
            with _PDFIUM:
                document.close()


def _document(file: BinaryIO) -> Any:
    try:
        import pypdfium2
    except ImportError:
        raise MissingExtraError("PDF", "pdf") from None
    raw = pypdfium2.raw
    try:
        document = pypdfium2.PdfDocument(file)
    except pypdfium2.PdfiumError as error:
        raise ImageError(f"the PDF {_fault(file)}") from error
    # With no JavaScript platform in these settings, no build of PDFium runs a script.
    if document.get_formtype() == raw.FORMTYPE_ACRO_FORM:
        document.init_forms(raw.FPDF_FORMFILLINFO(version=2))
    return document


def _fault(file: BinaryIO) -> str:
    """Why it did not open. To pypdfium2, a PDF of no pages has the error of an earlier file."""
    from pypdfium2 import internal, raw

    access, _callback = internal.get_bufreader(file)
    if document := raw.FPDF_LoadCustomDocument(access, None):
        raw.FPDF_CloseDocument(document)
        return "has no pages"
    if raw.FPDF_GetLastError() in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY):
        return "is encrypted, and needs a password"
    return "is damaged or cut short"
