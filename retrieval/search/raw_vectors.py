"""Searching by a vector, or a set of parts, that comes with no image."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from nearpix.index.arrays import Array
from nearpix.index.errors import UsageError
from nearpix.retrieval.descriptors import own_parts
from nearpix.retrieval.descriptors.records import Batch
from nearpix.retrieval.measures import MEASURES, probe_sets
from nearpix.retrieval.measures.comparison import Comparison
from nearpix.retrieval.measures.sets.euclidean import own_sets
from nearpix.retrieval.search.gallery import Example, Gallery, RowSource


def checked(vector: ArrayLike) -> Array:
    """As (values), or as (parts, values) if there are several."""
    try:
        values = np.asarray(vector, float)
    except (TypeError, ValueError) as error:
        raise UsageError(f"a vector must be an array of numbers: {error}") from None
    if values.ndim not in (1, 2) or len(np.atleast_2d(values)) > own_parts.MOST_PARTS:
        raise UsageError(
            f"a vector has the shape (values), or (parts, values) with at most "
            f"{own_parts.MOST_PARTS:,} parts, not {values.shape}"
        )
    if not (np.isfinite(values).all() and values.any()):
        raise UsageError("a vector must hold finite numbers, and not only zeros")
    return values[0] if values.ndim == 2 and len(values) == 1 else values


def comparison(vector: Array, usual: Comparison, measure: str | None) -> Comparison:
    """How `vector` is compared, where an image would be in the `usual` way."""
    if (space := usual.probes.space) is None:
        raise UsageError("a vector needs learned, words, classic, shape or your own probes")
    has_parts = bool(space.own and space.own.parts)
    if vector.ndim == 2 and not has_parts:
        raise UsageError(
            f"{usual.probes.name} takes one vector, not {len(vector)}; for a batch, use search_many"
        )
    if vector.ndim == 2 or (space.own and not has_parts):
        return usual
    if measure is not None and usual.measure is not MEASURES["cosine"]:
        raise UsageError(f"{measure} compares parts, which one vector lacks; use cosine")
    return Comparison(replace(probe_sets.of_vectors(space), name="vectors"), MEASURES["cosine"])


def example(vector: Array, gallery: Gallery[RowSource]) -> Example:
    """It has no descriptions to read, and so takes no part in geometry."""
    if len(gallery.snapshot):
        expected = len(gallery.snapshot.projection.mean)
        if vector.shape[-1] != expected:
            name = gallery.space.own.name if gallery.space.own else gallery.space.name
            raise UsageError(
                f"a vector of {name} probes has {expected:,} values, not {vector.shape[-1]:,}; "
                "say which it is of with probes="
            )
    sets = own_sets(own_parts.packed(vector[None]))
    return Example(dict[str, Batch]().__getitem__, lambda _: sets, vector=sets.vectors[0])
