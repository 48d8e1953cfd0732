"""How a user's own encoders and vectors join an index, and leave it.

Everything that can be refused is refused before the index changes.
"""

import logging
import os
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Literal

import numpy as np

from nearpix.index import files
from nearpix.index.arrays import chunks
from nearpix.index.catalogue import ENCODERS_FOLDER, Catalogue
from nearpix.index.errors import NearpixError, UsageError
from nearpix.index.records import Change
from nearpix.retrieval.description import own_descriptor
from nearpix.retrieval.descriptors import own_parts
from nearpix.retrieval.encoders import own_graph
from nearpix.retrieval.encoders.own import OwnModel
from nearpix.retrieval.encoders.own_graph import OwnGraph
from nearpix.retrieval.measures import probe_sets
from nearpix.retrieval.names import folded
from nearpix.retrieval.search.caches import Caches
from nearpix.retrieval.settings import Settings
from nearpix.retrieval.sources import decoding, hashing, samples
from nearpix.retrieval.text import printable
from nearpix.retrieval.vector_files import VectorFile

File = str | os.PathLike[str]
_COMMIT_BYTES = 16 << 20
_log = logging.getLogger("nearpix")


class OwnChanges:
    """The models that one ingest adds, which are read and tried here, and those that it drops."""

    def __init__(
        self,
        encoders: File | Iterable[File] = (),
        vectors: File | Iterable[File] = (),
        dropped: str | Iterable[str] = (),
    ) -> None:
        self._graphs = dict(map(_read_encoder, _each(encoders)))
        self._vectors = dict(map(_read_vectors, _each(vectors)))
        self._dropped = [dropped] if isinstance(dropped, str) else list(dropped)
        self._added = [*self._graphs, *self._vectors]
        names = [folded(name) for name in (*(one.name for one in self._added), *self._dropped)]
        self.are_any = bool(names)
        for name in names:
            if names.count(name) > 1:
                raise UsageError(f"{name} is named twice; a model is known by its file's stem")

    def amended(self, settings: Settings, index: Path) -> Settings:
        """`settings` with these changes. A model takes the place of one that has its name."""
        own = {folded(model.name): model for model in settings.own}
        for name in self._dropped:
            if own.pop(folded(name), None) is None:
                known = ", ".join(model.name for model in settings.own) or "none"
                raise UsageError(f"the index has no model {name!r} to drop; its own are: {known}")
        for model in self._added:
            old = own.setdefault(folded(model.name), model)
            if old != replace(model, name=old.name):
                _log.warning("%s is not the file that the index had, and replaces it.", model.name)
                own[folded(model.name)] = model
        return replace(settings, own=tuple(own.values())).kept_in(index)

    def check_paths(self, roots: Sequence[bytes], paths: Callable[[], Iterable[bytes]]) -> None:
        """Refuse a file of vectors that names none of the index's `paths`, or one of them twice."""
        for given in self._vectors.values():
            if not given.rows(_paths(roots), [*map(os.fsdecode, paths())]):
                raise NearpixError(
                    f"no path in {given.file} is an indexed image's, such as {given.names[0]}; "
                    "give whole paths, or paths within the folder that is ingested"
                )

    def keep_graphs(self, index: Path) -> None:
        """Copy the encoders into the index, which must not come to name one that it lacks."""
        for model, graph in self._graphs.items():
            path = model.kept_in(index).graph
            assert path is not None
            path.parent.mkdir(mode=0o700, exist_ok=True)
            with files.replacing(path) as draft:
                draft.write_bytes(graph)

    def store_vectors(self, catalogue: Catalogue, settings: Settings) -> None:
        """Give each listed file's vector to its first item."""
        if not self._vectors:
            return
        present = [f for f in catalogue.files().values() if f.content and not f.missing]
        contents = {os.fsdecode(file.path): file.content or 0 for file in sorted(present)}
        roots = _paths(catalogue.header().scope.roots)
        for added, given in self._vectors.items():
            model = next(one for one in settings.own if folded(one.name) == folded(added.name))
            version, rows = own_descriptor(model).under(settings), given.rows(roots, [*contents])
            # Identical files share one description: the earliest row's.
            by_item = {contents[path]: rows[path] for path in sorted(rows, key=lambda p: -rows[p])}
            at_once = max(1, _COMMIT_BYTES // own_parts.record(model.parts, model.values).itemsize)
            for items in chunks(np.array(sorted(by_item)), at_once):
                change, ids = Change(), items.tolist()
                records = own_parts.packed(given.vectors[[by_item[item] for item in ids]])
                change.descriptions[version] = dict(
                    zip(ids, records.view(f"V{records.itemsize}").tolist(), strict=True)
                )
                catalogue.commit(change)
            used = set(rows.values())
            unused = [name for row, name in enumerate(given.names) if row not in used]
            _tell(f"Paths in {given.file} that are of no indexed image", unused)
            lacking = [path for path, item in contents.items() if item not in by_item]
            _tell(f"Indexed files that have no vector in {given.file}", lacking)


def sweep(catalogue: Catalogue, kept: Collection[OwnModel]) -> None:
    """Remove the graphs and the snapshots of all models but these."""
    caches, graphs = Caches(catalogue), {model.kept_in(catalogue.folder).graph for model in kept}
    caches.discard(set(caches.own()) - {model.descriptor for model in kept})
    files.remove_drafts(catalogue.folder / ENCODERS_FOLDER)
    for path in set(catalogue.folder.glob(f"{ENCODERS_FOLDER}/*.onnx")) - graphs:
        with suppress(OSError):
            path.unlink()


def _read_encoder(file: Path) -> tuple[OwnModel, bytes]:
    _check_name(file)
    graph = own_graph.whole(file)
    loaded = OwnGraph(graph, str(file))
    photos = sorted(samples.folder().glob("*.jpg"))[:2]
    first, second = (loaded.run(decoding.decode(photo.read_bytes())) for photo in photos)
    if first.shape != second.shape:
        raise NearpixError(
            f"{file} gives the shape {first.shape} for one image and {second.shape} for another; "
            "pad its parts with rows of zeros"
        )
    model = _model(file, "encoder", hashing.sha256(graph), first.shape)
    if np.array_equal(first, second):
        raise NearpixError(f"{file} gives two unlike photos the same output; check its export")
    if loaded.has_open_size:
        _log.info("%s takes any size, and is given %s x %s.", file, loaded.width, loaded.height)
    if loaded.batch > 1:
        _log.info("%s would be %s times as fast with a batch of 1.", file, loaded.batch)
    if len(loaded.outputs) > 1:
        _log.info("%s has several outputs; the first, %s, is used.", file, loaded.outputs[0])
    return model, graph


def _read_vectors(file: Path) -> tuple[OwnModel, VectorFile]:
    _check_name(file)
    given = VectorFile.read(file)
    return _model(file, "vectors", hashing.sha256(file), given.vectors.shape[1:]), given


def _model(
    file: Path, kind: Literal["encoder", "vectors"], sha256: str, shape: tuple[int, ...]
) -> OwnModel:
    parts, values = (0, *shape)[-2:]
    if not (
        2 <= values <= own_parts.MOST_VALUES
        and parts <= own_parts.MOST_PARTS
        and parts * values <= own_parts.MOST_NUMBERS
    ):
        raise NearpixError(
            f"{file} gives an image the shape {shape}, but the limits are 2 to "
            f"{own_parts.MOST_VALUES:,} values, {own_parts.MOST_PARTS:,} parts, and "
            f"{own_parts.MOST_NUMBERS:,} numbers in all"
        )
    return OwnModel(file.stem, kind, sha256, values, parts)


def _check_name(file: Path) -> None:
    """`--probes STEM` must be able to mean nothing else."""
    name = folded(file.stem)
    if printable(file.stem) != file.stem or name[:1] in ("", "-", ".") or "," in name:
        fault = "has a comma or an unprintable character, or starts with - or ."
    elif probe_sets.is_reserved(name):
        fault = "already means something to --probes"
    else:
        return
    raise UsageError(f"a model is named by its file's stem, and {file.stem!r} {fault}; rename it")


def _tell(what: str, cases: Sequence[object]) -> None:
    if cases:
        _log.warning("%s: %s, such as %s", what, f"{len(cases):,}", cases[0])


def _each(given: File | Iterable[File]) -> list[Path]:
    return [
        Path(f).expanduser() for f in ([given] if isinstance(given, str | os.PathLike) else given)
    ]


def _paths(paths: Iterable[bytes]) -> list[Path]:
    return [Path(os.fsdecode(path)) for path in paths]
