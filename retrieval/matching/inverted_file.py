"""An inverted file over every stored keypoint.

A keypoint's signature is the signs of its coefficients, coarsest first. Sorted signatures fall
into buckets by their leading bits, and a query looks in its own bucket and in those that its least
certain signs would lead to. More keypoints get more bits, so a bucket stays small.

Beside it lie each image's keypoints in brief, so that a match is verified without the catalogue.
"""

import logging
from collections.abc import Callable, Sequence
from functools import lru_cache, partial

import numpy as np

from nearpix.index.arrays import Array, chunks, concatenated_ranges
from nearpix.index.snapshot import Draft, Snapshot
from nearpix.retrieval.descriptors import mops
from nearpix.retrieval.descriptors.mops import Keypoints
from nearpix.retrieval.descriptors.records import BRIEF_KEYPOINT, KEYPOINT

# Each segment holds the keypoints of up to this many images, which bounds the memory to sort it.
SEGMENT_ROWS = 32_768
# A larger segment than this is too costly to write for every change. It takes new images only once
# so many have gathered in a last segment of their own, and keeps old ones until a share have gone.
LIGHT_ROWS = 2048
_MOST_GONE_SHARE = 0.2
DOUBTFUL_BITS = 5
MOST_DIFFERING_BITS = 13
_FULLEST_BUCKET = 64
_FEWEST_BUCKET_BITS = 12
_READ_ROWS = 1024
_KEPT_IMAGES = 128  # A search tests an image several times, and like queries test the same ones.
_FIXED = 2  # The mean, and the coefficient that a patch's direction fixes, say nothing.
# Whose keypoint a signature is: the image's row in its segment, and the keypoint's place and frame.
_OWNER = np.dtype([("row", "<u2"), ("x", "u1"), ("y", "u1"), ("size", "u1"), ("angle", "u1")])


def update(draft: Draft, ids: Array, read: Callable[[Array], Sequence[bytes]]) -> None:
    """Make the draft's inverted file hold these images. `read` gives their keypoints."""
    segments = [draft[f"ids{segment}"] for segment in segments_of(draft)]
    new = np.sort(ids[~np.isin(ids, np.concatenate([ids[:0], *segments]))])
    if len(segments) > 1 and len(segments[-1]) <= LIGHT_ROWS < len(segments[-1]) + len(new):
        new = np.union1d(new, ids[np.isin(ids, segments.pop())])
        for name in ("ids", "signatures", "owners", "buckets"):
            draft.remove(f"{name}{len(segments)}")
    if len(new) > SEGMENT_ROWS / 2:
        logging.getLogger("nearpix").info("Sorting the keypoints of %s images.", f"{len(new):,}")
    briefs, many, segment = _Briefs(draft, ids), len(new) > LIGHT_ROWS, 0
    while segment < len(segments) or len(new):
        held = segments[segment] if segment < len(segments) else ids[:0]
        stays, light = np.isin(held, ids), len(held) <= LIGHT_ROWS
        added, new = np.split(new, [SEGMENT_ROWS - stays.sum() if light or many else 0])
        if len(added) or (~stays).sum() > (0 if light else _MOST_GONE_SHARE * len(held)):
            parts, row = [_kept_entries(draft, segment, stays)] if len(held) else [], stays.sum()
            for some in chunks(added, _READ_ROWS):
                records, counts = _records(read(some))
                briefs.add(some, records, counts)
                parts.append(_entries(records, counts, row))
                row += len(some)
            _write(draft, segment, np.append(held[stays], added), parts)
        segment += 1
    briefs.finish([draft[f"ids{segment}"] for segment in segments_of(draft)])


class _Briefs:
    """Every image's brief keypoints, end to end, and for each id their start and their count."""

    def __init__(self, draft: Draft, ids: Array) -> None:
        self._draft = draft
        known = draft["spans"] if "spans" in draft.entries else np.empty((0, 2), np.int64)
        self._spans = np.zeros((max(len(known), ids.max(initial=0) + 1), 2), np.int64)
        self._spans[: len(known)] = known
        draft.extend("briefs", np.empty((0, BRIEF_KEYPOINT.itemsize), np.uint8))

    def add(self, ids: Array, records: Array, counts: Array) -> None:
        self._append(ids, _raw(mops.brief(records)), counts)

    def finish(self, segments: list[Array]) -> None:
        """Once much is of images that no segment holds, copy the rest to a new array."""
        ids = np.concatenate([np.empty(0, np.int64), *segments])
        if self._spans[ids, 1].sum() < (1 - _MOST_GONE_SHARE) * self._length:
            old = self._draft["briefs"]
            self._draft.put("briefs", old[:0])
            for some in chunks(ids):
                starts, counts = self._spans[some].T
                self._append(some, old[concatenated_ranges(starts, counts)], counts)
        self._draft.put("spans", self._spans)

    def _append(self, ids: Array, raw: Array, counts: Array) -> None:
        self._spans[ids] = np.c_[self._length + counts.cumsum() - counts, counts]
        self._draft.extend("briefs", raw)

    @property
    def _length(self) -> int:
        return self._draft.entries["briefs"].shape[0]


class InvertedFile:
    """The inverted file in a snapshot that `update` wrote."""

    def __init__(self, arrays: Snapshot) -> None:
        self.arrays = arrays
        self.stored = lru_cache(_KEPT_IMAGES)(partial(_stored, arrays))
        """The keypoints of the item with an id. One that is newer than the snapshot has none."""

    def vote(
        self, query: Keypoints, doubtful: int = DOUBTFUL_BITS, least: float = 0
    ) -> tuple[Array, Array]:
        """The ids of the images that get `least` votes for one pose, and their votes, most first.

        Each keypoint also looks where its `doubtful` least certain signs would lead if flipped.
        A large archive may give the id of an image that has since gone.
        """
        found = [(np.empty(0, np.int64), np.empty(0))]
        for segment in segments_of(self.arrays) if len(query) else ():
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


def _stored(arrays: Snapshot, image: int) -> Keypoints:
    known = image < arrays.entries["spans"].shape[0]
    start, count = arrays.take("spans", np.array([image]))[0] if known else (0, 0)
    raw = arrays.take("briefs", np.arange(start, start + count))
    return Keypoints.of_records(raw.reshape(-1).view(BRIEF_KEYPOINT))


def segments_of(arrays: Draft | Snapshot) -> range:
    """The numbers of an inverted file's segments."""
    return range(sum(name.startswith("buckets") for name in arrays.entries))


def _kept_entries(draft: Draft, segment: int, stays: Array) -> tuple[Array, Array]:
    owners = owners_of(draft[f"owners{segment}"])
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
    draft.put(f"owners{segment}", _raw(owners[order]))
    draft.put(f"buckets{segment}", np.append(0, counts.cumsum()).astype(np.uint32))


def signatures_of(signs: Array) -> Array:
    """From rows of eight bytes of signs."""
    return np.asarray(signs.view(">u8")[:, 0] << np.uint64(_FIXED))


def _raw(records: Array) -> Array:
    return records.view(np.uint8).reshape(-1, records.itemsize)


def owners_of(raw: Array) -> Array:
    """The records in some stored bytes."""
    return raw.reshape(-1).view(_OWNER)


def _records(blobs: Sequence[bytes]) -> tuple[Array, Array]:
    counts = np.array([len(blob) for blob in blobs]) // KEYPOINT.itemsize
    return np.frombuffer(b"".join(blobs), KEYPOINT), counts


def _entries(records: Array, counts: Array, first_row: int) -> tuple[Array, Array]:
    owners = np.empty(len(records), _OWNER)
    owners["row"] = first_row + np.repeat(np.arange(len(counts)), counts)
    owners["x"], owners["y"] = records["place"].T >> 8
    owners["size"], owners["angle"] = records["size"], records["angle"]
    return signatures_of(mops.signs(records)), owners


def _matches(
    query: Keypoints, doubtful: int, arrays: Snapshot, segment: int
) -> tuple[Array, Array, Array]:
    """For each pair with like signatures: the query's keypoint, the stored one, and a weight."""
    ours = signatures_of(np.packbits(query.vectors > 0, axis=1))
    buckets = arrays[f"buckets{segment}"]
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
        owners_of(arrays.take(f"owners{segment}", theirs[near])),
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
