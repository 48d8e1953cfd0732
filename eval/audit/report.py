"""An audit as a page, with a sheet of pictures for each problem."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from nearpix.eval.audit.findings import COLUMNS, PROBLEMS, Audit, Finding
from nearpix.eval.page import Page
from nearpix.retrieval.drawing import pictures
from nearpix.retrieval.drawing.pictures import Tile

MOST_SHOWN = 60  # Of each problem. The CSV has them all.
_ACROSS = 6
_BESIDE = {
    "label": "Beside each is the nearest image that has the likelier label.",
    "leak": "Beside each is the image that it repeats.",
    "copy": "Beside each is the image that it repeats.",
}


def write(audit: Audit, folder: Path) -> Path:
    """Write the report into `folder`, which must be new, empty or an earlier report's.

    Returns the page's path.
    """
    data = audit.data
    record = {"dataset": data.root, "layout": data.layout, "settings": vars(audit.archive.settings)}
    page = Page(folder, f"Audit of {data.root.name}", record)
    page.csv("findings.csv", COLUMNS, [list(vars(one).values()) for one in audit.findings])
    by_problem = {name: [f for f in audit.findings if f.problem == name] for name in PROBLEMS}
    counts = [[name, len(found), PROBLEMS[name]] for name, found in by_problem.items()]
    note = " ".join([audit.summary(), *audit.notes])
    page.table("Summary", note, ["problem", "findings", "meaning"], counts)
    artist = _Artist(audit)
    for problem, found in by_problem.items():
        if not (shown := found[:MOST_SHOWN]):
            continue
        note = f"{PROBLEMS[problem]} {_BESIDE.get(problem, '')}"
        page.picture(problem.capitalize(), note, f"{problem}.png", artist.sheet(shown))
        rows = [[artist.name(f.path), f.sureness, f.why, artist.name(f.other)] for f in shown]
        header = ["image", "sureness", "why", "repeats"][: 4 if shown[0].other else 3]
        note = f"The surest {len(shown)} of {len(found):,}; findings.csv has them all."
        page.table(
            f"{problem.capitalize()}: the list", note, header, [r[: len(header)] for r in rows]
        )
    return page.finish()


class _Artist:
    """Draws findings from the stored thumbnails, so that no file is read again."""

    def __init__(self, audit: Audit) -> None:
        self._data, self._labels = audit.data, audit.data.labelled()
        self._named = {one.path for one in audit.findings}
        self._images = audit.archive.images()
        table = self._images.paths
        self._rows = dict(zip(table.every(), table.rows.tolist(), strict=True))

    def name(self, path: Path | None) -> str | None:
        return None if path is None else path.relative_to(self._data.root).as_posix()

    def sheet(self, findings: Sequence[Finding]) -> Image.Image:
        tiles = []
        for one in findings:
            tiles.append(self._tile(one.path, pictures.RED))
            if one.problem in _BESIDE:
                other = one.other or self._example(one)
                tiles.append(self._tile(other) if other else Tile(pictures.card(one.why), "", ""))
        return pictures.contact_sheet(
            [tiles[i : i + _ACROSS] for i in range(0, len(tiles), _ACROSS)]
        )

    def _example(self, finding: Finding) -> Path | None:
        """The nearest image with the likelier label, of those against which nothing was found."""
        paths = [p for p, label in self._labels.items() if label == finding.likelier]
        if not (paths := [path for path in paths if path not in self._named]):
            return None
        rows = np.array([self._rows[path] for path in (finding.path, *paths)])
        vectors = self._images.snapshot.vectors(rows)
        return paths[int(np.argmax(vectors[1:] @ vectors[0]))]

    def _tile(self, path: Path, frame: str | None = None) -> Tile:
        name, label = str(self.name(path)), self._labels[path]
        if path not in self._rows:
            return Tile(pictures.card("cannot be read"), name, label, frame)
        jpeg = self._images.read(np.array([self._rows[path]]), "thumbnail").records.tobytes()
        return Tile(jpeg, name, label, frame)
