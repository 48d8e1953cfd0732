"""A CSV of file names and labels, as a spreadsheet saves it."""

import csv
import io
import sys
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from nearpix.index.errors import NearpixError
from nearpix.retrieval.names import Names, folded
from nearpix.retrieval.sources.formats import SUFFIXES

LABEL_HEADINGS = ("label", "labels", "class", "classname", "category", "target")
MOST_BYTES = 256 << 20

Row = tuple[int, list[str]]
"""A line's number, and its cells."""


def find_table(root: Path, paths: Sequence[Path]) -> Path | None:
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


def read(table: Path, root: Path, paths: Sequence[Path]) -> dict[Path, str]:
    """The label of each image that the CSV `table` lists, among the `paths` under `root`.

    Labels that differ only in case or spacing are one class.
    """
    names = Names(root, paths)
    rows, file_column = _rows(table, names)
    first = next(i for i, (_, cells) in enumerate(rows) if _is_entry(cells[file_column], names))
    heading = rows[first - 1][1] if first else None
    label_column = _label_column(table, heading, rows[first:], file_column)
    # Headings limit a row's width. A line that leaves either column empty is only a title.
    width = (
        1 + max(i for i, title in enumerate(heading) if title)
        if heading and heading[label_column] and heading[file_column]
        else sys.maxsize
    )
    labelled: dict[Path, str] = {}
    spellings: dict[str, str] = {}
    for line, cells in rows[first:]:
        if cells == heading or (cells[0].startswith("#") and not names.find(cells[0])):
            continue
        where, name, label = f"{table}, line {line}", cells[file_column], cells[label_column]
        if any(cells[width:]):
            raise NearpixError(
                f"{where}: there are more cells than headings; quote a label with a comma"
            )
        if "\n" in label:
            raise NearpixError(f"{where}: a label runs over several lines; is a quote unclosed?")
        found = names.find(name)
        if len(found) != 1:
            count = f"{len(found)} images are" if found else "no image is"
            raise NearpixError(f"{where}: {count} called {name!r}; give its path within {root}")
        if not folded(label):
            raise NearpixError(f"{where}: {name} has no label; add one, or remove the line")
        label = spellings.setdefault(folded(label), " ".join(label.split()))
        if labelled.setdefault(found[0], label) != label:
            raise NearpixError(f"{where}: {name} was already labelled {labelled[found[0]]!r}")
    return labelled


def _rows(table: Path, names: Names) -> tuple[list[Row], int]:
    """The rows, under the separator that makes one column name the most images, and that column."""
    if table.stat().st_size > MOST_BYTES:
        raise NearpixError(f"{table} is over the limit of {MOST_BYTES >> 20} MiB for labels")
    try:
        text = table.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise NearpixError(f"{table} is not UTF-8 text; save it as CSV UTF-8") from None
    best: tuple[int, list[Row], int] = 0, [], 0
    for separator in ",;\t|":
        reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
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
            f"{table} needs a column that names the images beside it and a column of labels, "
            "saved as CSV UTF-8"
        )
    return best[1], best[2]


def _is_entry(cell: str, names: Names) -> bool:
    """A name with an image's suffix counts even if it is misspelt, so that it gets its error."""
    return bool(names.find(cell)) or cell.lower().endswith(SUFFIXES)


def _label_column(table: Path, heading: list[str] | None, rows: list[Row], file_column: int) -> int:
    """The only column with a heading such as "label", or else the only other column."""
    if not any(cell for _, cells in rows for i, cell in enumerate(cells) if i != file_column):
        raise NearpixError(f"{table} names images but gives no labels")
    others = sorted(
        {i for _, cells in rows for i, cell in enumerate(cells) if cell} - {file_column}
    )
    titles = ["".join(filter(str.isalpha, folded(cell))) for cell in heading or ()]
    named = [i for i in others if titles and titles[i] in LABEL_HEADINGS]
    for choice in (named, others, [i for i in named if titles[i] == "label"]):
        if len(choice) == 1:
            return choice[0]
    raise NearpixError(f"cannot tell which column of {table} has the labels; head just one 'label'")
