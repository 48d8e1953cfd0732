"""An image's histograms: of colour, of texture, of its regions and of its patches.

Every vocabulary is a fixed lattice, so two images compare with no archive to fit one from.
"""

import cv2
import numpy as np

from nearpix.index.arrays import Array
from nearpix.retrieval.descriptors.grid import Grid
from nearpix.retrieval.descriptors.probes import CLASSIC, STEPS, to_bytes
from nearpix.retrieval.descriptors.probes.colour import hue_and_saturation
from nearpix.retrieval.descriptors.regions import gradient, reduced
from nearpix.retrieval.jit import kernel

# A pattern of 8 bits is uniform if its circle changes at most twice. The rest share bin 0.
_UNIFORM = np.array(
    [(code ^ (code >> 1 | code << 7 & 255)).bit_count() <= 2 for code in range(256)]
)
_PATTERN_BINS = _UNIFORM.cumsum() * _UNIFORM
# A neighbour sets its bit of a pattern if it is brighter by more than this, which is above noise.
_GREY_MARGIN, _CHROMA_MARGIN = 3, 1

# These spread each value's usual range over [0, 1].
_FAINTEST_GRADIENT, _GRADIENT_OCTAVES = 8, 5.5
_LOG_AREA_SPAN, _LOG_AREA_OFFSET = 8, 0.15
_EDGE_GAIN = 1.5


def describe_histograms(grid: Grid, patches: Array, regions: Array) -> Array:
    """All the histograms end to end, as bytes that hold the square root of each bin's share.

    Args:
        grid: The image at its working size.
        patches: Its classic probes, as bytes of shape (patches, probes).
        regions: Its array of `REGION`.
    """
    half = reduced(grid.rgb)
    counts = [
        _colour(reduced(half)),
        *_texture(grid.grey, half),
        *_bag_of_regions(regions),
        *_bag_of_patches(grid, patches),
    ]
    return to_bytes(np.sqrt(np.concatenate([bins / bins.sum() for bins in counts])))


def _colour(rgb: Array) -> Array:
    hue, saturation, value = cv2.cvtColor(rgb, cv2.COLOR_RGB2HSV_FULL).reshape(-1, 3).T / 256
    return joint_histogram([(saturation, 4), (value, 4)], circular=(hue, 12))


def _texture(grey: Array, half: Array) -> list[Array]:
    """Local binary patterns of grey at two scales and of chroma, and coarse gradients."""
    small = reduced(grey)
    _, red, blue = cv2.split(cv2.cvtColor(half, cv2.COLOR_RGB2YCrCb))
    planes = [
        (grey, _GREY_MARGIN),
        (small, _GREY_MARGIN),
        (red, _CHROMA_MARGIN),
        (blue, _CHROMA_MARGIN),
    ]
    patterns = [
        np.bincount(_PATTERN_BINS, _local_binary_patterns(plane, margin))
        for plane, margin in planes
    ]
    magnitude, direction = gradient(reduced(small))
    octaves = np.log2(np.maximum(magnitude.ravel(), _FAINTEST_GRADIENT) / _FAINTEST_GRADIENT)
    strength = octaves / _GRADIENT_OCTAVES
    return [*patterns, joint_histogram([(strength, 6)], circular=(direction.ravel() / np.pi, 8))]


def _bag_of_regions(regions: Array) -> list[Array]:
    rgb, texture = regions["rgb"] / STEPS, regions["texture"] / STEPS
    hue, saturation = hue_and_saturation(rgb)
    size = np.log(regions["area"]) / _LOG_AREA_SPAN - _LOG_AREA_OFFSET
    return [
        joint_histogram([(saturation, 4), (texture, 3)], circular=(hue, 12)),
        joint_histogram([(size, 5), (texture, 4), (rgb.mean(axis=1), 4)]),
    ]


def _bag_of_patches(grid: Grid, patches: Array) -> list[Array]:
    probe = dict(zip(CLASSIC, patches.T / STEPS, strict=True))
    rows, columns = (np.abs((np.arange(count) + 0.5) / count * 2 - 1) for count in grid.shape)
    off_centre = np.maximum.outer(rows, columns).ravel()
    edge, entropy = _EDGE_GAIN * np.sqrt(probe["edge-intensity"]), probe["entropy"]
    texture = [(edge, 4), (entropy, 4), (2 * probe["correlation"] - 1, 3)]
    return [
        joint_histogram(texture, circular=(probe["edge-orientation"], 4)),
        joint_histogram(
            [(off_centre, 3), (probe["grey"], 4), (probe["saturation"] ** 0.5, 4), (entropy, 4)]
        ),
    ]


def joint_histogram(
    axes: list[tuple[Array, int]], circular: tuple[Array, int] | None = None
) -> Array:
    """A flattened histogram in which each value is shared linearly by its two nearest bins.

    Args:
        axes: For each axis, the samples' values in [0, 1], and the number of bins.
        circular: One more such axis, which wraps round.
    """
    places = [values.clip(0, 1) * (bins - 1) for values, bins in axes]
    if circular is not None:
        places, axes = [*places, circular[0] * circular[1]], [*axes, circular]
    return _soft_counts(np.column_stack(places).astype(float), np.array([bins for _, bins in axes]))


@kernel
def _soft_counts(places: Array, bins: Array) -> Array:
    """Share each row of `places`, in units of bins, among the corners of its cell."""
    size = 1
    for along_axis in bins:
        size *= along_axis
    counts = np.zeros(size)
    cells, shares = np.empty(1 << len(bins), np.int64), np.empty(1 << len(bins))
    for place in places:
        cells[0], shares[0] = 0, 1
        for axis in range(len(bins)):
            low = int(place[axis])
            high_share = place[axis] - low
            low %= bins[axis]
            high = low + 1 if low + 1 < bins[axis] else 0
            for corner in range(1 << axis):
                opposite, base = corner + (1 << axis), cells[corner] * bins[axis]
                cells[opposite], shares[opposite] = base + high, shares[corner] * high_share
                cells[corner], shares[corner] = base + low, shares[corner] * (1 - high_share)
        for corner in range(len(cells)):
            counts[cells[corner]] += shares[corner]
    return counts


@kernel
def _local_binary_patterns(plane: Array, margin: int) -> Array:
    """How often each set of a pixel's 8 neighbours is brighter than it by more than `margin`."""
    counts = np.zeros(256, np.int64)
    codes = np.empty(plane.shape[1] - 2, np.uint8)
    for y in range(len(plane) - 2):
        above, here, below = plane[y], plane[y + 1], plane[y + 2]
        for x in range(len(codes)):
            threshold = np.uint8(min(here[x + 1] + np.uint8(margin), 255))
            codes[x] = (
                (above[x] > threshold)
                | (above[x + 1] > threshold) << 1
                | (above[x + 2] > threshold) << 2
                | (here[x + 2] > threshold) << 3
                | (below[x + 2] > threshold) << 4
                | (below[x + 1] > threshold) << 5
                | (below[x] > threshold) << 6
                | (here[x] > threshold) << 7
            )
        for code in codes:
            counts[code] += 1
    return counts
