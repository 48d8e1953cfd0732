"""A CSV of file names with labels or captions, as a spreadsheet saves it."""

import csv
import io
import logging
import re
import sys
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from nearpix.eval.datasets import captions, text_files
from nearpix.eval.datasets.dataset import Dataset
from nearpix.eval.datasets.subfolders import SPLITS
from nearpix.index.errors import NearpixError
from nearpix.retrieval.names import Names, folded
from nearpix.retrieval.sources.formats import SUFFIXES

LABEL_HEADINGS = ("label", "labels", "class", "classes", "classname", "category", "target", "tags")
CAPTION_HEADINGS = ("caption", "captions", "sentence", "comment", "description", "text")
SPLIT_HEADINGS = ("split", "set", "subset")
# With fewer of the images on several lines, a second label is more likely a slip than a layout.
LEAST_SHARE_REPEATED = 0.05
_log = logging.getLogger("nearpix")

Row = tuple[int, list[str]]
"""A line's number, and its cells."""


class Entry(NamedTuple):
    """A line that names an image. `where` it stands is for errors."""

    where: str
    path: Path
    cells: list[str]


def find(root: Path, paths: Sequence[Path]) -> Path | None:
    """The CSV in `root`, or in the one folder that holds all the sorted `paths`, if any."""
    in_one_folder = paths[0].parent == paths[-1].parent
    for folder in dict.fromkeys([root, paths[0].parent] if in_one_folder else [root]):
        tables = sorted(
            path
            for path in folder.iterdir()
            if path.suffix.lower() in (".csv", ".tsv") and not path.name.startswith((".", "~$"))
        )
        tables = [path for path in tables if path.stem.lower() == "labels"] or tables
        if len(tables) > 1:
            raise NearpixError(f"{folder} has several CSV files; name the one with the labels")
        if tables:
            return tables[0]
    return None


def read(table: Path, root: Path, paths: Sequence[Path]) -> Dataset:
    """The images that the CSV `table` lists, among the `paths` under `root`."""
    names = Names(root, paths)
    rows, file_column = _rows(table, names)
    first = next(i for i, (_, cells) in enumerate(rows) if _is_entry(cells[file_column], names))
    heading = rows[first - 1][1] if first else [""] * len(rows[0][1])
    titles = ["".join(filter(str.isalpha, folded(cell))) for cell in heading]
    body = [
        (line, cells)
        for line, cells in rows[first:]
        if cells != heading and not (cells[0].startswith("#") and not names.find(cells[0]))
    ]
    splits = _split_columns(titles, body)
    columns = _label_columns(table, titles, body, {file_column, *splits})
    # Headings limit a row's width. A line that leaves either column empty is only a title.
    is_headed = heading[columns[0]] and heading[file_column]
    width = 1 + max(i for i, title in enumerate(heading) if title) if is_headed else sys.maxsize
    entries = [
        _entry(f"{table}, line {line}", cells, file_column, width, names) for line, cells in body
    ]
    if len(columns) > 1:
        shown = {e.path: [heading[i] for i in columns if _is_marked(e, i)] for e in entries}
        data = Dataset.of(root, f"labels in {table.name}", shown)
    elif titles[columns[0]] in CAPTION_HEADINGS:
        data = captions.of(root, f"captions in {table.name}", _captions(entries, columns[0]))
    else:
        data = Dataset.of(root, f"labels in {table.name}", _labels(entries, columns[0]))
    given = {entry.path: _split(entry, column) for column in splits for entry in entries}
    return replace(data, splits=[given.get(path, "") for path in data.paths])


def _split_columns(titles: list[str], rows: list[Row]) -> list[int]:
    headed = (i for i, title in enumerate(titles) if title in SPLIT_HEADINGS)
    return [i for i in headed if any(folded(cells[i]) in SPLITS for _, cells in rows)]


def _split(entry: Entry, column: int) -> str:
    if (text := folded(entry.cells[column])) and text not in SPLITS:
        _log.warning("%s: %r is no known split, so the image is in none.", entry.where, text)
    return SPLITS.get(text, "")


def _mark(cell: str) -> float | None:
    """1, 0 or −1, from any way to write them. An empty cell is 0."""
    try:
        number = float({"": 0, "false": 0, "true": 1}.get(text := folded(cell), text))
    except ValueError:
        return None
    return number if number in (1, 0, -1) else None


def _is_marked(entry: Entry, column: int) -> bool:
    if (mark := _mark(entry.cells[column])) is None:
        raise NearpixError(f"{entry.where}: expected 1 or 0, not {entry.cells[column]!r}")
    return mark == 1


def _entry(where: str, cells: list[str], file_column: int, width: int, names: Names[Path]) -> Entry:
    if any(cells[width:]):
        raise NearpixError(f"{where}: there are more cells than headings; quote text with a comma")
    if len(found := names.find(name := cells[file_column])) != 1:
        count = f"{len(found)} images are" if found else "no image is"
        raise NearpixError(f"{where}: {count} called {name!r}; give its path within the data set")
    # A cell may hold a line break, but one that then names an image has swallowed a line.
    later_lines = (line for cell in cells for line in cell.splitlines()[1:])
    if any(names.find(word) for line in later_lines for word in re.split("[,;\t|]", line)):
        raise NearpixError(f"{where}: a cell runs over several lines; is a quote unclosed?")
    return Entry(where, found[0], cells)


def _captions(entries: list[Entry], column: int) -> dict[Path, list[str]]:
    texts: dict[Path, list[str]] = {}
    for where, path, cells in entries:
        if not folded(cells[column]):
            raise NearpixError(f"{where}: {path.name} has no caption; add one, or remove the line")
        texts.setdefault(path, []).append(cells[column])
    return texts


def _labels(entries: list[Entry], column: int) -> dict[Path, set[str]]:
    """Bars or semicolons divide several. Those that differ only in case or spacing are one."""
    labelled: dict[Path, set[str]] = {}
    spellings: dict[str, str] = {}
    repeated: dict[Path, str] = {}
    for where, path, cells in entries:
        written = [label for label in re.split("[|;]", cells[column]) if folded(label)]
        if not written:
            raise NearpixError(f"{where}: {path.name} has no label; add one, or remove the line")
        labels = {spellings.setdefault(folded(one), " ".join(one.split())) for one in written}
        if labelled.setdefault(path, labels) != labels:
            earlier = "|".join(sorted(labelled[path]))
            repeated.setdefault(path, f"{where}: {path.name} was already labelled {earlier!r}")
            labelled[path] |= labels
    if 0 < len(repeated) < max(2, LEAST_SHARE_REPEATED * len(labelled)):
        raise NearpixError(f"{next(iter(repeated.values()))}; to give it both, write one|other")
    return labelled


def _rows(table: Path, names: Names[Path]) -> tuple[list[Row], int]:
    """The rows, under the separator that makes one column name the most images, and that column."""
    text = text_files.read(table)
    best: tuple[int, list[Row], int] = 0, [], 0
    for separator in ",;\t|":
        reader = csv.reader(
            io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True
        )
        try:
            rows = [
                (reader.line_num, [cell.strip().rstrip("\0") for cell in cells]) for cells in reader
            ]
        except csv.Error:
            continue
        width = max((len(cells) for _, cells in rows), default=0)
        rows = [(line, cells + [""] * (width - len(cells))) for line, cells in rows if any(cells)]
        # Labels such as 1 and 2 can also be the names of images. They lose to the real names,
        # because a repeated cell counts once, and a name with a suffix counts twice.
        cells = {(i, cell) for _, cells in rows for i, cell in enumerate(cells)}
        hits = Counter[int]()
        for column, cell in cells:
            hits[column] += bool(names.find(cell)) * (1 + cell.lower().endswith(SUFFIXES))
        for column, count in hits.most_common(1):
            best = max(best, (count * (width > 1), rows, column), key=lambda choice: choice[0])
    if not best[0]:
        raise NearpixError(
            f"{table} needs a column that names the images beside it, and one of labels or captions"
        )
    return best[1], best[2]


def _is_entry(cell: str, names: Names[Path]) -> bool:
    """A name with an image's suffix counts even if it is misspelt, so that it gets its error."""
    return bool(names.find(cell)) or cell.lower().endswith(SUFFIXES)


def _label_columns(table: Path, titles: list[str], rows: list[Row], taken: set[int]) -> list[int]:
    """The one with a heading such as "label", or the only other, or a column of 0 and 1 a class."""
    filled = {i for _, cells in rows for i, cell in enumerate(cells) if cell}
    if not (others := sorted(filled - taken)):
        raise NearpixError(f"{table} names images but gives no labels")
    for headings in (["label"], LABEL_HEADINGS, ["caption"], CAPTION_HEADINGS):
        if len(named := [i for i in others if titles[i] in headings]) == 1:
            return named
        if named:
            break
    # A column that is mostly marks is one, so that its other cells get their errors.
    marks = {i: sum(_mark(cells[i]) is not None for _, cells in rows) for i in others if titles[i]}
    if len(others) == 1:
        return others
    if len(classes := [i for i in marks if 2 * marks[i] > len(rows)]) > 1:
        return classes
    raise NearpixError(f"cannot tell which column of {table} has the labels; head just one 'label'")
