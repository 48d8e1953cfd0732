"""Sets of an outline's arcs. Two are compared as they are or mirrored, whichever is nearer."""

from functools import cache, cached_property
from typing import Self

import numpy as np

from nearpix.index.arrays import Array
from nearpix.retrieval.descriptors.arc_records import BENDS, STEPS
from nearpix.retrieval.descriptors.records import Reader
from nearpix.retrieval.measures.sets import Sets, shares
from nearpix.retrieval.measures.sets.euclidean import EuclideanSets
from nearpix.retrieval.vectors import unit

# Two arcs at distance d add about exp(−(SHARPNESS·d)²/2) to the product of their images' vectors.
SHARPNESS = 2.75
WAVES = 512
_HISTOGRAM_SHARPNESS = 8
_IMAGES_AT_ONCE = 16  # Their distances then stay in the processor's cache.


class MirroredSets(Sets):
    """Equal weights, Euclidean distance and a soft ε.

    `even` and `odd` are (images, parts, values) in `STEPS`. A mirror changes the sign of `odd`.
    """

    epsilon = 0.5

    def __init__(self, even: Array, odd: Array) -> None:
        super().__init__()
        self._even, self._odd = even, odd

    @cached_property
    def weights(self) -> Array:
        return shares(np.ones(self._even.shape[:2]))

    @cached_property
    def parts(self) -> Array:
        """Without the signs that a mirror changes."""
        return np.dstack([self._even, np.abs(self._odd)]).astype(np.float32) / STEPS

    @property
    def coarse_parts(self) -> Array:
        return self.parts[..., 1:BENDS:2] * 4

    @cached_property
    def histograms(self) -> Array:
        """Each part goes softly to the bins, one for each wave, on whose crests it lies."""
        return shares(np.exp(_HISTOGRAM_SHARPNESS * self._waves))

    @cached_property
    def vectors(self) -> Array:
        return unit(self._waves)

    def nearest(self, others: Self) -> tuple[Array, Array]:
        return self._matched(others)[1:]

    def within(self, others: Self, epsilon: float) -> tuple[Array, Array]:
        return self._plain.within(self.facing(others), epsilon)

    def related(self, others: Self, image: int, epsilon: float) -> Array:
        one = type(self)(others._even[[image]], others._odd[[image]])
        return self._plain.related(self.facing(one), 0, epsilon)

    def within_self(self, epsilon: float) -> Array:
        return self._plain.within_self(epsilon)

    def facing(self, others: Self) -> EuclideanSets:
        """The others, each mirrored if that brings it nearer to this one image."""
        odd = np.where(self._matched(others)[0][:, None, None], -others._odd, others._odd)
        return EuclideanSets(np.dstack([others._even, odd]), others.weights, STEPS)

    @cached_property
    def _plain(self) -> EuclideanSets:
        return EuclideanSets(np.dstack([self._even, self._odd]), self.weights, STEPS)

    @cached_property
    def _waves(self) -> Array:
        """Random Fourier features (Rahimi and Recht), averaged over the parts and their mirrors."""
        of_even, of_odd = _frequencies(self._even.shape[2], self._odd.shape[2])
        means = np.empty((len(self._even), 2, WAVES), np.float32)
        for mean, even, odd in zip(means, self._even, self._odd, strict=True):
            phases, both_ways = even @ of_even, np.cos(odd @ of_odd)
            mean[:] = [(wave(phases) * both_ways).mean(axis=0) for wave in (np.cos, np.sin)]
        return means.reshape(len(means), -1)

    def _matched(self, others: Self) -> tuple[Array, Array, Array]:
        """Whether each of the others is nearer when mirrored, and then what `nearest` gives."""
        (images, parts), count = others.weights.shape, self.weights.shape[1]
        even, odd = (-2 * values[0].astype(np.float32) for values in (self._even, self._odd))
        ours = (_squares(even) + _squares(odd))[:, None] / 4
        from_x, from_y = np.empty((2, images, count), "f4"), np.empty((2, images, parts), "f4")
        for start in range(0, images, _IMAGES_AT_ONCE):
            some = slice(start, start + _IMAGES_AT_ONCE)
            rows = others.weights[some].size
            # With the images innermost, both minima run over leading axes, where NumPy is quick.
            their_even, their_odd = (
                values[some].swapaxes(0, 1).astype("f4", order="C").reshape(rows, values.shape[2])
                for values in (others._even, others._odd)
            )
            kept, signed = even @ their_even.T, odd @ their_odd.T
            kept += _squares(their_even) + _squares(their_odd)
            kept += ours
            for way, squares in enumerate((kept + signed, kept - signed)):
                grid = squares.reshape(count, parts, -1)
                from_x[way, some] = np.ascontiguousarray(grid.swapaxes(0, 1)).min(axis=0).T
                from_y[way, some] = grid.min(axis=0).T
        from_x, from_y = (np.sqrt(one.clip(min=0)) / STEPS for one in (from_x, from_y))
        ways, each = np.maximum(from_x.mean(2), from_y.mean(2)).argmin(axis=0), np.arange(images)
        return ways == 1, from_x[ways, each], from_y[ways, each]


def shape_sets(read: Reader) -> MirroredSets:
    arcs = read("shape").stacked()
    return MirroredSets(arcs["even"], arcs["odd"])


def _squares(rows: Array) -> Array:
    return np.asarray(np.einsum("ij,ij->i", rows, rows))


@cache
def _frequencies(even: int, odd: int) -> list[Array]:
    # NumPy promises that this generator, unlike its newer ones, never changes its numbers.
    drawn = np.random.RandomState(0).normal(0, SHARPNESS / STEPS, (even + odd, WAVES))
    return np.split(drawn.astype(np.float32), [even])
