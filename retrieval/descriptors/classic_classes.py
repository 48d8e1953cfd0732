"""The tolerance-class summary of an image's patches.

By farthest-first traversal, the patch farthest from every centre becomes the next centre, until all
lie within ε/2 of one. Any two members of a class are then within ε: it is a preclass. An image that
would need more than `MOST_CLASSES` gets wider ones.
"""

import numpy as np

from nearpix.index.arrays import Array
from nearpix.retrieval.descriptors import taxicab
from nearpix.retrieval.descriptors.probes import CLASSIC, EPSILON, STEPS, periods
from nearpix.retrieval.descriptors.records import CLASS
from nearpix.retrieval.jit import kernel

MOST_CLASSES = 64
_FAR = np.iinfo(np.int16).max


def summarise(patches: Array) -> Array:
    """An array of `CLASS`, from `patches`: probe bytes of shape (patches, probes)."""
    _, centres, sizes, radii = cover(patches, periods(CLASSIC), EPSILON, MOST_CLASSES)
    classes = np.empty(len(sizes), CLASS)
    classes["centre"], classes["size"], classes["radius"] = centres.T, sizes, radii
    return classes


def cover(
    patches: Array, periods: Array, epsilon: float, most: int
) -> tuple[Array, Array, Array, Array]:
    """Each patch's class, and the classes' centres (as columns), sizes and radii.

    Args:
        patches: Probe bytes, of shape (patches, probes).
        periods: For each probe, the steps in its circle, or 0 if it is not circular.
        epsilon: The tolerance, as an L1 distance between probes that run from 0 to 1.
        most: The most classes to make.
    """
    return _cover(np.ascontiguousarray(patches.T, np.int16), periods, epsilon * STEPS / 2, most)


@kernel
def _cover(
    parts: Array, periods: Array, most_radius: float, most: int
) -> tuple[Array, Array, Array, Array]:
    probes, count = parts.shape
    to_centre = np.full(count, _FAR, np.int16)
    labels = np.zeros(count, np.int64)
    row = np.empty(count, np.int16)
    centres = np.empty((probes, most), np.int16)
    classes, farthest = 0, 0
    while classes < most and (classes == 0 or to_centre[farthest] > most_radius):
        for probe in range(probes):
            centres[probe, classes] = parts[probe, farthest]
        taxicab.distances(parts, farthest, parts, periods, row)
        for j in range(count):
            if row[j] < to_centre[j]:
                to_centre[j], labels[j] = row[j], classes
        classes, farthest, greatest = classes + 1, 0, to_centre[0]
        for j in range(count):
            if to_centre[j] > greatest:
                farthest, greatest = j, to_centre[j]

    # Each centre was chosen for being far from the rest, so it is not typical of its class. The
    # class's mean replaces it, unless that would widen the class.
    sizes = np.zeros(classes, np.int64)
    for j in range(count):
        sizes[labels[j]] += 1
    offset_sums = np.zeros((probes, classes))
    for probe in range(probes):
        period = periods[probe]
        for j in range(count):
            offset = parts[probe, j] - centres[probe, labels[j]]
            # A circular probe's offset goes the short way round.
            shortest = (offset + period / 2) % period - period / 2 if period else offset
            offset_sums[probe, labels[j]] += shortest
    radii = np.zeros(classes, np.int16)
    mean = np.empty((probes, 1), np.int16)
    for label in range(classes):
        for probe in range(probes):
            value = np.rint(centres[probe, label] + offset_sums[probe, label] / sizes[label])
            mean[probe, 0] = value % periods[probe] if periods[probe] else value
        taxicab.distances(mean, 0, parts, periods, row)
        radius = 0
        for j in range(count):
            if labels[j] == label:
                radii[label], radius = max(radii[label], to_centre[j]), max(radius, row[j])
        if radius <= max(radii[label], most_radius):
            radii[label] = radius
            for probe in range(probes):
                centres[probe, label] = mean[probe, 0]
    return labels, centres[:, :classes], sizes, radii
