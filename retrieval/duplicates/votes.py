"""The pairs of images that share keypoints, found by sorting every signature of an archive.

Like signatures are neighbours once sorted, so each is compared with only a few others however large
the archive is, and however many near-identical frames it holds. A differing bit parts two
signatures only if it comes early, so they are sorted several times, from different bits.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from nearpix.index.arrays import Array
from nearpix.retrieval.descriptors.mops import Keypoints
from nearpix.retrieval.matching.inverted_file import (
    InvertedFile,
    owners_of,
    segments_of,
    signatures_of,
)

MOST_DIFFERING_BITS = 9
LEAST_VOTES = 4
WINDOW = 4  # Each signature meets this many on either side of it.
# Signatures are taken a slice at a time, by their leading bits, which bounds the memory.
_SLICE_BITS = 5
_FIRST_BITS = _SLICE_BITS, _SLICE_BITS + 9, _SLICE_BITS + 18
_ROW_BITS, _POSE_BITS = 26, 11
_HALF = np.uint64(32)
_ENTRY = np.dtype(
    [("row", "<i4"), ("x", "u1"), ("y", "u1"), ("size", "u1"), ("angle", "u1"), ("mirrored", "?")],
    align=True,
)

Source = tuple[InvertedFile, Array]
"""An inverted file, and for each of its ids a row, or −1 to leave the image out."""


def shared(sources: Sequence[Source], asking: Array) -> tuple[Array, Array]:
    """Pairs of rows, one of which is `asking`, and how many keypoints agree on one pose."""
    ballots = [np.empty(0, np.int64)]
    for signatures, entries in _slices(sources):
        ours, theirs = _matches(signatures, entries["row"], asking)
        ballots.append(_ballots(entries.take(ours), entries.take(theirs)))
    cells, votes = np.unique(np.concatenate(ballots), return_counts=True)
    pairs, votes = cells[votes >= LEAST_VOTES] >> _POSE_BITS, votes[votes >= LEAST_VOTES]
    order = np.argsort(-votes, kind="stable")
    pairs, best = np.unique(pairs[order], return_index=True)
    return np.column_stack(np.divmod(pairs, 1 << _ROW_BITS)), votes[order][best]


def _slices(sources: Sequence[Source]) -> Iterator[tuple[Array, Array]]:
    """Signatures and their keypoints. Mirroring flips the first bit, so it is made 0 in all."""
    table, spare = _mirror_table(), np.uint64(64 - _SLICE_BITS)
    for prefix in np.arange(1 << _SLICE_BITS - 1, dtype=np.uint64):
        opposite = _mirrored(np.array([prefix << spare]), table)[0] >> spare
        parts = [(np.empty(0, np.uint64), np.empty(0, _ENTRY))]
        for mirrored, leading in enumerate((prefix, opposite)):
            for source in sources:
                for signatures, entries in _starting_with(int(leading), *source):
                    entries["mirrored"] = mirrored
                    parts.append(
                        (_mirrored(signatures, table) if mirrored else signatures, entries)
                    )
        signatures, entries = map(np.concatenate, zip(*parts, strict=True))
        yield signatures, entries


def _starting_with(leading: int, file: InvertedFile, rows: Array) -> Iterator[tuple[Array, Array]]:
    arrays = file.arrays
    for segment in segments_of(arrays):
        buckets, ids = arrays[f"buckets{segment}"], arrays[f"ids{segment}"]
        step = len(buckets) >> _SLICE_BITS
        span = slice(buckets[leading * step], buckets[(leading + 1) * step])
        owners = owners_of(arrays[f"owners{segment}"][span])
        entries = np.empty(len(owners), _ENTRY)
        entries["row"] = np.append(rows, -1).take(ids, mode="clip").take(owners["row"])
        for name in ("x", "y", "size", "angle"):
            entries[name] = owners[name]
        wanted = np.flatnonzero(entries["row"] >= 0)
        yield arrays[f"signatures{segment}"][span].take(wanted), entries.take(wanted)


def _mirror_table() -> Array:
    """For each byte of a signature and each value of it, the bits that it flips in the mirror's.

    A mirror only swaps a patch's coefficients and their signs, so the bytes act apart.
    """
    signs = np.zeros((8, 256, 8), np.uint8)
    signs[np.arange(8), :, np.arange(8)] = np.arange(256)
    shift = int(signatures_of(np.eye(8, dtype=np.uint8)[-1:])[0]).bit_length() - 1
    signs = (signs.view(">u8") >> np.uint64(shift)).astype(">u8").view(np.uint8).reshape(-1, 8)
    vectors = np.unpackbits(signs, axis=1) - np.float32(0.5)
    mirrored = Keypoints(*[vectors] * 4).mirrored().vectors
    table = signatures_of(np.packbits(mirrored > 0, axis=1)).reshape(8, 256)
    table[1:] ^= table[0, 0]
    return table


def _mirrored(signatures: Array, table: Array) -> Array:
    columns = signatures.astype(">u8").view(np.uint8).reshape(-1, 8).T
    return np.asarray(np.bitwise_xor.reduce([table[i].take(columns[i]) for i in range(8)]))


def _matches(signatures: Array, rows: Array, asking: Array) -> tuple[Array, Array]:
    """The places of like signatures in two images, of which the first has the lower row."""
    found, asked = [np.empty(0, np.int64)], np.flatnonzero(asking.take(rows))
    for first_bit in _FIRST_BITS:
        order = _sorted_places(signatures << np.uint64(first_bit), asked)
        ordered = signatures.take(order)
        for step in range(1, WINDOW + 1):
            differing = np.bitwise_count(ordered[:-step] ^ ordered[step:])
            near = np.flatnonzero(differing <= MOST_DIFFERING_BITS)
            a, b = order.take(near), order.take(near + step)
            ours, theirs = rows.take(a), rows.take(b)
            pairs = np.where(ours < theirs, a << 32 | b, b << 32 | a)
            found.append(pairs[(ours != theirs) & (asking.take(ours) | asking.take(theirs))])
    pairs = np.sort(np.concatenate(found))
    return np.divmod(pairs[np.diff(pairs, prepend=-1) != 0], 1 << 32)


def _sorted_places(keys: Array, asked: Array) -> Array:
    """The places of the keys in order, less those that are far from every `asked` one."""
    buckets = (keys >> np.uint64(64 - max(1, (len(keys) // WINDOW).bit_length()))).view(np.int64)
    wanted = np.zeros(len(keys) + 2, bool)
    wanted[buckets.take(asked)] = True
    places = np.flatnonzero(wanted.take(buckets))
    # Sorting with the place in the key's lower half is several times as fast as `argsort`.
    packed = np.sort(keys.take(places) >> _HALF << _HALF | places.view(np.uint64))
    return np.asarray((packed << _HALF >> _HALF).view(np.int64))


def _ballots(ours: Array, theirs: Array) -> Array:
    """For each match, one number for its two rows and the pose that it gives them, coarsely."""
    mirrored = ours["mirrored"] != theirs["mirrored"]
    # Bytes wrap round as angles do. Each bin is centred on what is usual: no turn, and no scaling.
    turn = np.where(mirrored, theirs["angle"] + ours["angle"], theirs["angle"] - ours["angle"])
    scale = theirs["size"].astype(np.int64) - ours["size"]
    pose = mirrored << 6 | (turn + 16 >> 5).astype(np.int64) << 3 | (scale + 12) // 24 & 7
    pair = ours["row"].astype(np.int64) << _ROW_BITS | theirs["row"]
    return np.asarray(pair << _POSE_BITS | pose)
