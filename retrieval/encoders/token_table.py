"""The text tower's table of tokens, in int8, in a file from which single rows can be read.

The table is larger than the rest of the tower, and a text needs a few of its rows. So each row has
a checksum of its own, and a query checks only what it reads.
"""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from xxhash import xxh32_digest

from nearpix.index.arrays import Array

_CHECKSUM_BYTES = 4
# A few channels are far larger than the rest, so each group of channels has its own step.
_GROUP = 64


def pack(blocks: Iterable[Array]) -> bytes:
    """The file's bytes, for a table that comes as consecutive `blocks` of float rows."""
    packed: list[bytes] = []
    for block in blocks:
        rows = np.empty(len(block), _row_type(block.shape[1]))
        groups = block.reshape(len(block), -1, _GROUP)
        rows["steps"] = np.abs(groups).max(axis=2, keepdims=True) / 127 + 1e-12
        rows["levels"] = np.rint(groups / rows["steps"])
        for row in map(np.void.tobytes, rows):
            packed.append(row + xxh32_digest(row, seed=len(packed)))
    return b"".join(packed)


def read(path: Path, ids: Sequence[int], width: int) -> Array | None:
    """The float32 rows numbered `ids`, of `width` channels, or None if one is damaged or absent."""
    row_type = _row_type(width)
    found = []
    try:
        with path.open("rb") as file:
            for token in ids:
                file.seek(token * (row_type.itemsize + _CHECKSUM_BYTES))
                found.append(file.read(row_type.itemsize))
                if file.read(_CHECKSUM_BYTES) != xxh32_digest(found[-1], seed=token):
                    return None
    except OSError:
        return None
    rows = np.frombuffer(b"".join(found), row_type)
    return np.asarray(rows["levels"] * rows["steps"]).reshape(len(ids), width)


def _row_type(width: int) -> np.dtype[np.void]:
    groups = width // _GROUP
    return np.dtype([("steps", "<f4", (groups, 1)), ("levels", "i1", (groups, _GROUP))])
