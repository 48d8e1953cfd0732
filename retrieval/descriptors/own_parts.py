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


def packed(outputs: Array) -> Array:
    """Each image's `record`, from finite (images, values) or (images, parts, values)."""
    rows = outputs.reshape(len(outputs), -1, outputs.shape[-1]).astype(float)
    # All zeros point nowhere, so such images share one direction. Scaling keeps squares finite.
    rows[~rows.any(axis=(1, 2))] = 1
    rows /= np.abs(rows).max(axis=(1, 2), keepdims=True)
    lengths, totals = np.linalg.norm(rows, axis=2, keepdims=True), rows.sum(axis=1)
    longest = np.take_along_axis(rows, lengths.argmax(axis=1, keepdims=True), 1)
    totals = np.where(totals.any(axis=1, keepdims=True), totals, longest[:, 0])
    result = np.zeros(len(rows), record(rows.shape[1] if outputs.ndim == 3 else 0, rows.shape[2]))
    result["vector"] = totals / np.linalg.norm(totals, axis=1, keepdims=True)
    if outputs.ndim == 3:
        result["weights"] = lengths[..., 0] / lengths.sum(axis=1)
        real = np.where(lengths > 0, rows, longest)  # Padding repeats a part.
        result["parts"] = np.rint(real / np.linalg.norm(real, axis=2, keepdims=True) * STEPS)
    return result
