"""From the names that a user gives, to a way of comparing two images."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from nearpix.index.arrays import Array
from nearpix.index.errors import NearpixError, UsageError
from nearpix.retrieval import measures
from nearpix.retrieval.description import Description
from nearpix.retrieval.descriptors import probes
from nearpix.retrieval.measures import CLASSIC_BY_DEFAULT, MEASURES, Measure
from nearpix.retrieval.measures.sets import Reader, Sets
from nearpix.retrieval.measures.sets.euclidean import learned_sets
from nearpix.retrieval.measures.sets.taxicab import ClassicSets, TaxicabSets
from nearpix.retrieval.plugins import Plugin, is_plugin


@dataclass(frozen=True)
class Probes:
    """`kind` is learned, classic (with the `names` chosen) or custom (with its `plugin`)."""

    kind: str
    names: tuple[str, ...] = ()
    plugin: Plugin | None = None
    exact: bool = False

    @classmethod
    def parse(cls, text: str, exact: bool = False) -> "Probes":
        if is_plugin(text):
            return cls("custom", plugin=Plugin.load(text))
        if text.strip().lower() == "learned":
            return cls("learned")
        return cls("classic", probes.select(text), exact=exact)

    @property
    def have_vectors(self) -> bool:
        """Whether the index's vectors, and so its context, are made of just these probes."""
        return self.plugin is None and self.names in ((), probes.CLASSIC)

    @property
    def are_stored(self) -> bool:
        return self.plugin is None and set(self.names) <= set(probes.CLASSIC)

    def sets(self, read: Reader) -> Sets:
        """From stored descriptions."""
        if self.kind == "learned":
            return learned_sets(read)
        return ClassicSets(read, self.names, self.exact)

    def parts(self, description: Description) -> Array:
        """The values of probes that are not stored."""
        if self.plugin is not None:
            return self.plugin.probe(description.rgb)
        return probes.measure_patches(description.grid, self.names)

    def sets_from(self, parts: Sequence[Array]) -> Sets:
        """From each image's `parts`."""
        check_widths(parts)
        counts = np.array([len(one) for one in parts])
        scale: dict[str, Any] = (
            {} if self.plugin else {"steps": probes.STEPS, "periods": probes.periods(self.names)}
        )
        return TaxicabSets(lambda: (np.concatenate(parts), np.ones(counts.sum()), counts), **scale)

    def sets_of(self, description: Description) -> Sets:
        return (
            self.sets(description.read)
            if self.are_stored
            else self.sets_from([self.parts(description)])
        )


def check_widths(parts: Sequence[Array]) -> None:
    if len(widths := {one.shape[-1] for one in parts}) > 1:
        raise NearpixError(f"a probe must give every image equally many values, not {widths}")


@dataclass(frozen=True)
class Method:
    probes: Probes
    measure: Measure
    epsilon: float | None

    @classmethod
    def choose(
        cls, measure: str | None, probes: str | None, epsilon: float | None, exact: bool, kind: str
    ) -> "Method":
        """`kind` stands in for probes that are not named."""
        if epsilon is not None and not 0 <= epsilon < math.inf:
            raise UsageError(f"epsilon is a distance of 0 or more, not {epsilon}")
        named = None if measure is None else find_measure(measure)
        if probes is None:
            probes = "classic" if named in map(MEASURES.get, CLASSIC_BY_DEFAULT) else kind
        # A summary's centres are no equivalence classes.
        chosen = Probes.parse(probes, exact or named is MEASURES["hamming"])
        if chosen.kind == "learned" and named is MEASURES["hamming"]:
            raise UsageError("hamming needs classic probes: no two learned parts are equivalent")
        best = (
            "histogram"
            if chosen.kind == "classic" and chosen.have_vectors
            else "modified-hausdorff"
        )
        return cls(chosen, named or MEASURES[best], epsilon)

    def nearness(self, x: Sets, ys: Sets) -> Array:
        if self.probes.plugin:
            check_widths([x.parts, ys.parts])
        return measures.nearness(self.measure, x, ys, self.epsilon)


def find_measure(name: str) -> Callable[[Sets, Sets, float], Array]:
    if is_plugin(name):
        return Plugin.load(name).measure
    if (measure := MEASURES.get(name.strip().lower())) is None:
        raise UsageError(f"unknown measure {name!r}; use one of: {', '.join(MEASURES)}")
    return measure
