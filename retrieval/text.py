"""Names and labels, made safe to show."""

import csv
import os
import re
from collections.abc import Iterable, Sequence
from typing import IO

# Control characters, line and direction marks, and the stand-ins for bytes that are not UTF-8.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str | os.PathLike[str]) -> str:
    """One line that a terminal will show and not obey, with escapes for the rest."""

    def escape(match: re.Match[str]) -> str:
        code = ord(match[0])
        return f"\\x{code & 255:02x}" if 0xDC80 <= code <= 0xDCFF else ascii(match[0])[1:-1]

    return _UNSAFE.sub(escape, os.fspath(text))


def write_csv(file: IO[str], rows: Iterable[Sequence[object]]) -> None:
    """Text that a spreadsheet would take for a formula gets a leading apostrophe."""

    def cell(value: object) -> object:
        if not isinstance(value, str | os.PathLike):
            return value
        text = printable(value)
        # Some spreadsheets split at semicolons, and would start a cell there.
        return re.sub(r"(^|;)(?=\s*\"*[-+=@])", r"\1'", text)

    csv.writer(file, lineterminator="\n").writerows([*map(cell, row)] for row in rows)
