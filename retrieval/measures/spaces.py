"""Whole-image vectors. They choose a search's candidates, and give it its context."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np

from nearpix.index.arrays import CHUNK_ROWS, Array
from nearpix.retrieval.description import DERIVED, DESCRIPTORS
from nearpix.retrieval.descriptors import learned_classes, own_parts, probes, word_vectors
from nearpix.retrieval.descriptors.records import Reader
from nearpix.retrieval.encoders.models import Encoder
from nearpix.retrieval.encoders.own import OwnModel
from nearpix.retrieval.measures.sets import Sets
from nearpix.retrieval.measures.sets.euclidean import learned_sets
from nearpix.retrieval.measures.sets.mirrored import shape_sets
from nearpix.retrieval.measures.sets.taxicab import ClassicSets
from nearpix.retrieval.settings import Settings

_CHUNK_BYTES = 32 << 20

Blocks = tuple[tuple[int, float], ...]
"""For vectors joined end to end, each one's width and its share of the variance."""


@dataclass(frozen=True)
class Linking:
    """How images link to their neighbours, which give them their context.

    Attributes:
        neighbours: How many links each has.
        power: A link's weight is its cosine to this power.
        one_way: The factor for a link that the other end would not return.
        own_weight: That of an image's link to itself.
        sets: If given, the modified Hausdorff nearness of these stands for the vectors' cosine.
    """

    neighbours: int = 16
    power: int = 3
    one_way: float = 0.2
    own_weight: float = 1
    sets: Callable[[Reader], Sets] | None = None


USUAL_LINKING = Linking()


@dataclass(frozen=True)
class Space:
    """One kind of vector, and the settings of the default ranking that suit it.

    Attributes:
        descriptors: What the vectors and the default measure read. A snapshot copies these.
        whitening: Each principal axis is divided by its variance to this power. 0.5 is in full.
        nearness_share: The set measure's share of the score. Better vectors leave it less to add.
        chunk_rows: How many images' descriptions may be in memory at once.
        own: The user's model that gives the vectors, if it is none of ours.
    """

    name: str
    descriptors: tuple[str, ...]
    vectors: Callable[[Reader], Array]
    whitening: float = 0.1
    nearness_share: float = 0.25
    blocks: Blocks = ()
    chunk_rows: int = CHUNK_ROWS
    own: OwnModel | None = None
    linking: Linking = USUAL_LINKING

    @property
    def is_derived(self) -> bool:
        """Whether its descriptions come from the files, and not from the catalogue."""
        return any(name in DERIVED for name in self.descriptors)

    @property
    def encoders(self) -> set[Encoder]:
        """The models that an index must have run."""
        stored = (DESCRIPTORS[name] for name in self.descriptors if name in DESCRIPTORS)
        return {one.encoder for one in stored if one.encoder}


def _classic(read: Reader) -> Array:
    return ClassicSets(read, probes.CLASSIC, exact=False).vectors


def _learned(read: Reader) -> Array:
    return learned_sets(read).vectors


def _words(read: Reader) -> Array:
    return word_vectors.unpacked(read("words").records)


def _joined(read: Reader) -> Array:
    return np.hstack([_learned(read), _words(read)])


CLASSIC = Space("classic", ("histograms",), _classic, whitening=0.2)
LEARNED = Space("learned", ("learned",), _learned)
WORDS = Space("words", ("words",), _words)
# Only DINOv2's parts are stored: no set measure on SigLIP 2's moves mAP by more than 0.002.
JOINED = Space(
    "joined",
    ("learned", "words"),
    _joined,
    whitening=0.125,
    nearness_share=0.1,
    blocks=((learned_classes.DIMENSIONS, 0.5), (word_vectors.DIMENSIONS, 0.5)),
)
SHAPE = Space(
    "shape",
    ("shape",),
    lambda read: shape_sets(read).vectors,
    whitening=0.15,
    chunk_rows=1024,
    linking=Linking(neighbours=12, power=8, one_way=0.02, own_weight=0.03, sets=shape_sets),
)
SPACES = {space.name: space for space in (JOINED, LEARNED, WORDS, CLASSIC, SHAPE)}


@cache
def of_own(model: OwnModel) -> Space:
    """That of a user's model."""

    def vectors(read: Reader) -> Array:
        return np.ascontiguousarray(own_records(model, read)["vector"])

    rows = min(CHUNK_ROWS, _CHUNK_BYTES // own_parts.record(model.parts, model.values).itemsize)
    return Space(model.descriptor, (model.descriptor,), vectors, chunk_rows=rows, own=model)


def own_records(model: OwnModel, read: Reader) -> Array:
    """Some images' descriptions by a user's model."""
    return read(model.descriptor).records.view(own_parts.record(model.parts, model.values))


def by_name(settings: Settings) -> dict[str, Space]:
    """Ours, and those of an index's own models."""
    return SPACES | {model.descriptor: of_own(model) for model in settings.own}


def defaults(settings: Settings) -> list[Space]:
    """Those of the default ranking, best first. It takes the first that has every image."""
    return [one for one in (JOINED, LEARNED, CLASSIC) if one.encoders <= set(settings.encoders)]
