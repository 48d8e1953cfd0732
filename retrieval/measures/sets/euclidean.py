"""Sets of learned parts: unit vectors, under Euclidean distance."""

from functools import cached_property
from typing import Self

import numpy as np

from nearpix.index.arrays import Array
from nearpix.retrieval.descriptors import learned_classes, own_parts
from nearpix.retrieval.descriptors.records import Reader
from nearpix.retrieval.measures.sets import Sets, shares
from nearpix.retrieval.vectors import unit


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
        return shares(np.einsum("mk,mkd->md", self.weights, signs**2))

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
            products = (self._steps @ self._steps.swapaxes(1, 2)).swapaxes(0, 1)
        else:
            products = self._steps[0] @ others._steps.reshape(-1, dimensions).T
        products = np.ascontiguousarray(products.reshape(-1, images, parts).swapaxes(1, 2))
        squares = self._squares[:, None] + others._squares - 2 * products
        return np.asarray(squares.clip(min=0) / self._scale**2)


def learned_sets(read: Reader) -> EuclideanSets:
    summaries = read("learned").records
    return EuclideanSets(summaries["centres"], summaries["weights"], learned_classes.STEPS)


def own_sets(records: Array) -> EuclideanSets:
    """Of some `own_parts.record`s. Without parts, an image is a set of one: its vector."""
    vectors = np.ascontiguousarray(records["vector"])
    if records["weights"].size:
        sets = EuclideanSets(records["parts"], records["weights"], own_parts.STEPS)
    else:
        steps, ones = np.rint(vectors[:, None] * own_parts.STEPS), np.ones((len(vectors), 1), "f4")
        sets = EuclideanSets(steps, ones, own_parts.STEPS)
    sets.vectors = vectors  # The steps are rounded, and these are not.
    return sets
