"""Colour palettes: k-means, fuzzy and rough c-means, and annealing (Schaefer, chapter 12).

Each algorithm takes `colours` of shape (n, 3), their `weights`, and the `count` of colours wanted.
It returns the palette, of shape (count, 3).
"""

from collections.abc import Callable

import cv2
import numpy as np
from scipy.cluster.vq import vq
from scipy.spatial.distance import cdist

from nearpix.index.arrays import Array
from nearpix.index.errors import UsageError
from nearpix.retrieval.segmenters import renumbered
from nearpix.retrieval.segmenters.c_means import fuzzy_step, seeds, weighted_means

MOST_COLOURS = 256
ROUGH_EPSILON, LOWER_WEIGHT = 3.0, 0.7
_ROUNDS = 40
_K_MEANS_STARTS = 4
# Colours are pooled by dropping their low bits, unless that leaves too few to choose from.
_DROPPED_BITS, _LEAST_CELLS_PER_COLOUR = 3, 8
# Annealing starts at a temperature of the first error over a divisor, and cools in stages. Its
# moves shrink from `_WIDEST_MOVE` levels along a sigmoid.
_ANNEALING_STEPS, _TEMPERATURE_DIVISOR = 4000, 50
_COOLING, _STEPS_PER_STAGE = 0.9, 80
_WIDEST_MOVE, _MOVE_DECAY = 100, 5.3


def by_palette(rgb: Array, regions: int, palette: str) -> Array:
    """Label each pixel of `rgb` by its nearest of `regions` colours, as chosen by `palette`."""
    return quantise(rgb, regions, palette)[0]


def quantise(rgb: Array, count: int, algorithm: str) -> tuple[Array, Array]:
    """Each pixel's place in the palette, and the palette as uint8 RGB.

    Args:
        rgb: The image, of shape (height, width, 3).
        count: The most colours that the palette may have.
        algorithm: A key of `PALETTES`.
    """
    if algorithm not in PALETTES:
        raise UsageError(f"unknown palette {algorithm!r}; use one of: {', '.join(PALETTES)}")
    if count > MOST_COLOURS:
        raise UsageError(f"a palette has at most {MOST_COLOURS} colours, not {count}")
    pixels = rgb.reshape(-1, 3)
    # The algorithms see one weighted colour for each occupied cell of a lattice, not every pixel.
    for shift in (_DROPPED_BITS, 0):
        codes = (pixels >> shift) @ np.array([1 << 16, 1 << 8, 1])
        cells = np.unique(codes, return_inverse=True)[1]
        if cells.max() >= _LEAST_CELLS_PER_COLOUR * count:
            break
    weights = np.bincount(cells).astype(float)
    colours = np.column_stack([np.bincount(cells, channel) / weights for channel in pixels.T])
    centres = colours if len(colours) <= count else PALETTES[algorithm](colours, weights, count)
    centres = np.rint(centres).clip(0, 255).astype(np.float32)
    labels = vq(pixels.astype(np.float32), centres, check_finite=False)[0]
    return renumbered(labels).reshape(rgb.shape[:2]), centres[np.unique(labels)].astype(np.uint8)


def psnr(original: Array, copy: Array) -> float | None:
    """Peak signal-to-noise ratio of a uint8 `copy`, in decibels. None if it equals `original`."""
    return None if np.array_equal(original, copy) else cv2.PSNR(original, copy)


def k_means(colours: Array, weights: Array, count: int, start: Array | None = None) -> Array:
    """Weighted k-means, from the palette `start`, or else the best of a few k-means++ starts."""
    from sklearn.cluster import KMeans

    init, tries = ("k-means++", _K_MEANS_STARTS) if start is None else (start, 1)
    return np.asarray(
        KMeans(count, init=init, n_init=tries, random_state=0)
        .fit(colours, sample_weight=weights)
        .cluster_centers_
    )


def fuzzy(colours: Array, weights: Array, count: int) -> Array:
    """Eqs. 8 and 9: every colour pulls on every centre, by its membership."""
    centres = seeds(colours, weights, count)
    for _ in range(_ROUNDS):
        centres = fuzzy_step(colours, weights, centres)
    return centres


def rough(colours: Array, weights: Array, count: int) -> Array:
    """Eq. 26. A colour nearly as close to a second centre is only in upper approximations."""
    centres = seeds(colours, weights, count)
    for _ in range(_ROUNDS):
        distances = cdist(centres, colours)
        upper = distances <= distances.min(axis=0) + ROUGH_EPSILON
        upper_means = weighted_means(upper * weights, colours, centres)
        lower_means = weighted_means(
            upper * (upper.sum(axis=0) == 1) * weights, colours, upper_means
        )
        centres = LOWER_WEIGHT * lower_means + (1 - LOWER_WEIGHT) * upper_means
    return centres


def annealing(colours: Array, weights: Array, count: int) -> Array:
    """Eqs. 2 to 4, on the squared error and one centre at a time, and then k-means."""
    random, centres = np.random.default_rng(0), seeds(colours, weights, count)
    distances, shares = cdist(centres, colours, "sqeuclidean"), weights / weights.sum()
    error = distances.min(axis=0) @ shares
    temperature, best = error / _TEMPERATURE_DIVISOR, (error, centres.copy())
    for step in range(_ANNEALING_STEPS):
        which = random.integers(count)
        width = 2 * _WIDEST_MOVE / (1 + np.exp(_MOVE_DECAY * step / _ANNEALING_STEPS))
        moved, before = centres[which] + random.uniform(-width, width, 3), distances[which].copy()
        distances[which] = cdist([moved], colours, "sqeuclidean")
        trial = distances.min(axis=0) @ shares
        cooled = temperature * _COOLING ** (step // _STEPS_PER_STAGE)
        if trial - error < -cooled * np.log(1 - random.random()):
            centres[which], error = moved, trial
            best = min(best, (error, centres.copy()), key=lambda pair: pair[0])
        else:
            distances[which] = before
    return k_means(colours, weights, count, best[1])


PALETTES: dict[str, Callable[[Array, Array, int], Array]] = {
    "k-means": k_means,
    "fuzzy": fuzzy,
    "rough": rough,
    "annealing": annealing,
}
