"""Fuzzy c-means with an anisotropic mean shift (Zhou, Wang and Schaefer, section 3.2).

The two take turns. Mean shift moves each pixel's colour towards those of its like neighbours,
and fuzzy c-means then moves the clusters' centres, until the memberships settle.
"""

import cv2
import numpy as np

from nearpix.index.arrays import Array
from nearpix.retrieval.jit import kernel
from nearpix.retrieval.segmenters import c_means, mean_shift
from nearpix.retrieval.segmenters.sizes import shrunk

PIXELS = 150 * 100
COLOUR_RADIUS = 28.0  # Of the kernel, in 8-bit CIELUV.
REACH = 4  # Of the kernel, in pixels.
INERTIA = 0.5  # The chapter's ν: how much of its old colour a pixel keeps in a step.
SETTLED = 0.002  # The mean change of a membership at which the rounds stop.
SMOOTHING = 2.5  # In pixels. It removes small isolated areas.
_MOST_ROUNDS, _CENTRE_STEPS = 12, 3
# Keeps the kernel of a pixel that has no like neighbours from shrinking to nothing.
_LEAST_VARIANCE = 0.5


def fuzzy_mean_shift(rgb: Array, regions: int) -> Array:
    """Label each pixel of `rgb` by its cluster, of which there are at most `regions`."""
    mean_shift.check_classes(regions)
    image = cv2.cvtColor(shrunk(rgb, PIXELS), cv2.COLOR_RGB2Luv).astype(float)
    weights = np.ones(image.shape[0] * image.shape[1])
    centres = c_means.seeds(image.reshape(-1, 3), weights, min(regions, len(weights)))
    centres = np.unique(centres, axis=0)
    memberships = c_means.memberships(image.reshape(-1, 3), centres)
    variances = bandwidths(image)
    for _ in range(_MOST_ROUNDS):
        image = shifted(image, variances)
        colours, before = image.reshape(-1, 3), memberships
        for _ in range(_CENTRE_STEPS):
            centres = c_means.fuzzy_step(colours, weights, centres)
        memberships = c_means.memberships(colours, centres)
        if np.abs(memberships - before).mean() < SETTLED:
            break
    maps = memberships.reshape(-1, *image.shape[:2])
    return mean_shift.likeliest(mean_shift.blurred(maps, SMOOTHING), rgb)


@kernel
def _likeness(image: Array, y: int, x: int, v: int, u: int) -> float:
    """The Epanechnikov kernel (Eq. 11) on the colours of two pixels."""
    distance = 0.0
    for channel in range(3):
        distance += (image[y, x, channel] - image[v, u, channel]) ** 2
    return max(0.0, 1 - distance / COLOUR_RADIUS**2)


@kernel
def bandwidths(image: Array) -> Array:
    """The diagonal of each pixel's H (step 5): its like neighbours' variance down and across.

    The kernel is then long and thin within a stripe, and round within a plain area.
    """
    height, width = image.shape[:2]
    variances = np.empty((height, width, 2))
    for y in range(height):
        for x in range(width):
            total = down = across = 0.0
            for v in range(max(0, y - REACH), min(height, y + REACH + 1)):
                for u in range(max(0, x - REACH), min(width, x + REACH + 1)):
                    weight = _likeness(image, y, x, v, u)
                    total += weight
                    down += weight * (v - y) ** 2
                    across += weight * (u - x) ** 2
            variances[y, x, 0] = max(down / total, _LEAST_VARIANCE)
            variances[y, x, 1] = max(across / total, _LEAST_VARIANCE)
    return variances


@kernel
def shifted(image: Array, variances: Array) -> Array:
    """The colours after one damped step of mean shift (step 6).

    Each neighbour weighs by its own kernel (Eqs. 14 and 15), which ends at two deviations.
    """
    height, width = image.shape[:2]
    moved, sums = np.empty_like(image), np.empty(3)
    scales = 1 / (4 * variances)
    for y in range(height):
        for x in range(width):
            total, sums[:] = 0.0, 0.0
            for v in range(max(0, y - REACH), min(height, y + REACH + 1)):
                for u in range(max(0, x - REACH), min(width, x + REACH + 1)):
                    mahalanobis = (v - y) ** 2 * scales[v, u, 0] + (u - x) ** 2 * scales[v, u, 1]
                    weight = max(0, 1 - mahalanobis) * _likeness(image, y, x, v, u)
                    total += weight
                    for channel in range(3):
                        sums[channel] += weight * image[v, u, channel]
            for channel in range(3):
                mean = sums[channel] / total
                moved[y, x, channel] = INERTIA * image[y, x, channel] + (1 - INERTIA) * mean
    return moved
