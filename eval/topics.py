"""Queries by example, whose right answers follow from the classes."""

from collections.abc import Callable, Iterable
from functools import cache

import numpy as np

from nearpix.eval.datasets import Dataset, Topic
from nearpix.eval.datasets.dataset import DIFFICULT, NO_CLASS, SHOWN
from nearpix.index.arrays import Array


def by_example(data: Dataset) -> Callable[[Iterable[int]], list[Topic]]:
    """Makes the topics of some images. A result is right if it shares a class with the query.

    One that would share a class only where it is marked as difficult is junk.
    """
    places = {name: place for place, name in enumerate(data.classes)}

    @cache
    def judged(classes: tuple[str, ...]) -> tuple[Array, Array]:
        columns = [places[name] for name in classes]
        if data.several is None:
            return np.flatnonzero(data.labels == columns[0]), np.empty(0, int)
        best = data.several[:, columns].max(axis=1)
        return np.flatnonzero(best == SHOWN), np.flatnonzero(best == DIFFICULT)

    def topic(image: int) -> Topic:
        right, junk = judged(classes := data.classes_of(image))
        return Topic(data.name(image), right, classes, image, junk=junk)

    return lambda images: [topic(int(i)) for i in images if data.labels[i] != NO_CLASS]
