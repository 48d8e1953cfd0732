"""Results go to stdout, and messages to stderr. A name stays text in both."""

import csv
import io
import json
import logging
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any

from nearpix.retrieval.text import printable, write_csv

# Control characters, and the others at which some programs split lines.
_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029]")


def say(message: str) -> None:
    """Print `message` as one line on stderr."""
    print(printable(message), file=sys.stderr)


class Messages(logging.Handler):
    """Prints the library's log records as messages."""

    def emit(self, record: logging.LogRecord) -> None:
        say(record.getMessage())


def counted(count: int, noun: str) -> str:
    """`count` and `noun`, as in "1 file" or "2,000 files"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def print_json(value: Mapping[str, Any]) -> None:
    """Print `value` as one line of JSON, in ASCII."""
    print(json.dumps(value, default=_as_json, allow_nan=False))


def _as_json(value: Path | datetime) -> str:
    return value.isoformat() if isinstance(value, datetime) else os.fspath(value)


def path_text(path: Path, escape: Callable[[str], str] = printable) -> str:
    """Text to print for a path, which is never the name of another file.

    Args:
        path: The file that is meant.
        escape: What will be done to the text to make it safe to show. If the outcome is another
            file's real name, "(escaped)" is added until it is not.
    """
    text = escape(str(path))
    while text != str(path) and os.path.lexists(text):
        text += "(escaped)"
    return text


def print_paths(paths: Iterable[Path], null: bool) -> None:
    """Exact bytes, but for a name that would pass for two lines, or that a terminal would obey.

    Args:
        paths: Each is printed as it arrives.
        null: End each with a zero byte instead of a newline, and escape nothing.
    """
    sys.stdout.flush()
    for path in paths:
        exact = null or not (sys.stdout.isatty() or _CONTROLS.search(str(path)))
        sys.stdout.buffer.write(os.fsencode(path if exact else path_text(path)))
        sys.stdout.buffer.write(b"\0" if null else b"\n")


def print_rows(style: str, header: Sequence[str] | None, rows: Sequence[Sequence[Any]]) -> None:
    """Print rows of text, numbers and paths.

    Args:
        style: "csv", or anything else for a table whose numbers line up.
        header: The columns' names, if they are to be printed.
        rows: The values. On a terminal, a path in a table's last column is a link.
    """
    lines = [header, *rows] if header else rows
    if style == "csv":
        write_csv(sys.stdout, ([_csv_cell(value) for value in line] for line in lines))
        return
    cells = [[_table_cell(value) for value in line] for line in lines]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    numeric = [
        all(value is None or isinstance(value, int | float) for value in column)
        for column in zip(*(rows or lines), strict=True)
    ]
    for line, values in zip(cells, lines, strict=True):
        padded = map(lambda c, w, n: c.rjust(w) if n else c.ljust(w), line, widths, numeric)
        text, path = "  ".join(padded).rstrip(), values[-1]
        if isinstance(path, Path) and path.is_absolute() and sys.stdout.isatty():
            # OSC 8 makes the path a link. A terminal that does not know it ignores it.
            link = f"\x1b]8;;{path.as_uri()}\x1b\\{line[-1]}\x1b]8;;\x1b\\"
            text = text.removesuffix(line[-1]) + link
        print(text)


def _csv_cell(value: object) -> object:
    return path_text(value, _as_read_from_csv) if isinstance(value, Path) else value


def _as_read_from_csv(text: str) -> str:
    """With the escapes that `write_csv` adds, and the apostrophes that disarm a formula."""
    write_csv(file := io.StringIO(), [[text]])
    return next(csv.reader([file.getvalue()]))[0]


def _table_cell(value: object) -> str:
    if isinstance(value, Path):
        return path_text(value)
    if isinstance(value, float):
        return f"{value:.3f}"
    return "-" if value is None else printable(str(value))


@contextmanager
def progress(task: str) -> Iterator[Callable[[int, int], None]]:
    """Yield a function that takes how many steps are done, and how many there are.

    From its first call, a terminal shows a bar labelled `task`. Cron's mail and logs get none.
    """
    with ExitStack() as stack:
        bars: list[Any] = []

        def report(done: int, total: int) -> None:
            if not bars and sys.stderr.isatty():
                from rich import console, progress

                columns = *progress.Progress.get_default_columns(), progress.MofNCompleteColumn()
                bar = progress.Progress(
                    *columns,
                    console=console.Console(stderr=True),
                    transient=True,
                    redirect_stdout=False,
                )
                bars.append(stack.enter_context(bar))
                bar.add_task(task)
            for bar in bars:
                bar.update(bar.task_ids[0], completed=done, total=total)

        yield report
