"""What every task of `eval` gives back, and the report that is written from it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from nearpix.eval.page import Page
from nearpix.eval.tables import Table
from nearpix.retrieval.sources import hashing


@dataclass(frozen=True)
class Outcome:
    """`lines` are for JSON. `files` has each file's label. `illustrate` adds to a report.

    `further` has the tables that follow the main one, by their headings.
    """

    title: str
    lines: list[dict[str, Any]]
    table: Table
    files: Mapping[Path, str]
    record: Mapping[str, Any]
    note: str = ""
    detail: Table | None = None
    further: Mapping[str, Table] = field(default_factory=dict)
    illustrate: Callable[[Page], None] = lambda page: None

    def write(self, folder: Path) -> Path:
        """Returns the page's path."""
        page = Page(folder, self.title, self.record)
        page.table("Results", self.note, *self.table)
        page.csv("results.csv", *self.table)
        files = [[path, label, hashing.sha256(path)] for path, label in self.files.items()]
        page.csv("files.csv", ["file", "label", "sha256"], files)
        for heading, table in self.further.items():
            page.table(heading, "", *table)
            page.csv(f"{heading.lower().replace(' ', '-')}.csv", *table)
        if self.detail:
            page.table("By class", "", *self.detail)
            page.csv("classes.csv", *self.detail)
        self.illustrate(page)
        return page.finish()
