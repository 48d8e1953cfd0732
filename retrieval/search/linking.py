"""Keeping each image's links to its nearest others, and its context, as images come and go."""

from collections.abc import Callable
from functools import partial

import numpy as np

from nearpix.index.arrays import Array, chunks
from nearpix.retrieval.descriptors.records import Batch, Reader
from nearpix.retrieval.measures.hausdorff import modified_hausdorff
from nearpix.retrieval.measures.sets import Sets
from nearpix.retrieval.measures.spaces import USUAL_LINKING, Linking
from nearpix.retrieval.search import context
from nearpix.retrieval.search.context import Links

# An old image may count a new one among its nearest when the reverse is not so, so a new one
# looks this many times as far.
_WIDER = 4

Nearest = Callable[[Array, int], Array]
"""For each of some vectors, the rows of that many nearest."""
Read = Callable[[Array, str], Batch]
"""Gives some rows' descriptions, by the descriptor's name."""


def kept_links(links: Links, kept: Array) -> Links:
    """The links of the `kept` rows, renumbered. One to a row that has gone leads to −1."""
    if len(kept) == len(links.rows):
        return links
    renumbered = np.full(len(links.rows), -1, np.int32)
    renumbered[kept] = np.arange(len(kept))
    return Links(renumbered[links.rows[kept]], links.cosines[kept], links.rule)


def link(
    vectors: Array,
    old: Links | None,
    nearest: Nearest,
    rule: Linking = USUAL_LINKING,
    read: Read | None = None,
) -> tuple[Links, Array]:
    """Every row's links, and a mask of those that changed. The first rows have `old` ones.

    A `rule` that links by sets needs `read`.
    """
    start, shape = len(old.rows) if old else 0, (len(vectors), rule.neighbours)
    links = Links(np.full(shape, -1, np.int32), np.empty(shape, np.float32), rule)
    if old:
        links.rows[:start], links.cosines[:start] = old.rows, old.cosines
    unlinked = links.rows.min(axis=1) < 0
    changed = unlinked.copy()
    for some in chunks(np.flatnonzero(unlinked)):
        found = nearest(vectors[some], candidates(rule, wider=old is not None) + 1)
        if rule.sets and read:
            cosines = np.array(
                [
                    by_sets(rule.sets, partial(read, row), partial(read, them))
                    for row, them in zip(some[:, None], found, strict=True)
                ]
            )
        else:
            cosines = np.column_stack([(vectors[to] * vectors[some]).sum(axis=1) for to in found.T])
        cosines[found == some[:, None]] = -1
        best = Links.best_of(found, cosines, rule)
        links.rows[some], links.cosines[some] = best.rows, best.cosines
        for new, place in np.argwhere(~unlinked[found] & (some >= start)[:, None]):
            row = found[new, place]
            changed[row] |= _offer(links, row, some[new], cosines[new, place])
    return links, changed


def candidates(rule: Linking, wider: bool = False) -> int:
    """Among how many nearest vectors an image finds its links. Sets order them differently."""
    return rule.neighbours * (_WIDER if wider or rule.sets else 1)


def by_sets(sets: Callable[[Reader], Sets], one: Reader, others: Reader) -> Array:
    """What stands for the cosines of one image with some others, where links are by sets."""
    x = sets(one)
    return modified_hausdorff(x, sets(others), x.epsilon).astype(np.float32)


def contexts(vectors: Array, links: Links, changed: Array, old: Array | None) -> Array:
    """Every row's context. The first rows keep their `old` ones, unless they link to a change."""
    result = vectors[0 if old is None else len(old) :].astype(np.float16)
    if old is not None:
        result = np.concatenate([old, result])
        changed = changed | changed[links.rows].any(axis=1)
    if changed.any():
        context.diffuse(result, np.flatnonzero(changed), vectors, links)
    return result


def _offer(links: Links, row: int, newcomer: int, cosine: float) -> bool:
    """Put `newcomer` among a row's links if it is nearer than the farthest of them."""
    if cosine <= links.cosines[row, -1]:
        return False
    place = np.count_nonzero(links.cosines[row] >= cosine)
    links.rows[row, place:] = [newcomer, *links.rows[row, place:-1]]
    links.cosines[row, place:] = [cosine, *links.cosines[row, place:-1]]
    return True
