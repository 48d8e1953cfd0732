"""What a user's model says of an image, as it is stored: a unit vector, and any weighted parts.

A part weighs as much as it is long. So the vector points along the plain mean of the parts, as
average pooling does, and a row of zeros is padding.
"""

from typing import Any

import numpy as np

from nearpix.index.arrays import Array

# Stored steps in a length of 1. Squared distances in these steps are still exact in float32.
STEPS = 2000
MOST_VALUES = 4096
MOST_PARTS = 1024
MOST_NUMBERS = 1 << 18


def record(parts: int, values: int) -> np.dtype[Any]:
    """The layout of one image's description. With no `parts`, it is just the vector."""
    return np.dtype(
        [
            ("vector", "<f4", (values,)),
            ("weights", "<f4", (parts,)),
            ("parts", "<i2", (parts, values)),
        ]
    )


def packed(output: Array) -> Array:
    """One `record`, of finite numbers in the shape (values) or (parts, values)."""
    rows = np.atleast_2d(output).astype(float)
    # All zeros point nowhere, so such images share one direction. Scaling keeps squares finite.
    rows = rows / np.abs(rows).max() if rows.any() else np.ones_like(rows)
    lengths, total = np.linalg.norm(rows, axis=1), rows.sum(axis=0)
    longest = lengths.argmax()
    total = total if total.any() else rows[longest]
    result = np.zeros(1, record(len(rows) if output.ndim == 2 else 0, rows.shape[1]))
    result["vector"] = total / np.linalg.norm(total)
    if output.ndim == 2:
        result["weights"] = lengths / lengths.sum()
        real = np.where(lengths > 0, np.arange(len(rows)), longest)  # Padding repeats a part.
        result["parts"] = np.rint(rows[real] / lengths[real, None] * STEPS)
    return result
