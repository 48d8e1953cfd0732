"""Results go to stdout, and messages to stderr. A name stays text in both."""

import json
import logging
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from nearpix.retrieval.text import printable, write_csv


def say(message: str) -> None:
    print(printable(message), file=sys.stderr)


class Messages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(record.getMessage())


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def print_json(value: Mapping[str, Any]) -> None:
    print(json.dumps(value, default=os.fspath, allow_nan=False))


def print_paths(paths: Iterable[Path], null: bool) -> None:
    """Exact bytes, but for a name that would pass for two lines, or that a terminal would obey."""
    sys.stdout.flush()
    for path in paths:
        plain = null or not (sys.stdout.isatty() or re.search("[\x00-\x1f\x7f]", str(path)))
        sys.stdout.buffer.write(os.fsencode(path if plain else printable(path)))
        sys.stdout.buffer.write(b"\0" if null else b"\n")


def print_rows(style: str, header: Sequence[str] | None, rows: Sequence[Sequence[Any]]) -> None:
    """As CSV, or as a table whose numbers line up."""
    lines = [header, *rows] if header else rows
    if style == "csv":
        write_csv(sys.stdout, lines)
        return
    cells = [[_cell(value) for value in line] for line in lines]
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


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.3f}"
    return "-" if value is None else printable(str(value))


@contextmanager
def progress(task: str) -> Iterator[Callable[[int, int], None]]:
    """A bar on a terminal, from its first report. Cron's mail and logs get none."""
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
