"""The tolerance-class summary of an image's patches.

The patch farthest from every centre becomes the next centre, until all lie within ε/2 of one.
Any two members of a class are then within ε: it is a preclass. An image that would need more
than `MOST_CLASSES` gets wider ones.
"""

import numpy as np

from nearpix.index.arrays import Array
from nearpix.retrieval.descriptors import taxicab
from nearpix.retrieval.descriptors.probes import CLASS, CLASSIC, EPSILON, STEPS, periods
from nearpix.retrieval.jit import kernel

MOST_CLASSES = 64


def summarise(patches: Array) -> Array:
    """An array of `CLASS`, from probe bytes of shape (patches, probes)."""
    _, centres, sizes, radii = cover(patches, periods(CLASSIC), EPSILON, MOST_CLASSES)
    classes = np.empty(len(sizes), CLASS)
    classes["centre"], classes["size"], classes["radius"] = centres.T, sizes, radii
    return classes


def cover(
    patches: Array, periods: Array, epsilon: float, most: int
) -> tuple[Array, Array, Array, Array]:
    """Each patch's class, and the classes' centres (as columns), sizes and radii."""
    return _cover(np.ascontiguousarray(patches.T, np.int16), periods, epsilon * STEPS / 2, most)


@kernel
def _cover(
    parts: Array, periods: Array, reach: float, most: int
) -> tuple[Array, Array, Array, Array]:
    probes, count = parts.shape
    gaps = np.full(count, 2**15 - 1, np.int16)
    homes = np.zeros(count, np.int64)
    row = np.empty(count, np.int16)
    centres = np.empty((probes, most), np.int16)
    classes, leader = 0, 0
    while classes < most and (classes == 0 or gaps[leader] > reach):
        for probe in range(probes):
            centres[probe, classes] = parts[probe, leader]
        taxicab.distances(parts, leader, parts, periods, row)
        for j in range(count):
            if row[j] < gaps[j]:
                gaps[j], homes[j] = row[j], classes
        classes, leader = classes + 1, int(gaps.argmax())

    # A leader is an outlier by construction. The class's mean stands in for it, unless that
    # would widen the class.
    sizes = np.bincount(homes)
    shifts = np.zeros((probes, classes))
    for probe in range(probes):
        period = periods[probe]
        for j in range(count):
            step = parts[probe, j] - centres[probe, homes[j]]
            shifts[probe, homes[j]] += (step + period / 2) % period - period / 2 if period else step
    radii = np.zeros(classes, np.int16)
    mean = np.empty((probes, 1), np.int16)
    for home in range(classes):
        for probe in range(probes):
            value = np.rint(centres[probe, home] + shifts[probe, home] / sizes[home])
            mean[probe, 0] = value % periods[probe] if periods[probe] else value
        taxicab.distances(mean, 0, parts, periods, row)
        radius = 0
        for j in range(count):
            if homes[j] == home:
                radii[home], radius = max(radii[home], gaps[j]), max(radius, row[j])
        if radius <= max(radii[home], reach):
            radii[home] = radius
            for probe in range(probes):
                centres[probe, home] = mean[probe, 0]
    return homes, centres[:, :classes], sizes, radii
