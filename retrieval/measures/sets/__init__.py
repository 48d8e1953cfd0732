"""Images as weighted sets of parts: what every measure takes.

One `Sets` holds a batch of images. Its rows are equally long: a smaller set repeats its first
part with weight 0, which changes no measure.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from functools import cached_property
from typing import Any, Self, TypeVar

import numpy as np

from nearpix.index.arrays import Array
from nearpix.retrieval.vectors import unit

Value = TypeVar("Value")


class Sets(ABC):
    epsilon: float
    """The tolerance that suits these probes."""

    def __init__(self) -> None:
        self._remembered: dict[Hashable, Any] = {}

    def remember(self, key: Hashable, compute: Callable[[], Value]) -> Value:
        """Keep what a measure works out from this batch alone, for the next query."""
        if key not in self._remembered:
            self._remembered[key] = compute()
        value: Value = self._remembered[key]
        return value

    @property
    def pieces(self) -> Sequence["Sets"]:
        """The batch, cut into those that a measure does best to take one at a time."""
        return [self]

    @property
    @abstractmethod
    def weights(self) -> Array:
        """(images, parts). Each row sums to 1."""

    @property
    @abstractmethod
    def parts(self) -> Array:
        """(images, parts, probes), in the probes' own units."""

    @property
    def points(self) -> Array:
        """The parts in coordinates where a mean makes sense."""
        return self.parts

    @property
    def coarse_parts(self) -> Array:
        """The parts in few enough coordinates that two can be equivalent."""
        return self.parts

    @property
    @abstractmethod
    def histograms(self) -> Array:
        """(images, bins). Each row sums to 1."""

    @cached_property
    def vectors(self) -> Array:
        """One unit vector an image."""
        return unit(np.sqrt(self.histograms))

    @abstractmethod
    def nearest(self, others: Self) -> tuple[Array, Array]:
        """From each part of this one image to each other image, and from their parts to it."""

    @abstractmethod
    def within(self, others: Self, epsilon: float) -> tuple[Array, Array]:
        """The others' weight around each part of this one image, and its weight around theirs."""

    @abstractmethod
    def related(self, others: Self, image: int, epsilon: float) -> Array:
        """Which parts lie within ε of which, among this one image's and then one other's."""

    @abstractmethod
    def within_self(self, epsilon: float) -> Array:
        """Each image's own weight around each of its parts."""


def shares(counts: Array) -> Array:
    return np.asarray(counts / counts.sum(axis=1, keepdims=True), np.float32)
