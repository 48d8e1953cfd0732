"""An inverted file over every stored keypoint.

A keypoint's signature is the signs of its coefficients, coarsest first. Sorted signatures fall
into buckets by their leading bits, and a query looks in its own bucket and in those that its least
certain signs would lead to. More keypoints get more bits, so a bucket stays small.
"""

import logging

import numpy as np

from nearpix.index.arrays import Array
from nearpix.index.catalogue import Catalogue
from nearpix.index.snapshot import Draft, Snapshot
from nearpix.retrieval.descriptors.mops import KEYPOINT, Keypoints

# Images are filed in segments of this many, which bounds the memory that filing takes.
SEGMENT_ROWS = 32_768
DOUBTFUL_BITS = 5
MOST_DIFFERING_BITS = 13
_FULLEST_BUCKET = 64
_FIXED = 2  # The mean, and the coefficient that a patch's direction fixes, say nothing.
_OWNER = np.dtype([("row", "<u2"), ("x", "u1"), ("y", "u1"), ("size", "u1"), ("angle", "u1")])


def extend(draft: Draft, catalogue: Catalogue, start: int) -> None:
    """File the keypoints of the rows from `start`."""
    ids = draft["ids"]
    if len(ids) - start > SEGMENT_ROWS / 2:
        logging.getLogger("nearpix").info(
            "Filing the keypoints of %s images.", f"{len(ids) - start:,}"
        )
    segments = -(-len(ids) // SEGMENT_ROWS) if start < len(ids) else 0
    for segment in range(start // SEGMENT_ROWS, segments):
        first, end = segment * SEGMENT_ROWS, min((segment + 1) * SEGMENT_ROWS, len(ids))
        names = [f"{name}{segment}" for name in ("signatures", "owners", "buckets")]
        parts = [(draft[names[0]], _owners(draft[names[1]]))] if start > first else []
        for at in range(max(start, first), end, 1024):
            parts.append(
                _entries(catalogue.read("keypoints", ids[at : min(at + 1024, end)]), at - first)
            )
        signatures, owners = map(np.concatenate, zip(*parts, strict=True))
        order = np.argsort(signatures, kind="stable")
        bits = max(12, len(order).bit_length() - 1)
        counts = np.bincount(
            (signatures >> np.uint64(64 - bits)).astype(np.int64), minlength=1 << bits
        )
        draft.put(names[0], signatures[order])
        draft.put(names[1], owners[order].view(np.uint8).reshape(-1, _OWNER.itemsize))
        draft.put(names[2], np.append(0, counts.cumsum()).astype(np.uint32))


def vote(
    snapshot: Snapshot, query: Keypoints, doubtful: int = DOUBTFUL_BITS, least: float = 0
) -> tuple[Array, Array]:
    """The rows that get `least` votes for one pose, and those votes, the most first."""
    if not len(query) or not len(snapshot["ids"]):
        return np.empty(0, np.int64), np.empty(0)
    ours, found = _signatures(query.vectors > 0), []
    for segment in range(-(-len(snapshot["ids"]) // SEGMENT_ROWS)):
        arrays = (snapshot[f"{name}{segment}"] for name in ("signatures", "owners", "buckets"))
        asked, owners, weights = _matches(query, ours, doubtful, *arrays)
        rows = owners["row"].astype(np.int64)
        hopeful = np.flatnonzero(np.bincount(rows, weights)[rows] >= least)
        rows, votes = _tally(query, asked[hopeful], owners[hopeful], weights[hopeful])
        found.append((rows[votes >= least] + segment * SEGMENT_ROWS, votes[votes >= least]))
    rows, votes = map(np.concatenate, zip(*found, strict=True))
    order = np.argsort(-votes, kind="stable")
    return rows[order], votes[order]


def _signatures(positive: Array) -> Array:
    return np.asarray(np.packbits(positive).view(">u8") << np.uint64(_FIXED))


def _owners(raw: Array) -> Array:
    return raw.reshape(-1).view(_OWNER)


def _entries(blobs: list[bytes], first_row: int) -> tuple[Array, Array]:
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
    query: Keypoints, ours: Array, doubtful: int, signatures: Array, owners: Array, buckets: Array
) -> tuple[Array, Array, Array]:
    """For each pair with like signatures: the query's keypoint, the stored one, and a weight."""
    bits = len(buckets).bit_length() - 1
    weakest = np.argsort(np.abs(query.vectors[:, _FIXED : _FIXED + bits]), axis=1)[:, :doubtful]
    words = (ours >> np.uint64(64 - bits)).astype(np.int64)[:, None]
    for flip in (1 << (bits - 1 - weakest)).T:
        words = np.hstack([words, words ^ flip[:, None]])
    starts = buckets[words].ravel().astype(np.int64)
    counts = buckets[words + 1].ravel() - starts
    # In a crowded bucket, such as that of a plain corner, a match says little and costs much.
    counts[counts > _FULLEST_BUCKET] = 0
    ends = counts.cumsum()
    theirs = np.arange(ends[-1]) + np.repeat(starts - (ends - counts), counts)
    asked = np.repeat(np.arange(len(query)), counts.reshape(len(query), -1).sum(axis=1))
    differing = np.bitwise_count(signatures.take(theirs) ^ ours.take(asked))
    near = np.flatnonzero(differing <= MOST_DIFFERING_BITS)
    asked, weights = asked[near], np.exp(-((differing[near] / 8.0) ** 2))
    return (
        asked,
        _owners(owners.take(theirs[near], axis=0)),
        weights / np.sqrt(1 + np.bincount(asked, weights)[asked]),
    )


def _tally(query: Keypoints, asked: Array, owners: Array, weights: Array) -> tuple[Array, Array]:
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
