"""The few pairs that are worth comparing: those with like gists, or with keypoints in common."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from nearpix.index import neighbours
from nearpix.index.arrays import Array, chunks
from nearpix.index.catalogue import Catalogue
from nearpix.retrieval.duplicates import votes
from nearpix.retrieval.duplicates.contents import Content
from nearpix.retrieval.matching import agreement, gists
from nearpix.retrieval.matching.inverted_file import InvertedFile
from nearpix.retrieval.vectors import unit

MOST_BY_GIST, MOST_BY_VOTES, MOST_INSETS = 4, 4, 1
LEAST_GIST_COSINE, _UNLIKE_GIST_COSINE = 0.8, 0.5
_SHORTLIST = 8  # By invariants, which are blind to signs, before the gists themselves are compared.
# Up to this many queries scan every vector. More are each sought in a few cells of about this size.
_MOST_SCANS, _CELL_ROWS, _CELLS_EACH = 8192, 256, 5
_READ_ROWS = 1024


def read_gists(
    catalogue: Catalogue, contents: Sequence[Content], progress: Callable[[float], None]
) -> dict[int, bytes]:
    """Both gists of each content, by its key."""
    found: list[bytes] = []
    for ids in chunks(np.array([one.first.image for one in contents]), _READ_ROWS):
        greys = map(agreement.grey, catalogue.read("thumbnail", ids))
        found += (gists.whole_and_inner(grey).tobytes() for grey in greys)
        progress(len(found) / len(contents))
    return {content.key: both for content, both in zip(contents, found, strict=True)}


def pairs(
    contents: Sequence[Content],
    known_gists: dict[int, bytes],
    files: Sequence[InvertedFile],
    asking: Array,
) -> list[tuple[Content, Content]]:
    """Pairs of which one is `asking`, the likeliest first. Of two sides, one is from each."""
    sides, images = np.array([(one.side, one.first.image) for one in contents]).T
    both = np.frombuffer(b"".join(known_gists[one.key] for one in contents), np.int8)
    both = both.reshape(-1, 2, gists.FREQUENCIES, gists.FREQUENCIES)
    # Many a video or document opens with a blank, which says nothing of the rest.
    telling = ~(gists.is_flat(both[:, 0]) & [one.first.parts for one in contents])
    by_gist = _best(*_like_gists(both, asking & telling, (sides == 0) & telling), MOST_BY_GIST)

    sources = []
    for side, file in enumerate(files):
        rows = np.full(images.max() + 1, -1, np.int32)
        rows[images[sides == side]] = np.flatnonzero(sides == side)
        sources.append((file, rows))
    voted, counts = votes.shared(sources, asking)
    allowed = (sides[voted[:, 0]] != sides[voted[:, 1]]) | (len(files) == 1)
    by_votes = _best(voted[allowed], counts[allowed], MOST_BY_VOTES)
    # Screenshots of one app share more keypoints with each other than with the photos they show.
    for some in chunks(np.flatnonzero(allowed), _READ_ROWS):
        cosines = gists.cosines(both[voted[some, 0], 0], both[voted[some, 1], 0])
        allowed[some] = cosines.max(axis=1) < _UNLIKE_GIST_COSINE
    insets = _best(voted[allowed], counts[allowed], MOST_INSETS)
    found = dict.fromkeys(map(tuple, np.concatenate([by_gist, by_votes, insets]).tolist()))
    return [(contents[a], contents[b]) for a, b in found]


def nearest(vectors: Array, queries: Array, count: int) -> Iterator[tuple[Array, Array]]:
    """Places in `queries`, and for each the places of `count` near unit vectors.

    Among many, each vector and query joins the cells of a few centres, and only those in one cell
    are compared. The centres are a sample, so a crowd has as many as it needs. A query may come
    several times.
    """
    if min(len(queries), len(vectors)) <= _MOST_SCANS:
        yield np.arange(len(queries)), neighbours.scan(vectors, queries, count)
        return
    mean, random = vectors.mean(axis=0), np.random.default_rng(0)
    centres = vectors[random.choice(len(vectors), len(vectors) // _CELL_ROWS, replace=False)]
    # The jitter scatters equal vectors, such as those of blank pages, over their equal centres.
    centres = unit(centres - mean)

    def cells(rows: Array) -> list[Array]:
        jittered = rows - mean + 1e-3 * random.standard_normal(rows.shape, np.float32)
        joined = neighbours.scan(spread, jittered, _CELLS_EACH).ravel()
        ends = np.bincount(joined, minlength=len(centres)).cumsum()
        return np.split(np.argsort(joined, kind="stable") // _CELLS_EACH, ends[:-1])

    spread = unit(centres + 1e-3 * random.standard_normal(centres.shape))
    for held, asked in zip(cells(vectors), cells(queries), strict=True):
        if len(held) and len(asked):
            yield asked, held[neighbours.scan(vectors[held], queries[asked], count)]


def _like_gists(both: Array, asking: Array, offered: Array) -> tuple[Array, Array]:
    """Pairs of rows, the lower first, and the cosine of their gists. A pair may come again."""
    has = np.column_stack([np.ones(len(both), bool), (both[:, 0] != both[:, 1]).any(axis=(1, 2))])
    ours, theirs = (np.nonzero(has & mask[:, None]) for mask in (asking, offered))
    our_gists, their_gists = both[ours], both[theirs]
    vectors, queries = gists.invariants(their_gists), gists.invariants(our_gists)
    found, cosines = [np.empty((0, 2), int)], [np.empty(0)]
    for asked, near in nearest(vectors, queries, _SHORTLIST + 1):
        for some in chunks(np.arange(len(asked)), _READ_ROWS):
            best = gists.cosines(our_gists[asked[some], None], their_gists[near[some]]).max(axis=2)
            a, b = np.broadcast_arrays(ours[0][asked[some], None], theirs[0][near[some]])
            alike = (best >= LEAST_GIST_COSINE) & (a != b)
            found.append(np.sort(np.column_stack([a[alike], b[alike]]), axis=1))
            cosines.append(best[alike])
    return np.concatenate(found), np.concatenate(cosines)


def _best(found: Array, scores: Array, most: int) -> Array:
    """The pairs that are among the `most` best of either of their rows, the best first."""
    found = found[np.argsort(-scores, kind="stable")]
    found = found[np.sort(np.unique(found[:, 0] << 32 | found[:, 1], return_index=True)[1])]
    order = np.argsort(found, axis=None, kind="stable")
    rows, ranks = found.ravel()[order], np.empty(found.size, int)
    ranks[order] = np.arange(len(rows)) - np.searchsorted(rows, rows)
    return np.asarray(found[ranks.reshape(-1, 2).min(axis=1) < most])
