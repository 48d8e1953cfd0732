"""Reading the text files that come with a data set."""

from pathlib import Path

from nearpix.index.errors import NearpixError

MOST_BYTES = 256 << 20


def read(file: Path) -> str:
    """As editors and Excel save it: with a byte order mark, in UTF-8, or in Windows-1252."""
    from bs4 import UnicodeDammit

    if file.stat().st_size > MOST_BYTES:
        raise NearpixError(f"{file} is over the limit of {MOST_BYTES >> 20} MiB for labels")
    # It would take an empty file for one that it has failed to decode.
    text = UnicodeDammit(file.read_bytes() or b"\n", user_encodings=["utf-8", "windows-1252"])
    return text.unicode_markup or ""


def lines(file: Path) -> list[tuple[str, str]]:
    """Each line that is not blank, after a note of where it stands, for errors."""
    numbered = enumerate(read(file).splitlines(), 1)
    return [(f"{file}, line {number}", line.strip()) for number, line in numbered if line.strip()]
