"""Sets of classic or custom parts, under L1 distance."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Self

import numpy as np

from nearpix.index.arrays import Array
from nearpix.retrieval.descriptors import probes
from nearpix.retrieval.descriptors.records import Reader
from nearpix.retrieval.measures.sets import Sets, shares

# The arrays that a measure makes from this many values stay in the processor's cache.
_PIECE_VALUES = 1 << 17
_ALIGNED_ROWS = 16  # Cut at multiples of this, a matrix product rounds as the whole one would.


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
        return columns, shares(sizes[places] * real)

    @cached_property
    def _periods(self) -> Array:
        if self._given_periods is not None:  # Then ε is known without loading any part.
            return self._given_periods
        return np.zeros(self._padded[0].shape[1], np.float32)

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
        return shares(np.bincount(cells.ravel(), weights, images * count * 16).reshape(images, -1))

    def nearest(self, others: Self) -> tuple[Array, Array]:
        from nearpix.retrieval.descriptors import taxicab

        ours, theirs = taxicab.nearest(self._padded[0][0], others._padded[0], self._periods)
        return ours / np.float32(self._scale), theirs / np.float32(self._scale)

    def within(self, others: Self, epsilon: float) -> tuple[Array, Array]:
        from nearpix.retrieval.descriptors import taxicab

        (x,), (weights,) = self._padded
        return taxicab.within(x, weights, *others._padded, self._periods, self._reach(epsilon))

    def within_self(self, epsilon: float) -> Array:
        from nearpix.retrieval.descriptors import taxicab

        return taxicab.within_self(*self._padded, self._periods, self._reach(epsilon))

    def related(self, others: Self, image: int, epsilon: float) -> Array:
        from nearpix.retrieval.descriptors import taxicab

        parts = np.hstack([self._padded[0][0], others._padded[0][image]])
        return np.asarray(
            taxicab.all_distances(parts, parts, self._periods) <= self._reach(epsilon)
        )

    def _reach(self, epsilon: float) -> np.float32:
        return np.float32(epsilon * self._scale)


class ClassicSets(TaxicabSets):
    """Some or all of the classic probes, of every patch or of the tolerance classes."""

    def __init__(self, read: Reader, names: tuple[str, ...], exact: bool) -> None:
        # A method here would make a cycle, and each batch of a scan would outlast its use.
        load = partial(_unpacked, read, names, exact)
        super().__init__(load, steps=probes.STEPS, periods=probes.periods(names))
        self._read, self._names = read, names

    @property
    def pieces(self) -> Sequence[Sets]:
        """With all the probes it stays whole, as some measures then need none of its parts."""
        return [self] if self._names == probes.CLASSIC else self._pieces

    @cached_property
    def _pieces(self) -> list[Sets]:
        columns, weights = self._padded
        step = _ALIGNED_ROWS * max(1, _PIECE_VALUES // (_ALIGNED_ROWS * columns[0].size))
        pieces: list[Sets] = []
        for start in range(0, len(columns), step):
            piece = TaxicabSets(self._load, steps=self._scale, periods=self._periods)
            piece._padded = columns[start : start + step], weights[start : start + step]
            pieces.append(piece)
        return pieces

    @cached_property
    def histograms(self) -> Array:
        """With all the probes, the stored histograms of colour, texture, regions and patches."""
        if self._names != probes.CLASSIC:
            return self.probe_histograms
        roots = self._read("histograms").stacked()
        return shares(np.square(roots, dtype=np.float32))


def _unpacked(read: Reader, names: tuple[str, ...], exact: bool) -> tuple[Array, Array, Array]:
    if exact:
        parts, counts = read("patches")
        sizes = np.ones(len(parts), np.uint16)
    else:
        classes, counts = read("classes")
        parts, sizes = classes["centre"], classes["size"]
    return parts.take([probes.CLASSIC.index(name) for name in names], axis=1), sizes, counts
