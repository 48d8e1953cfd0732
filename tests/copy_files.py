"""Folders of copies, and what `Archive.duplicates` makes of them."""

import shutil

from support import PHOTOS, photo

from nearpix.retrieval import Archive


def indexed(folder):
    (archive := Archive()).ingest(folder, probes="classic")
    return archive


def kinds(groups):
    return [dict(zip((p.name for p in g.paths), g.kinds, strict=True)) for g in groups]


def put(source, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    return shutil.copy(source, path)


def with_half(folder, name="a", image=None):
    (image := image or photo(PHOTOS[2], 320)).save(folder / f"{name}.png")
    image.reduce(2).save(folder / f"{name} half.png")
