"""From the names that a user gives, to a way of comparing two images."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from nearpix.index.arrays import Array
from nearpix.index.errors import NearpixError, UsageError
from nearpix.retrieval import measures, probes
from nearpix.retrieval.description import Description, Source, describe
from nearpix.retrieval.measures import MEASURES, Measure
from nearpix.retrieval.plugins import Plugin, is_plugin
from nearpix.retrieval.sets import ClassicSets, Reader, Sets, TaxicabSets, learned_sets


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

    def sets(self, read: Reader) -> Sets:
        if self.kind == "learned":
            return learned_sets(read)
        return ClassicSets(read, self.names, self.exact)

    def sets_of(self, description: Description) -> Sets:
        if self.plugin is None:
            return self.sets(description.read)
        return custom_sets([self.plugin.probe(description.rgb)])


def custom_sets(parts: Sequence[Array]) -> Sets:
    check_widths(parts)
    counts = np.array([len(one) for one in parts])
    return TaxicabSets(lambda: (np.concatenate(parts), np.ones(counts.sum()), counts))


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
            probes = "classic" if named is MEASURES["histogram"] else kind
        chosen = Probes.parse(probes, exact)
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


def compare(
    a: Source,
    b: Source,
    *,
    measures: Sequence[str] = (),
    probes: str | None = None,
    epsilon: float | None = None,
    patch: int | None = None,
    detail: str | None = None,
) -> dict[str, float]:
    """The nearness of two images, over all their parts, by each measure or by those named."""
    methods = {n: Method.choose(n, probes, epsilon, True, "learned") for n in measures or MEASURES}
    pair = [describe(image, patch=patch, detail=detail) for image in (a, b)]
    sets = {p: [p.sets_of(one) for one in pair] for p in {m.probes for m in methods.values()}}
    return {name: float(m.nearness(*sets[m.probes])[0]) for name, m in methods.items()}
