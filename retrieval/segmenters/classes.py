"""Segmentations into patches, and into classes of patches (Peters, chapter 6)."""

import numpy as np

from nearpix.index.arrays import Array
from nearpix.retrieval.descriptors import learned_classes, probes
from nearpix.retrieval.descriptors.equivalence import cells
from nearpix.retrieval.segmenters import Described


def each_patch(image: Described) -> Array:
    return on_pixels(image, np.arange(np.prod(image.grid.shape)))


def equivalence(image: Described, probes: str, epsilon: float) -> Array:
    values, _, epsilon = measured(image, probes, epsilon)
    classes = np.unique(cells(values / np.float32(255), epsilon), axis=0, return_inverse=True)[1]
    return on_pixels(image, classes)


def tolerance(image: Described, probes: str, epsilon: float) -> Array:
    """Tolerance classes overlap. This is a cover by preclasses, with each patch in just one."""
    from nearpix.retrieval.descriptors import classic_classes

    values, periods, epsilon = measured(image, probes, epsilon)
    return on_pixels(image, classic_classes.cover(values, periods, epsilon, len(values))[0])


def learned(image: Described) -> Array:
    parts, _ = learned_classes.weighted_parts(image.tokens)
    classes = (parts @ image.learned["centres"].T).argmax(axis=1)
    return np.asarray(classes[image.tokens.assignment - 1])


def measured(image: Described, names: str, epsilon: float | None) -> tuple[Array, Array, float]:
    """The patches' values for a list of probes, the probes' periods, and ε or its default."""
    chosen = probes.select(names)
    epsilon = probes.default_epsilon(len(chosen)) if epsilon is None else epsilon
    return probes.measure_patches(image.grid, chosen), probes.periods(chosen), epsilon


def on_pixels(image: Described, values: Array) -> Array:
    """One value a patch, spread over the working image. The margin takes the nearest patch's."""
    patch, shape = image.grid.patch, image.grid.shape
    rows, columns = (
        (np.arange(side) // patch).clip(max=count - 1)
        for side, count in zip(image.rgb.shape, shape, strict=False)
    )
    return values.reshape(shape).take(rows, axis=0).take(columns, axis=1)
