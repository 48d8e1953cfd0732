"""Colour palettes: k-means, fuzzy and rough c-means, and annealing (Schaefer, chapter 12)."""

from collections.abc import Callable

import numpy as np
from scipy.cluster.vq import vq
from scipy.spatial.distance import cdist

from nearpix.index.arrays import Array
from nearpix.index.errors import UsageError
from nearpix.retrieval.segmenters import renumbered

MOST_COLOURS = 256
FUZZINESS = 1.5
ROUGH_EPSILON, LOWER_WEIGHT = 3.0, 0.7
_ROUNDS = 40


def by_palette(rgb: Array, regions: int, palette: str) -> Array:
    return quantise(rgb, regions, palette)[0]


def quantise(rgb: Array, count: int, algorithm: str) -> tuple[Array, Array]:
    """Each pixel's place in the palette, and the palette, of at most `count` colours."""
    if algorithm not in PALETTES:
        raise UsageError(f"unknown palette {algorithm!r}; use one of: {', '.join(PALETTES)}")
    if count > MOST_COLOURS:
        raise UsageError(f"a palette has at most {MOST_COLOURS} colours, not {count}")
    pixels = rgb.reshape(-1, 3)
    # The methods see one weighted colour for each occupied cell of a lattice, not every pixel.
    for shift in (3, 0):
        cells = np.unique((pixels >> shift) @ np.array([1 << 16, 1 << 8, 1]), return_inverse=True)[
            1
        ]
        if cells.max() >= 8 * count:
            break
    weights = np.bincount(cells).astype(float)
    colours = np.column_stack([np.bincount(cells, channel) / weights for channel in pixels.T])
    centres = colours if len(colours) <= count else PALETTES[algorithm](colours, weights, count)
    centres = np.rint(centres).clip(0, 255).astype(np.float32)
    labels = vq(pixels.astype(np.float32), centres, check_finite=False)[0]
    return renumbered(labels).reshape(rgb.shape[:2]), centres[np.unique(labels)].astype(np.uint8)


def psnr(original: Array, copy: Array) -> float | None:
    """In decibels, or None for an exact copy."""
    error = np.mean((original.astype(np.float32) - copy) ** 2, dtype=float)
    return float(10 * np.log10(255**2 / error)) if error else None


def k_means(colours: Array, weights: Array, count: int, start: Array | None = None) -> Array:
    from sklearn.cluster import KMeans

    init, tries = ("k-means++", 4) if start is None else (start, 1)
    return np.asarray(
        KMeans(count, init=init, n_init=tries, random_state=0)
        .fit(colours, sample_weight=weights)
        .cluster_centers_
    )


def fuzzy(colours: Array, weights: Array, count: int) -> Array:
    """Eqs. 8 and 9: every colour pulls on every centre, by its membership."""
    centres = _seeds(colours, weights, count)
    for _ in range(_ROUNDS):
        closeness = (cdist(centres, colours, "sqeuclidean") + 1e-6) ** (-1 / (FUZZINESS - 1))
        centres = _means(
            (closeness / closeness.sum(axis=0)) ** FUZZINESS * weights, colours, centres
        )
    return centres


def rough(colours: Array, weights: Array, count: int) -> Array:
    """Eq. 26. A colour nearly as close to a second centre is only in upper approximations."""
    centres = _seeds(colours, weights, count)
    for _ in range(_ROUNDS):
        distances = cdist(centres, colours)
        upper = distances <= distances.min(axis=0) + ROUGH_EPSILON
        broad = _means(upper * weights, colours, centres)
        sure = _means(upper * (upper.sum(axis=0) == 1) * weights, colours, broad)
        centres = LOWER_WEIGHT * sure + (1 - LOWER_WEIGHT) * broad
    return centres


def annealing(colours: Array, weights: Array, count: int, steps: int = 4000) -> Array:
    """Eqs. 2 to 4, on the squared error and one centre at a time, and then k-means."""
    random, centres = np.random.default_rng(0), _seeds(colours, weights, count)
    distances, shares = cdist(centres, colours, "sqeuclidean"), weights / weights.sum()
    error = distances.min(axis=0) @ shares
    temperature, best = error / 50, (error, centres.copy())
    for step in range(steps):
        which, width = random.integers(count), 2 * 100 / (1 + np.exp(5.3 * step / steps))
        moved, before = centres[which] + random.uniform(-width, width, 3), distances[which].copy()
        distances[which] = cdist([moved], colours, "sqeuclidean")
        trial = distances.min(axis=0) @ shares
        if trial - error < -temperature * 0.9 ** (step // 80) * np.log(1 - random.random()):
            centres[which], error = moved, trial
            best = min(best, (error, centres.copy()), key=lambda pair: pair[0])
        else:
            distances[which] = before
    return k_means(colours, weights, count, best[1])


def _seeds(colours: Array, weights: Array, count: int) -> Array:
    from sklearn.cluster import kmeans_plusplus

    return np.asarray(kmeans_plusplus(colours, count, sample_weight=weights, random_state=0)[0])


def _means(pulls: Array, colours: Array, otherwise: Array) -> Array:
    totals = pulls.sum(axis=1, keepdims=True)
    return np.where(totals > 0, pulls @ colours / np.maximum(totals, 1e-300), otherwise)


PALETTES: dict[str, Callable[[Array, Array, int], Array]] = {
    "k-means": k_means,
    "fuzzy": fuzzy,
    "rough": rough,
    "annealing": annealing,
}
