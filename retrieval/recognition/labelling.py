"""A model's verdicts on a whole index. They are model-labelled, and filter but never rank.

The index keeps a copy of the model, with which each ingest labels what it adds.
"""

import logging
import secrets
import zipfile
from collections.abc import Container
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from nearpix.index import files
from nearpix.index.arrays import Array, chunks
from nearpix.index.catalogue import CLASSIFIERS_FOLDER
from nearpix.index.errors import NearpixError
from nearpix.index.records import Change
from nearpix.retrieval.description import reader_of
from nearpix.retrieval.recognition.model import Model
from nearpix.retrieval.search.stored import StoredImages
from nearpix.retrieval.text import printable

log = logging.getLogger("nearpix")
_KEPT_PREFIX = "nearpix-copy-"
_UNREADABLE = OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile


@dataclass(frozen=True)
class Classified:
    """`scores[i]` belongs to `paths[i]`, and has a column for each of the model's classes."""

    paths: list[Path]
    scores: Array


@dataclass(frozen=True)
class _Kept:
    """A model's copy in the index, the `classes` that it still gives, and the items it `scored`."""

    model: Path
    classes: list[str]
    scored: Array

    @classmethod
    def load(cls, model: Path) -> "_Kept":
        with np.load(model.with_suffix(".npz"), allow_pickle=False) as arrays:
            return cls(model, arrays["classes"].tolist(), arrays["scored"])

    def save(self) -> None:
        with files.replacing(self.model.with_suffix(".npz")) as draft:
            np.savez_compressed(draft, classes=self.classes, scored=self.scored)


def classify_index(images: StoredImages, model: Model) -> Classified:
    """Score every item, and store its labels. A file has the scores of its first item."""
    scores = _scores(images, model, np.arange(len(images.snapshot)))
    ids = images.snapshot.ids
    images.catalogue.commit(Change(labels=_labels(model, model.classes, ids, scores)))
    for earlier in _kept_models(images):
        _retire(earlier, model.classes)
    (folder := images.catalogue.folder / CLASSIFIERS_FOLDER).mkdir(mode=0o700, exist_ok=True)
    kept = _Kept(folder / f"{_KEPT_PREFIX}{secrets.token_hex(8)}.model", model.classes, ids)
    kept.save()
    model.save(kept.model)
    return Classified(images.paths.every(), scores[images.paths.rows])


def label_newcomers(images: StoredImages) -> None:
    """Let each kept model label the items that it has not scored. One that cannot says so."""
    for path in _kept_models(images):
        try:
            kept = _Kept.load(path)
            if len(rows := np.flatnonzero(~np.isin(images.snapshot.ids, kept.scored))):
                model, ids = Model.load(path), images.snapshot.ids[rows]
                labels = _labels(model, kept.classes, ids, _scores(images, model, rows))
                images.catalogue.commit(Change(labels=labels, labels_of=ids.tolist()))
                _Kept(path, kept.classes, np.append(kept.scored, ids)).save()
        except (NearpixError, *_UNREADABLE) as error:
            log.warning("New images have no labels (%s); run nearpix classify again.", error)


def _kept_models(images: StoredImages) -> list[Path]:
    """The index may share its folder with the user's own files, and those are never touched."""
    return sorted((images.catalogue.folder / CLASSIFIERS_FOLDER).glob(f"{_KEPT_PREFIX}*.model"))


def _retire(path: Path, taken: Container[str]) -> None:
    """Take these classes from a kept model. One that is left with none, or is damaged, goes."""
    try:
        kept = _Kept.load(path)
        left = [name for name in kept.classes if name not in taken]
    except _UNREADABLE:
        left = []
    if left:
        _Kept(path, left, kept.scored).save()
    else:
        path.unlink()
        path.with_suffix(".npz").unlink(missing_ok=True)


def _scores(images: StoredImages, model: Model, rows: Array) -> Array:
    if not (stored := model.recipe.suits(images.settings)):
        log.info("The model needs other settings than the index's; reading the files.")
    scores = [np.empty((0, len(model.classes)))]
    for some in chunks(rows) if stored else rows[:, None]:
        read = (
            partial(images.read, some)
            if stored
            else reader_of([images.described(some[0], model.recipe.settings())])
        )
        scores.append(model.stored_scores(read))
    return np.concatenate(scores)


def _labels(
    model: Model, classes: Container[str], ids: Array, scores: Array
) -> dict[str, list[tuple[int, float]]]:
    return {
        printable(name): list(zip(ids[has].tolist(), column[has].tolist(), strict=True))
        for name, has, column in zip(model.classes, model.labels(scores).T, scores.T, strict=True)
        if name in classes
    }
