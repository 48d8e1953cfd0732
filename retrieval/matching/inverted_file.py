"""An inverted file over every stored keypoint.

A keypoint's signature is the signs of its coefficients, coarsest first. Sorted signatures fall
into buckets by their leading bits, and a query looks in its own bucket and in those that its least
certain signs would lead to. More keypoints get more bits, so a bucket stays small.
"""

import logging
from collections.abc import Callable, Sequence

import numpy as np

from nearpix.index.arrays import Array, chunks, concatenated_ranges
from nearpix.index.snapshot import Draft, Snapshot
from nearpix.retrieval.descriptors.mops import Keypoints
from nearpix.retrieval.descriptors.records import KEYPOINT

# Each segment holds the keypoints of up to this many images, which bounds the memory to sort it.
SEGMENT_ROWS = 32_768
DOUBTFUL_BITS = 5
MOST_DIFFERING_BITS = 13
_FULLEST_BUCKET = 64
_FEWEST_BUCKET_BITS = 12
_READ_ROWS = 1024
_FIXED = 2  # The mean, and the coefficient that a patch's direction fixes, say nothing.
# Whose keypoint a signature is: the image's row in its segment, and the keypoint's place and frame.
_OWNER = np.dtype([("row", "<u2"), ("x", "u1"), ("y", "u1"), ("size", "u1"), ("angle", "u1")])


def update(draft: Draft, ids: Array, read: Callable[[Array], Sequence[bytes]]) -> None:
    """Make the draft's inverted file hold just these images. `read` gives their keypoints."""
    segments = [draft[f"ids{segment}"] for segment in _segments(draft)]
    new = np.setdiff1d(ids, np.concatenate([ids[:0], *segments]))
    if len(new) > SEGMENT_ROWS / 2:
        logging.getLogger("nearpix").info("Sorting the keypoints of %s images.", f"{len(new):,}")
    segment = 0
    while segment < len(segments) or len(new):
        held = segments[segment] if segment < len(segments) else ids[:0]
        stays = np.isin(held, ids)
        added, new = np.split(new, [SEGMENT_ROWS - stays.sum()])
        if len(added) or not stays.all():
            parts, row = [_kept_entries(draft, segment, stays)] if len(held) else [], stays.sum()
            for some in chunks(added, _READ_ROWS):
                parts.append(_entries(read(some), row))
                row += len(some)
            _write(draft, segment, np.append(held[stays], added), parts)
        segment += 1


class InvertedFile:
    """The inverted file in a snapshot that `update` wrote."""

    def __init__(self, arrays: Snapshot) -> None:
        self.arrays = arrays

    def vote(
        self, query: Keypoints, doubtful: int = DOUBTFUL_BITS, least: float = 0
    ) -> tuple[Array, Array]:
        """The ids of the images that get `least` votes for one pose, and their votes, most first.

        Each keypoint also looks where its `doubtful` least certain signs would lead if flipped.
        """
        found = [(np.empty(0, np.int64), np.empty(0))]
        for segment in _segments(self.arrays) if len(query) else ():
            asked, owners, weights = _matches(query, doubtful, self.arrays, segment)
            rows = owners["row"].astype(np.int64)
            hopeful = np.flatnonzero(np.bincount(rows, weights)[rows] >= least)
            rows, votes = _hough_votes(query, asked[hopeful], owners[hopeful], weights[hopeful])
            found.append(
                (self.arrays[f"ids{segment}"][rows[votes >= least]], votes[votes >= least])
            )
        ids, votes = map(np.concatenate, zip(*found, strict=True))
        order = np.argsort(-votes, kind="stable")
        return ids[order], votes[order]


def _segments(arrays: Draft | Snapshot) -> range:
    return range(sum(name.startswith("buckets") for name in arrays.entries))


def _kept_entries(draft: Draft, segment: int, stays: Array) -> tuple[Array, Array]:
    owners = _owners(draft[f"owners{segment}"])
    kept = stays[owners["row"]]
    owners = owners[kept]
    owners["row"] = (stays.cumsum() - 1)[owners["row"]]
    return draft[f"signatures{segment}"][kept], owners


def _write(draft: Draft, segment: int, ids: Array, parts: list[tuple[Array, Array]]) -> None:
    signatures, owners = map(np.concatenate, zip(*parts, strict=True))
    order = np.argsort(signatures, kind="stable")
    bits = max(_FEWEST_BUCKET_BITS, len(order).bit_length() - 1)
    counts = np.bincount((signatures >> np.uint64(64 - bits)).astype(np.int64), minlength=1 << bits)
    draft.put(f"ids{segment}", ids)
    draft.put(f"signatures{segment}", signatures[order])
    draft.put(f"owners{segment}", owners[order].view(np.uint8).reshape(-1, _OWNER.itemsize))
    draft.put(f"buckets{segment}", np.append(0, counts.cumsum()).astype(np.uint32))


def _signatures(positive: Array) -> Array:
    return np.asarray(np.packbits(positive).view(">u8") << np.uint64(_FIXED))


def _owners(raw: Array) -> Array:
    return raw.reshape(-1).view(_OWNER)


def _entries(blobs: Sequence[bytes], first_row: int) -> tuple[Array, Array]:
    records = np.frombuffer(b"".join(blobs), KEYPOINT)
    owners = np.empty(len(records), _OWNER)
    owners["row"] = first_row + np.repeat(
        np.arange(len(blobs)), [len(b) // KEYPOINT.itemsize for b in blobs]
    )
    owners["x"], owners["y"] = records["place"].T >> 8
    owners["size"], owners["angle"] = records["size"], records["angle"]
    # The top bit of a stored level is its sign.
    return _signatures(np.unpackbits(records["levels"], axis=1)[:, ::4]), owners


def _matches(
    query: Keypoints, doubtful: int, arrays: Snapshot, segment: int
) -> tuple[Array, Array, Array]:
    """For each pair with like signatures: the query's keypoint, the stored one, and a weight."""
    ours, buckets = _signatures(query.vectors > 0), arrays[f"buckets{segment}"]
    bits = len(buckets).bit_length() - 1
    weakest = np.argsort(np.abs(query.vectors[:, _FIXED : _FIXED + bits]), axis=1)[:, :doubtful]
    words = (ours >> np.uint64(64 - bits)).astype(np.int64)[:, None]
    for flip in (1 << (bits - 1 - weakest)).T:
        words = np.hstack([words, words ^ flip[:, None]])
    starts = buckets[words].ravel().astype(np.int64)
    counts = buckets[words + 1].ravel() - starts
    # In a crowded bucket, such as that of a plain corner, a match says little and costs much.
    counts[counts > _FULLEST_BUCKET] = 0
    theirs = concatenated_ranges(starts, counts)
    asked = np.repeat(np.arange(len(query)), counts.reshape(len(query), -1).sum(axis=1))
    differing = np.bitwise_count(arrays[f"signatures{segment}"].take(theirs) ^ ours.take(asked))
    near = np.flatnonzero(differing <= MOST_DIFFERING_BITS)
    asked, weights = asked[near], np.exp(-((differing[near] / 8.0) ** 2))
    return (
        asked,
        _owners(arrays[f"owners{segment}"].take(theirs[near], axis=0)),
        weights / np.sqrt(1 + np.bincount(asked, weights)[asked]),
    )


def _hough_votes(
    query: Keypoints, asked: Array, owners: Array, weights: Array
) -> tuple[Array, Array]:
    """Each match says how the query would lie in the stored image. Count those that agree."""
    if not len(asked):
        return np.empty(0, np.int64), np.empty(0)
    frames = np.exp2(owners["size"] / -24) * np.exp(2j * np.pi / 256 * owners["angle"])
    poses = frames / query.frames[asked]
    centres = (owners["x"] + 1j * owners["y"]) / 256 + poses * (
        query.places.mean() - query.places[asked]
    )
    axes = (
        np.angle(poses) / (2 * np.pi) * 8,
        np.log2(np.abs(poses)),
        centres.real * 4,
        centres.imag * 4,
    )
    best = np.zeros(int(owners["row"].max()) + 1)
    for shift in (0.17, 0.5, 0.83):  # What one grid of bins splits, another holds together.
        cells = owners["row"].astype(np.int64)
        for axis in axes:
            cells = cells * 8 + (np.floor(axis + shift).astype(np.int64) & 7)
        cells, members = np.unique(cells, return_inverse=True)
        np.maximum.at(best, cells >> 12, np.bincount(members, weights))
    rows = np.flatnonzero(best)
    return rows, best[rows]
