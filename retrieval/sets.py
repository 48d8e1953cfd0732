"""Images as weighted sets of parts: what every measure takes.

One `Sets` holds a batch of images. Its rows are equally long: a smaller set repeats its first
part with weight 0, which changes no measure.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable
from functools import cached_property
from typing import Any, Self, TypeVar

import numpy as np

from nearpix.index.arrays import Array
from nearpix.retrieval import learned_classes, probes
from nearpix.retrieval.vectors import unit

Reader = Callable[[str], Iterable[Any]]
"""Gives one stored description, by its column's name, for each image of a batch, as bytes."""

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


class EuclideanSets(Sets):
    """Unit vectors, with a soft ε: a neighbour at distance d counts exp(−(d/ε)²).

    Where `parts` are whole numbers of `steps`, their products are exact in float32, so equal
    parts are at a distance of exactly 0.
    """

    epsilon = 0.7

    def __init__(self, parts: Array, weights: Array, steps: float = 1) -> None:
        super().__init__()
        self._steps, self._weights, self._scale = parts.astype(np.float32), weights, steps

    @property
    def weights(self) -> Array:
        return self._weights

    @cached_property
    def parts(self) -> Array:
        return self._steps / self._scale

    @cached_property
    def histograms(self) -> Array:
        """How a unit vector's squared length falls on each probe's two signs."""
        signs = np.concatenate([self._steps.clip(min=0), self._steps.clip(max=0)], axis=2)
        return _shares(np.einsum("mk,mkd->md", self.weights, signs**2))

    @cached_property
    def vectors(self) -> Array:
        return unit((self.weights[:, None] @ self._steps)[:, 0])

    def nearest(self, others: Self) -> tuple[Array, Array]:
        squares = self._squared_distances(others)
        return np.sqrt(squares.min(axis=1)).T, np.sqrt(squares.min(axis=0)).T

    def within(self, others: Self, epsilon: float) -> tuple[Array, Array]:
        counted = np.exp(-self._squared_distances(others) / max(epsilon, 1e-6) ** 2)
        ours = np.broadcast_to(self.weights, others.weights.shape)
        return np.einsum("ijm,mj->mi", counted, others.weights), np.einsum(
            "ijm,mi->mj", counted, ours
        )

    def related(self, others: Self, image: int, epsilon: float) -> Array:
        parts = np.vstack([self._steps[0], others._steps[image]])
        return np.asarray(np.linalg.norm(parts[:, None] - parts, axis=2) <= epsilon * self._scale)

    def within_self(self, epsilon: float) -> Array:
        return self.within(self, epsilon)[0]

    @cached_property
    def _squares(self) -> Array:
        return np.asarray(np.einsum("mkd,mkd->km", self._steps, self._steps))

    def _squared_distances(self, others: Self) -> Array:
        """(our parts, their parts, images): NumPy reduces quickly over leading axes."""
        images, parts, dimensions = others._steps.shape
        if self is others:
            products = self._steps @ self._steps.swapaxes(1, 2)
        else:
            products = others._steps.reshape(-1, dimensions) @ self._steps[0].T
        products = np.ascontiguousarray(products.reshape(images, parts, -1).T)
        squares = self._squares[:, None] + others._squares - 2 * products
        return np.asarray(squares.clip(min=0) / self._scale**2)


def learned_sets(read: Reader) -> EuclideanSets:
    summaries = np.frombuffer(b"".join(read("learned")), learned_classes.SUMMARY)
    return EuclideanSets(summaries["centres"], summaries["weights"], learned_classes.STEPS)


class TaxicabSets(Sets):
    """L1 distance, and a hard ε. `load` gives all parts, their sizes, and each image's count."""

    def __init__(
        self,
        load: Callable[[], tuple[Array, Array, Array]],
        *,
        steps: float = 1,
        periods: Array | None = None,
    ) -> None:
        super().__init__()
        self._load, self._scale, self._given_periods = load, steps, periods

    @cached_property
    def _padded(self) -> tuple[Array, Array]:
        parts, sizes, counts = self._load()
        kind = np.result_type(parts, np.int16)
        real = np.arange(counts.max()) < counts[:, None]
        places = (counts.cumsum() - counts)[:, None] + real * np.arange(counts.max())
        columns = np.ascontiguousarray(parts.take(places, axis=0).swapaxes(1, 2), kind)
        return columns, _shares(sizes[places] * real)

    @cached_property
    def _periods(self) -> Array:
        plain = np.zeros(self._padded[0].shape[1], np.float32)
        return plain if self._given_periods is None else self._given_periods

    @property
    def epsilon(self) -> float:  # type: ignore[override]
        return probes.default_epsilon(len(self._periods))

    @property
    def weights(self) -> Array:
        return self._padded[1]

    @property
    def parts(self) -> Array:
        return self._padded[0].swapaxes(1, 2) / np.float32(self._scale)

    @property
    def points(self) -> Array:
        """A circular probe becomes two coordinates, on a circle of length 1."""
        parts, circular = self.parts, self._periods > 0
        angles = 2 * np.pi * parts[..., circular]
        circle = np.concatenate([np.cos(angles), np.sin(angles)], axis=2) / (2 * np.pi)
        return np.concatenate([parts[..., ~circular], circle], axis=2)

    @property
    def histograms(self) -> Array:
        return self.probe_histograms

    @cached_property
    def probe_histograms(self) -> Array:
        """Sixteen bins over [0, 1] for each probe."""
        parts = self.parts
        images, _, count = parts.shape
        bins = (parts * 16).clip(0, 15).astype(np.int64)
        cells = bins + 16 * np.arange(images * count).reshape(images, 1, count)
        weights = np.repeat(self.weights.ravel(), count)
        return _shares(np.bincount(cells.ravel(), weights, images * count * 16).reshape(images, -1))

    def nearest(self, others: Self) -> tuple[Array, Array]:
        from nearpix.retrieval import taxicab

        ours, theirs = taxicab.nearest(self._padded[0][0], others._padded[0], self._periods)
        return ours / np.float32(self._scale), theirs / np.float32(self._scale)

    def within(self, others: Self, epsilon: float) -> tuple[Array, Array]:
        from nearpix.retrieval import taxicab

        (x,), (weights,) = self._padded
        return taxicab.within(x, weights, *others._padded, self._periods, self._reach(epsilon))

    def within_self(self, epsilon: float) -> Array:
        from nearpix.retrieval import taxicab

        return taxicab.within_self(*self._padded, self._periods, self._reach(epsilon))

    def related(self, others: Self, image: int, epsilon: float) -> Array:
        from nearpix.retrieval import taxicab

        parts = np.hstack([self._padded[0][0], others._padded[0][image]])
        return np.asarray(
            taxicab.all_distances(parts, parts, self._periods) <= self._reach(epsilon)
        )

    def _reach(self, epsilon: float) -> np.float32:
        return np.float32(epsilon * self._scale)


class ClassicSets(TaxicabSets):
    """Some or all of the classic probes, of every patch or of the tolerance classes."""

    def __init__(self, read: Reader, names: tuple[str, ...], exact: bool) -> None:
        super().__init__(self._unpack, steps=probes.STEPS, periods=probes.periods(names))
        self._read, self._names, self._exact = read, names, exact

    def _unpack(self) -> tuple[Array, Array, Array]:
        blobs = list(self._read("patches" if self._exact else "classes"))
        if self._exact:
            parts = np.frombuffer(b"".join(blobs), np.uint8).reshape(-1, len(probes.CLASSIC))
            sizes = np.ones(len(parts), np.uint16)
        else:
            classes = np.frombuffer(b"".join(blobs), probes.CLASS)
            parts, sizes = classes["centre"], classes["size"]
        lengths = np.array([len(blob) for blob in blobs])
        chosen = [probes.CLASSIC.index(name) for name in self._names]
        return parts.take(chosen, axis=1), sizes, lengths * len(parts) // lengths.sum()

    @cached_property
    def histograms(self) -> Array:
        """With all the probes, the stored histograms of colour, texture, regions and patches."""
        if self._names != probes.CLASSIC:
            return self.probe_histograms
        roots = np.stack([np.frombuffer(blob, np.uint8) for blob in self._read("histograms")])
        return _shares(np.square(roots, dtype=np.float32))


def _shares(counts: Array) -> Array:
    return np.asarray(counts / counts.sum(axis=1, keepdims=True), np.float32)
