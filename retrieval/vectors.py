"""Arithmetic on rows of vectors."""

import numpy as np

from nearpix.index.arrays import Array


def unit(vectors: Array) -> Array:
    """Scale the last axis to length 1, as float32. A zero vector stays zero."""
    vectors = vectors.astype(np.float32, copy=False)
    lengths = np.sqrt(np.einsum("...i,...i->...", vectors, vectors))
    return np.asarray(vectors / np.maximum(lengths, np.float32(1e-12))[..., None])
