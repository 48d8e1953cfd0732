"""A report's folder: one page, with its pictures, its tables as CSV, and how it was made."""

import json
import os
import platform
from collections.abc import Mapping
from importlib import metadata, resources
from pathlib import Path
from typing import Any

import jinja2
from PIL import Image

from nearpix.index.errors import NearpixError
from nearpix.retrieval.drawing import pictures
from nearpix.retrieval.text import printable, write_csv

RECORD = "run.json"
_LIBRARIES = (
    "nearpix numpy numba pillow opencv-python-headless onnxruntime hnswlib duckdb scikit-learn"
)


def check_folder(folder: Path) -> None:
    """Refuse a `folder` that holds anything but an earlier report."""
    if folder.exists() and not (folder / RECORD).is_file() and any(folder.iterdir()):
        raise NearpixError(f"{folder} holds other files; give --report a new or empty folder")


class Page:
    """A report being written. It replaces any earlier one in `folder`.

    `title` heads the page. `record` says how the run was made, and is saved as `RECORD`.
    """

    def __init__(self, folder: Path, title: str, record: Mapping[str, Any]) -> None:
        check_folder(folder)
        folder.mkdir(parents=True, exist_ok=True)
        self.folder, self._title = folder, title
        versions = {name: metadata.version(name) for name in _LIBRARIES.split()}
        self._record = {**record, "versions": {"python": platform.python_version(), **versions}}
        self._sections: list[dict[str, Any]] = []
        self._files: list[str] = []
        if (folder / RECORD).is_file():
            self._remove_earlier()
        self._write_record()

    def file(self, name: str) -> Path:
        """The path for one more of the report's files, called `name`."""
        self._files.append(name)
        return self.folder / name

    def csv(self, name: str, header: list[str], rows: list[list[Any]]) -> None:
        """Write `header` and `rows` to the file `name`."""
        with open(self.file(name), "w", encoding="utf-8", newline="") as file:
            write_csv(file, [header, *rows])

    def table(self, heading: str, note: str, header: list[str], rows: list[list[Any]]) -> None:
        """Add a section with `heading` and `note`, which shows `rows` under `header`."""
        self._sections.append({"heading": heading, "note": note, "header": header, "rows": rows})

    def picture(self, heading: str, note: str, name: str, picture: Image.Image) -> None:
        """Add a section with `heading` and `note`, which shows `picture`, saved as `name`."""
        pictures.save(picture, self.file(name))
        self._sections.append({"heading": heading, "note": note, "picture": name})

    def finish(self) -> Path:
        """Write the page, and return its path."""
        template = resources.files("nearpix.eval").joinpath("page.html").read_text("utf-8")
        html = (
            jinja2.Environment(autoescape=True)
            .from_string(template)
            .render(
                title=self._title,
                sections=self._sections,
                files=[*self._files, RECORD],
                record=json.dumps(self._record, indent=2, default=os.fspath),
                text=lambda value: printable(str(value)),
            )
        )
        self.file("index.html").write_text(html, "utf-8")
        self._write_record()
        return self.folder / "index.html"

    def _write_record(self) -> None:
        record = {**self._record, "report_files": self._files}
        (self.folder / RECORD).write_text(json.dumps(record, indent=2, default=os.fspath))

    def _remove_earlier(self) -> None:
        try:
            earlier = set(json.loads((self.folder / RECORD).read_bytes())["report_files"])
        except (ValueError, KeyError, TypeError):
            raise NearpixError(
                f"{self.folder / RECORD} is not nearpix's; choose another folder"
            ) from None
        for path in self.folder.iterdir():
            if path.name in earlier:
                path.unlink()
