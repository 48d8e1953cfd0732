"""Context: what an image's neighbours in the archive add to its own vector.

Each image links to its nearest others, with weight cosine³, and less where the other would not
link back. Its context c is its vector v after diffusion along those links:

    c = (1 − α)·v + α·Σ p·c′

where the shares p, of its neighbours' contexts c′ and of its own, sum to 1. An image with only
weak links keeps most of the share itself, so a rare subject is not pulled into a common one.
A space's `Linking` may set other numbers.
"""

from dataclasses import dataclass

import numpy as np

from nearpix.index.arrays import Array
from nearpix.retrieval.measures.spaces import USUAL_LINKING, Linking

NEIGHBOURS = USUAL_LINKING.neighbours
ALPHA = 0.95
_ROUNDS = 60
_COLUMNS = 16  # Columns diffuse apart, and a few at a time keeps memory low.


@dataclass(frozen=True)
class Links:
    """Each image's nearest rows and their cosines, nearest first. An empty place has cosine −1."""

    rows: Array
    cosines: Array
    rule: Linking = USUAL_LINKING

    @classmethod
    def best_of(cls, rows: Array, cosines: Array, rule: Linking = USUAL_LINKING) -> "Links":
        spare = ((0, 0), (0, max(0, rule.neighbours - rows.shape[1])))
        rows, cosines = np.pad(rows, spare), np.pad(cosines, spare, constant_values=-1)
        best = np.argsort(-cosines, axis=1, kind="stable")[:, : rule.neighbours]
        rows, cosines = (np.take_along_axis(values, best, 1) for values in (rows, cosines))
        return cls(rows.astype(np.int32), cosines, rule)


def weights(links: Links, archive: Links, one_way: float | None = None) -> Array:
    """A power of each link's cosine, times `one_way` where the other end would not link back."""
    mutual = links.cosines >= archive.cosines[links.rows, -1] - 1e-5
    factors = np.where(mutual, 1, archive.rule.one_way if one_way is None else one_way)
    return np.asarray(links.cosines.clip(min=0) ** archive.rule.power * factors.astype("f4"))


def shares(links: Links, archive: Links) -> tuple[Array, Array]:
    """The equation solved for c: the factor of v, and the factor of each neighbour's c′."""
    linked = weights(links, archive) / archive.rule.own_weight
    total = 1 + linked.sum(axis=1, keepdims=True)
    return (1 - ALPHA) * total / (total - ALPHA), ALPHA * linked / (total - ALPHA)


def of_newcomer(vector: Array, links: Links, archive: Links, contexts: Array) -> Array:
    """The context of an image that is not in the archive, from its one row of links.

    `contexts` are those of the rows that it links to.
    """
    own, theirs = shares(links, archive)
    return np.asarray(own[0] * vector + theirs[0] @ contexts)


def diffuse(contexts: Array, rows: Array, vectors: Array, links: Links) -> None:
    """Solve for these rows of `contexts`, in place, while the others hold still."""
    from scipy.sparse import csr_array

    ours = Links(links.rows[rows], links.cosines[rows])
    own, theirs = shares(ours, links)
    starts = np.arange(len(rows) + 1, dtype=np.int32) * links.rows.shape[1]
    # Only these rows and their neighbours take part, so a small change costs little.
    involved = np.zeros(len(contexts), bool)
    involved[rows] = involved[ours.rows] = True
    places, held = involved.cumsum(dtype=np.int32) - 1, np.flatnonzero(involved)
    step = csr_array((theirs.ravel(), places[ours.rows].ravel(), starts), (len(rows), len(held)))
    moving = slice(None) if len(rows) == len(held) else places[rows]
    for first in range(0, contexts.shape[1], _COLUMNS):
        columns = slice(first, first + _COLUMNS)
        state, source = contexts[held, columns].astype(np.float32), own * vectors[rows, columns]
        for _ in range(_ROUNDS):
            state[moving] = source + step @ state
        contexts[rows, columns] = state[moving]
