"""The array type used in annotations. Docstrings give the shapes and element types."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

CHUNK_ROWS = 4096


def chunks(rows: Array, size: int = CHUNK_ROWS) -> Iterator[Array]:
    """Consecutive slices of `rows`, for work whose memory must not grow with the archive."""
    return (rows[start : start + size] for start in range(0, len(rows), size))


def concatenated_ranges(starts: Array, counts: Array) -> Array:
    """Every `arange(start, start + count)`, end to end."""
    return np.asarray(
        np.arange(counts.sum()) + np.repeat(starts - counts.cumsum() + counts, counts)
    )
