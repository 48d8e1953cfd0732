"""From the names that a user gives, to a way of comparing two images."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from nearpix.index.arrays import Array
from nearpix.index.errors import UsageError
from nearpix.retrieval import measures
from nearpix.retrieval.encoders.own import OwnModel
from nearpix.retrieval.measures import CLASSIC_BY_DEFAULT, MEASURES, Measure, probe_sets
from nearpix.retrieval.measures.plugins import Plugin, is_plugin
from nearpix.retrieval.measures.probe_sets import Probes
from nearpix.retrieval.measures.sets import Sets


@dataclass(frozen=True)
class Comparison:
    """A measure, on the sets that some probes make, with a tolerance or else the probes' own."""

    probes: Probes
    measure: Measure
    epsilon: float | None = None

    @classmethod
    def choose(
        cls,
        measure: str | None,
        probes: str | None,
        epsilon: float | None,
        exact: bool,
        default_probes: str = probe_sets.LEARNED.name,
        own: Sequence[OwnModel] = (),
    ) -> "Comparison":
        """From the options of `query`. `default_probes` serve where none are named.

        `probes` may also name one of an index's `own` models.
        """
        if epsilon is not None and not 0 <= epsilon < math.inf:
            raise UsageError(f"epsilon is a distance of 0 or more, not {epsilon}")
        named = None if measure is None else find_measure(measure)
        if probes is None:
            probes = "classic" if named in map(MEASURES.get, CLASSIC_BY_DEFAULT) else default_probes
        # Hamming counts equivalence classes of patches, which a summary's centres are not.
        counts_patches = named is MEASURES["hamming"]
        chosen = probe_sets.parse(probes, exact or counts_patches, own)
        if counts_patches and chosen.needs_model:
            raise UsageError("hamming needs classic probes: no two learned parts are equivalent")
        return cls(chosen, named or MEASURES[chosen.default_measure], epsilon)

    def nearness(self, x: Sets, ys: Sets) -> Array:
        """Of the one image `x` to each of `ys`, in [0, 1]."""
        if self.probes.fingerprint:
            probe_sets.check_widths([x.parts, ys.parts])
        return measures.nearness(self.measure, x, ys, self.epsilon)


def find_measure(name: str) -> Measure:
    """One of `MEASURES`, or a user's FILE.py:FUNCTION."""
    if is_plugin(name):
        return Plugin.load(name).measure
    if (measure := MEASURES.get(name.strip().lower())) is None:
        raise UsageError(f"unknown measure {name!r}; use one of: {', '.join(MEASURES)}")
    return measure
