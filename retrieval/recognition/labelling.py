"""A model's verdicts on a whole index. They are model-labelled, and filter but never rank."""

import logging
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from nearpix.index.arrays import Array, chunks
from nearpix.index.records import Change
from nearpix.retrieval.description import reader_of
from nearpix.retrieval.recognition.model import Model
from nearpix.retrieval.search.stored import StoredImages
from nearpix.retrieval.text import printable


@dataclass(frozen=True)
class Classified:
    """`scores[i]` belongs to `paths[i]`, and has a column for each of the model's classes."""

    paths: list[Path]
    scores: Array


def classify_index(images: StoredImages, model: Model) -> Classified:
    """Score every item, and store its labels. A file has the scores of its first item."""
    rows, stored = np.arange(len(images.snapshot)), model.recipe.suits(images.settings)
    if not stored:
        logging.getLogger("nearpix").info(
            "The model needs other settings than the index's; reading the files."
        )
    scores = np.empty((len(rows), len(model.classes)))
    for some in chunks(rows) if stored else rows[:, None]:
        read = (
            partial(images.read, some)
            if stored
            else reader_of([images.described(some[0], model.recipe.settings())])
        )
        scores[some] = model.stored_scores(read)
    ids, given = images.snapshot.ids, model.labels(scores)
    labels = {
        printable(name): list(zip(ids[has].tolist(), column[has].tolist(), strict=True))
        for name, has, column in zip(model.classes, given.T, scores.T, strict=True)
    }
    images.catalogue.commit(Change(labels=labels))
    return Classified(images.paths.every(), scores[images.paths.rows])
