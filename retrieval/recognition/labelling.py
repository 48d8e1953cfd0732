"""A model's verdicts on a whole index. They are model-labelled, and filter but never rank."""

import logging
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from nearpix.index.arrays import Array
from nearpix.index.catalogue import Change
from nearpix.index.errors import NearpixError
from nearpix.retrieval.recognition.model import Model
from nearpix.retrieval.search import fitting
from nearpix.retrieval.search.store import Store
from nearpix.retrieval.text import printable


@dataclass(frozen=True)
class Classified:
    """`scores[i]` belongs to `paths[i]`, and has a column for each of the model's classes."""

    paths: list[Path]
    scores: Array


def classify_index(store: Store, model: Model) -> Classified:
    rows, files = np.unique(store.paths.rows, return_inverse=True)
    stored = model.recipe.suits(store.settings)
    if not stored:
        logging.getLogger("nearpix").info(
            "The model needs other settings than the index's; reading the files."
        )
    scores = np.empty((len(rows), len(model.classes)))
    for places in fitting.chunks(np.arange(len(rows))):
        if stored:
            scores[places] = model.stored_scores(
                partial(fitting.read_rows, store.catalogue, store.snapshot, rows[places])
            )
        else:
            scores[places] = [
                model.stored_scores(store.described(row, model.recipe.settings()).read)[0]
                for row in rows[places]
            ]
    ids, given = store.snapshot["ids"][rows], model.labels(scores)
    labels = {
        printable(name): list(zip(ids[has].tolist(), column[has].tolist(), strict=True))
        for name, has, column in zip(model.classes, given.T, scores.T, strict=True)
    }
    store.catalogue.commit(Change(labels=labels))
    return Classified(store.paths.every(), scores[files])


def labelled_rows(store: Store, label: str) -> Array:
    """A mask of the rows that `classify` gave this label."""
    found = store.catalogue.select(
        "SELECT image FROM labels WHERE lower(label) = lower(?)", printable(label)
    )
    if not found:
        known = ", ".join(
            name
            for (name,) in store.catalogue.select("SELECT DISTINCT label FROM labels ORDER BY 1")
        )
        remedy = f"use one of: {known}" if known else "run: nearpix classify --model MODEL"
        raise NearpixError(f"no indexed image is labelled {label!r}; {remedy}")
    return np.isin(store.snapshot["ids"], [image for (image,) in found])
