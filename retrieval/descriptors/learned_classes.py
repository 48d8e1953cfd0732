"""The tolerance-class summary of an image's learned probes.

A part is a patch token joined with the class token. Parts are weighted by salience, the class
token's attention, because by area the background would win.
"""

import numpy as np

from nearpix.index.arrays import Array
from nearpix.retrieval.encoders.runtime import Tokens
from nearpix.retrieval.vectors import unit

CLASSES, DIMENSIONS = 8, 384
STEPS = 320  # Stored steps in a length of 1. No coordinate comes near 127 / 320.
PATCH_SHARE = 0.7
SALIENCE_POWER = 1.5
_EACH_CLASS = np.c_[:CLASSES]
SUMMARY = np.dtype(
    [
        ("centres", "i1", (CLASSES, DIMENSIONS)),
        ("weights", "<f4", CLASSES),
        ("radii", "<f4", CLASSES),
    ]
)


def weighted_parts(tokens: Tokens) -> tuple[Array, Array]:
    """Unit vectors, and weights that sum to 1, from the model's output."""
    values, attention, sizes, _ = tokens
    parts = unit(unit(values[0]) + PATCH_SHARE * unit(values[1:]))
    weights = (attention[1:] / sizes[1:]) ** SALIENCE_POWER * sizes[1:]
    return parts, weights / weights.sum()


def summarise(parts: Array, weights: Array) -> Array:
    """One `SUMMARY`, by weighted k-means. Every part lies within the radius of its class."""
    seeds = [int(weights.argmax())]
    cosines = parts @ parts.T
    while len(seeds) < CLASSES:
        seeds.append(int((weights * (1 - cosines[seeds].max(axis=0))).argmax()))
    centres = parts[seeds]
    for _ in range(4):
        members = (parts @ centres.T).argmax(axis=1) == _EACH_CLASS
        shares = members @ weights
        means = unit((members * weights) @ parts)
        # An empty class repeats the heaviest, so that it changes no measure.
        centres = np.where(shares[:, None] > 0, means, means[shares.argmax()])
    summary = np.zeros((), SUMMARY)
    summary["centres"] = np.rint(centres * STEPS).clip(-127, 127)
    summary["weights"] = shares
    distances = np.linalg.norm(summary["centres"][members.argmax(axis=0)] / STEPS - parts, axis=1)
    summary["radii"] = (distances * members).max(axis=1)
    return summary
