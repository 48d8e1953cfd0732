"""What `--probes` names: a way to see an image as a set of parts."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from nearpix.index.arrays import Array
from nearpix.index.errors import NearpixError, UsageError
from nearpix.retrieval.description import Description, reader_of
from nearpix.retrieval.descriptors import probes
from nearpix.retrieval.descriptors.records import Batch, Reader
from nearpix.retrieval.encoders.own import OwnModel
from nearpix.retrieval.measures import spaces
from nearpix.retrieval.measures.plugins import Plugin, is_plugin
from nearpix.retrieval.measures.sets import Sets
from nearpix.retrieval.measures.sets.euclidean import EuclideanSets, learned_sets, own_sets
from nearpix.retrieval.measures.sets.mirrored import shape_sets
from nearpix.retrieval.measures.sets.taxicab import ClassicSets, TaxicabSets
from nearpix.retrieval.measures.spaces import Space
from nearpix.retrieval.names import folded

COMPUTED = "computed"
"""The name under which probes that no index stores read their values."""


@dataclass(frozen=True)
class Probes:
    """Two are equal if they give the same sets."""

    name: str
    sets: Callable[[Reader], Sets] = field(compare=False)
    default_measure: str = "modified-hausdorff"
    space: Space | None = None
    """The vectors that are made of just these probes. Without any, every image is measured."""
    names: tuple[str, ...] = ()
    """The classic probes chosen."""
    exact: bool = False
    """Whether the parts are all the patches, rather than their tolerance classes."""
    compute: Callable[[Description], Array] | None = field(default=None, compare=False)
    """For probes that no index stores, an image's (parts, values)."""
    fingerprint: str = ""
    """For a user's own probes, a hash of their code."""

    @property
    def needs_model(self) -> bool:
        return bool(self.space and self.space.encoders)

    def sets_of(self, image: Description) -> Sets:
        """The set of one image in hand."""
        if self.compute is None:
            return self.sets(reader_of([image]))
        return self.sets_from([self.compute(image)])

    def sets_from(self, parts: Sequence[Array]) -> Sets:
        """The sets of some images, from what `compute` gave for each."""
        check_widths(parts)
        batch = Batch(np.concatenate(parts), np.array([len(one) for one in parts]))
        return self.sets({COMPUTED: batch}.__getitem__)


def of_vectors(space: Space) -> Probes:
    """An image is a set of one part: its unit vector in this space."""

    def sets(read: Reader) -> Sets:
        parts = space.vectors(read)[:, None]
        return EuclideanSets(parts, np.ones((len(parts), 1), np.float32))

    return Probes(space.name, sets, space=space)


def of_own(model: OwnModel) -> Probes:
    """The parts that a user's model gives, or its one vector."""
    return Probes(
        model.name,
        lambda read: own_sets(spaces.own_records(model, read)),
        default_measure="modified-hausdorff" if model.parts else "cosine",
        space=spaces.of_own(model),
    )


LEARNED = Probes("learned", learned_sets, space=spaces.LEARNED)
SHAPE = Probes("shape", shape_sets, space=spaces.SHAPE)
_BY_NAME = {one.name: one for one in (LEARNED, SHAPE, of_vectors(spaces.WORDS))}


def parse(text: str, exact: bool = False, own: Sequence[OwnModel] = ()) -> Probes:
    """What `text` names: learned, words, classic, shape, a list, FILE.py:NAME or an `own`."""
    for model in own:
        if folded(model.name) == folded(text):
            return of_own(model)
    if is_plugin(text):
        plugin = Plugin.load(text)
        return Probes(
            "custom",
            _computed_sets,
            compute=lambda image: plugin.probe(image.rgb),
            fingerprint=plugin.fingerprint,
        )
    if named := _BY_NAME.get(text.strip().lower()):
        return named
    try:
        names = probes.select(text)
    except UsageError as error:
        theirs = ", ".join(model.name for model in own)
        raise UsageError(
            f"{error}" + f"; or one of the index's own: {theirs}" * bool(own)
        ) from None
    if not set(names) <= set(probes.CLASSIC):
        return Probes(
            "classic",
            partial(_computed_sets, steps=probes.STEPS, periods=probes.periods(names)),
            names=names,
            compute=lambda image: probes.measure_patches(image.grid, names),
        )
    sets = partial(ClassicSets, names=names, exact=exact)
    if names == probes.CLASSIC:
        return Probes("classic", sets, "histogram", spaces.CLASSIC, names, exact)
    return Probes("classic", sets, names=names, exact=exact)


def is_reserved(name: str) -> bool:
    """Whether `parse` takes this lower-case name for something of nearpix's."""
    with suppress(UsageError):
        return is_plugin(name) or name == "default" or bool(parse(name))
    return False


def check_widths(parts: Sequence[Array]) -> None:
    if len(widths := {one.shape[-1] for one in parts}) > 1:
        raise NearpixError(f"a probe must give every image equally many values, not {widths}")


def _computed_sets(read: Reader, steps: float = 1, periods: Array | None = None) -> Sets:
    parts, counts = read(COMPUTED)
    return TaxicabSets(lambda: (parts, np.ones(len(parts)), counts), steps=steps, periods=periods)
