"""A user's own models as probes to score. Each gets an index of its own in the cache."""

import shutil
from collections.abc import Collection, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from nearpix.retrieval import Archive
from nearpix.retrieval.encoders.own import OwnModel
from nearpix.retrieval.measures import spaces
from nearpix.retrieval.names import folded


def find(
    probes: Collection[str], given: Sequence[Path], index: Path | None, scratch: Path
) -> dict[str, Path]:
    """The file of each of `probes` that is a stem: among those `given`, or else in the index.

    The index is only read. What it holds is written to the folder `scratch`.
    """
    files, archive = {folded(file.stem): file for file in given}, Archive(index)
    wanted = set(map(folded, probes)) - files.keys() - spaces.SPACES.keys()
    for model in archive.settings.own if wanted and archive.catalogue.exists() else ():
        if folded(model.name) in wanted:
            files[folded(model.name)] = _taken_out(archive, model, scratch)
    return {name: files[folded(name)] for name in probes if folded(name) in files}


def _taken_out(archive: Archive, model: OwnModel, folder: Path) -> Path:
    if model.graph is not None:
        return shutil.copyfile(model.graph, folder / f"{model.name}.onnx")
    images = archive.galleries.current(spaces.of_own(model)).source
    records = spaces.own_records(model, partial(images.read, images.paths.rows))
    vectors = records["parts"] * records["weights"][..., None] if model.parts else records["vector"]
    file = folder / f"{model.name}.npz"
    np.savez(file, path=[*map(str, images.paths.every())], vector=vectors)
    return file
