"""Region merging: a watershed's small regions join, cheapest pair first, until all are unlike.

The cost of joining two neighbours is

    (histogram distance + floor) × (border contrast + floor) × size ** 0.7 / contact ** 0.4

The distance is the squared Hellinger distance, summed over histograms of colour and of texture.
The contrast is the mean colour gradient along the shared border. The size is ab / (a + b), for
regions with shares a and b of the image. The contact is the border's length over the square root
of the smaller area, so a region joins a neighbour that surrounds it before one that it touches.
"""

import cv2
import numpy as np

from nearpix.index.arrays import Array
from nearpix.index.errors import UsageError
from nearpix.retrieval.jit import kernel
from nearpix.retrieval.segmenters import renumbered, stretched
from nearpix.retrieval.segmenters.sizes import shrunk
from nearpix.retrieval.segmenters.watershed import pixel_graph, watershed_on

PIXELS = 240 * 160
FIRST_REGIONS = 600
SIZE_POWER, CONTACT_POWER = 0.7, 0.4
# Without floors, any two regions with alike histograms or a faint border would join for nothing.
DISTANCE_FLOOR, CONTRAST_FLOOR = 0.02, 1.0
TEXTURE_WEIGHT = 2.0
# Shade changes lightness within an object, so colour counts for more.
_CHROMA_GAIN = 2.0
_BLUR, _BIN_BLUR = 0.7, 0.8
_HEIGHTS_PER_LEVEL = 8
_LIGHTNESS_BINS, _CHROMA_BINS, _TEXTURE_BINS = 16, 32, 8
_TEXTURE_BINS_PER_OCTAVE = 1.2


def merging(rgb: Array, threshold: float, regions: int | None = None) -> Array:
    """A region label for each pixel of `rgb`.

    Args:
        rgb: The image, as uint8 of shape (height, width, 3).
        threshold: Merging stops when every pair of neighbours costs more than this.
        regions: Stop at this many instead, up to `FIRST_REGIONS`.
    """
    if not threshold >= 0:
        raise UsageError(f"the threshold is a cost of 0 or more, not {threshold}")
    if (regions or 0) > FIRST_REGIONS:
        raise UsageError(f"merging makes at most {FIRST_REGIONS} regions; use --method volume")
    small = np.ascontiguousarray(shrunk(rgb, PIXELS))
    lab = cv2.cvtColor(small, cv2.COLOR_RGB2Lab).astype(np.float32)
    lab[..., 1:] = ((lab[..., 1:] - 128) * _CHROMA_GAIN + 128).clip(0, 255)
    gradient, ends = _gradient(cv2.GaussianBlur(lab, (0, 0), _BLUR)).ravel(), pixel_graph(small)[0]
    # Flooding the gradient, not the colours' differences, leaves no slivers along a blurred edge.
    heights = (_HEIGHTS_PER_LEVEL * (gradient[ends[:, 0]] + gradient[ends[:, 1]])).astype(np.uint16)
    first = watershed_on(ends, heights, len(gradient), FIRST_REGIONS, "area")
    pairs, borders = _borders(first, ends, gradient)
    areas, first = np.bincount(first).astype(float), first.reshape(small.shape[:2])
    dearest = float(threshold) if regions is None else np.inf
    owners = _merge(pairs, borders, _histograms(first, lab), areas, dearest, regions or 1)
    return stretched(renumbered(owners)[first], rgb.shape[0], rgb.shape[1])


def _gradient(lab: Array) -> Array:
    """Its length over all three channels, in levels a pixel."""
    across, down = (cv2.Sobel(lab, -1, *order, scale=1 / 8) for order in ((1, 0), (0, 1)))
    return np.asarray(np.sqrt((across**2 + down**2) @ np.ones(3, np.float32)))


def _histograms(labels: Array, lab: Array) -> Array:
    """Each region's counts, side by side: of L, a and b, and of L's steps across and down."""
    count = int(labels.max()) + 1

    def counted(places: Array, bins: int) -> Array:
        cells = labels * bins + places.astype(np.int32).clip(max=bins - 1)
        return np.bincount(cells.ravel(), minlength=count * bins).reshape(count, bins).astype(float)

    parts = []
    for channel, bins in enumerate((_LIGHTNESS_BINS, _CHROMA_BINS, _CHROMA_BINS)):
        counts = counted(lab[..., channel] * (bins / 256), bins)
        # Blurred along the bins, or two near colours on either side of a bin's edge seem unlike.
        parts.append(cv2.GaussianBlur(counts, (0, 1), _BIN_BLUR))
    for order in ((1, 0), (0, 1)):
        steps = np.abs(cv2.Sobel(lab[..., 0], -1, *order, ksize=1))
        places = np.log2(1 + steps) * _TEXTURE_BINS_PER_OCTAVE
        parts.append(TEXTURE_WEIGHT * counted(places, _TEXTURE_BINS))
    return np.hstack(parts)


@kernel
def _borders(labels: Array, ends: Array, gradient: Array) -> tuple[Array, Array]:
    """The pairs of regions that touch, and each border's length and summed gradient."""
    count = 0
    for label in labels:
        count = max(count, label + 1)
    place = np.full((count, count), -1, np.int32)
    # Regions that touch make a planar graph, which has under three edges a node.
    pairs, borders = np.empty((3 * count, 2), np.int64), np.zeros((3 * count, 2))
    found = 0
    for edge in range(len(ends)):
        p, q = ends[edge, 0], ends[edge, 1]
        a, b = labels[p], labels[q]
        if a == b:
            continue
        if place[a, b] < 0:
            place[a, b] = place[b, a] = found
            pairs[found, 0], pairs[found, 1] = a, b
            found += 1
        borders[place[a, b], 0] += 1
        borders[place[a, b], 1] += (gradient[p] + gradient[q]) / 2
    return pairs[:found], borders[:found]


@kernel
def _cost(a: int, b: int, border: Array, roots: Array, areas: Array, whole: float) -> float:
    """Of joining regions `a` and `b`. `roots` has the square roots of their histograms."""
    distance = 0.0
    for column in range(roots.shape[1]):
        distance += (roots[a, column] - roots[b, column]) ** 2
    size = areas[a] * areas[b] / (areas[a] + areas[b]) / whole
    contact = border[0] / np.sqrt(min(areas[a], areas[b]))
    unlike = (distance + DISTANCE_FLOOR) * (border[1] / border[0] + CONTRAST_FLOOR)
    return float(unlike * size**SIZE_POWER / contact**CONTACT_POWER)


@kernel
def _merge(
    pairs: Array, borders: Array, counts: Array, areas: Array, dearest: float, fewest: int
) -> Array:
    """The region that each first region ends in. The arrays are used up.

    There are so few pairs that scanning them all is as quick as keeping a heap.
    """
    whole, live = 0.0, len(pairs)
    for area in areas:
        whole += area
    roots = np.sqrt(counts / areas.reshape(-1, 1))
    costs = np.empty(live)
    for pair in range(live):
        costs[pair] = _cost(pairs[pair, 0], pairs[pair, 1], borders[pair], roots, areas, whole)
    owners = np.arange(len(areas))
    for _ in range(len(areas) - fewest):
        cheapest, least = 0, costs[0]
        for pair in range(live):
            if costs[pair] < least:
                cheapest, least = pair, costs[pair]
        if least > dearest:
            break
        a, b = pairs[cheapest, 0], pairs[cheapest, 1]
        for column in range(counts.shape[1]):
            counts[a, column] += counts[b, column]
            roots[a, column] = np.sqrt(counts[a, column] / (areas[a] + areas[b]))
        areas[a] += areas[b]
        pair_with = np.full(len(areas), -1, np.int32)
        live = _rewire(pairs[:live], borders, costs, a, b, pair_with)
        for other in range(len(areas)):
            if owners[other] == b:
                owners[other] = a
            pair = pair_with[other]
            if pair >= 0:
                costs[pair] = _cost(a, other, borders[pair], roots, areas, whole)
    return owners


@kernel
def _rewire(pairs: Array, borders: Array, costs: Array, a: int, b: int, pair_with: Array) -> int:
    """Give region `b`'s borders to `a`, and fill each spent pair's place with the last pair.

    Returns how many pairs are left. Each neighbour's pair with `a` is noted in `pair_with`.
    """
    pair, live = 0, len(pairs)
    while pair < live:
        x, y = pairs[pair, 0], pairs[pair, 1]
        x, y = a if x == b else x, a if y == b else y
        other = x + y - a
        if x != a and y != a:
            pair += 1
        elif other != a and pair_with[other] < 0:
            pairs[pair, 0], pairs[pair, 1], pair_with[other] = a, other, pair
            pair += 1
        else:
            live -= 1
            for column in range(2):
                if other != a:
                    borders[pair_with[other], column] += borders[pair, column]
                pairs[pair, column], borders[pair, column] = (
                    pairs[live, column],
                    borders[live, column],
                )
            costs[pair] = costs[live]
    return live
