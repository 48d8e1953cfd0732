"""Reading an image file: its metadata, and each of its pages or slices."""

from collections.abc import Iterator
from functools import reduce

from nearpix.index.records import Metadata
from nearpix.retrieval.sources import decoding, early_cameras, formats, metadata
from nearpix.retrieval.sources.formats import MAX_PAGES, ImageError, MissingExtraError
from nearpix.retrieval.sources.picture import Still
from nearpix.retrieval.sources.reading import Decoded, Reading


def read(data: bytes, name: str, pixels: int, page: int | None = None) -> Reading:
    """Its items, each reduced to no fewer than `pixels`. With `page`, from 1, only that one.

    A page that cannot be decoded is left out, with a note.

    Raises:
        ImageError: The header cannot be read, or there is no such `page`. The items raise it if
            none of them can be decoded.
    """
    with decoding.explaining(data):
        still = decoding.open_still(data, name, pixels)
    if page is not None and not 1 <= page <= still.pages:
        raise ImageError(f"there is no page {page}: the last is {still.pages}")
    known = reduce(metadata.merged, (metadata.of_tags(*tags) for tags in still.tags), Metadata())
    known = metadata.merged(known, early_cameras.of_jpeg(data))
    notes = [formats.CUT_SHORT] if still.cut_short or formats.is_cut_short(data) else []
    if page is None and still.pages > MAX_PAGES:
        notes.append(f"only its first {MAX_PAGES} {still.kind}s were read, which is the limit")
    wanted = range(1, min(still.pages, MAX_PAGES) + 1) if page is None else range(page, page + 1)
    return Reading(known._replace(kind=still.kind), _items(still, data, wanted, notes), notes)


def _items(still: Still, data: bytes, wanted: range, notes: list[str]) -> Iterator[Decoded]:
    failures: list[tuple[int, str]] = []
    for page in wanted:
        try:
            with decoding.explaining(data):
                picture = still.decode(page - 1)
        except ImageError as error:
            if isinstance(error, MissingExtraError) or len(failures) + 1 == len(wanted):
                raise
            failures.append((page, str(error)))
        else:
            yield Decoded(picture, page if still.pages > 1 else None)
    if failures:
        (page, cause), more = failures[0], len(failures) - 1
        which = f"and {more} more are" if more else "is"
        notes.append(f"{still.kind} {page} {which} left out: {cause}")
