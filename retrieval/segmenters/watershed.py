"""Watershed hierarchies: by volume, area or depth, and the waterfall (Zeimpekos, section 3.4.2).

Pixels are the nodes of a graph, and an edge between neighbours is as high as their colours
differ. Flooding it from the lowest edge up builds a minimum spanning tree. Where two lakes
meet, at a pass, the edge gets the lesser one's volume, area or depth: its extinction value. Cutting
the n − 1 edges of the tree with the greatest values leaves n regions.
"""

import numpy as np

from nearpix.index.arrays import Array
from nearpix.retrieval.jit import kernel

CRITERIA = ("volume", "area", "depth")
_ABOVE_ANY_EDGE = 2**16


def watershed(rgb: Array, regions: int, criterion: str = "volume") -> Array:
    """A region label, from 0, for each pixel.

    Args:
        rgb: The image, as uint8 of shape (height, width, 3).
        regions: How many to make. An image with fewer lakes gets one for each.
        criterion: One of `CRITERIA`: what makes a lake important enough to keep.
    """
    ends, heights = pixel_graph(np.ascontiguousarray(rgb))
    pixels = rgb.shape[0] * rgb.shape[1]
    return watershed_on(ends, heights, pixels, regions, criterion).reshape(rgb.shape[:2])


def watershed_on(ends: Array, heights: Array, pixels: int, regions: int, criterion: str) -> Array:
    """`watershed` on any graph of `pixels` nodes, whose edges have `ends` and `heights`."""
    order = np.argsort(heights, kind="stable")
    tree, values = _flood(ends, heights, order, pixels, CRITERIA.index(criterion))
    passes = np.flatnonzero(values)
    kept = np.ones(len(tree), bool)
    kept[passes[np.argsort(-values[passes], kind="stable")[: regions - 1]]] = False
    return _components(ends, tree[kept], pixels)


def waterfall(rgb: Array, levels: int) -> Array:
    """A region label for each pixel of `rgb`, at `levels` above the plain watershed.

    Each level joins every region to the neighbour beyond its lowest pass.
    """
    ends, heights = pixel_graph(np.ascontiguousarray(rgb))
    return waterfall_on(ends, heights, rgb.shape[0] * rgb.shape[1], levels).reshape(rgb.shape[:2])


def waterfall_on(ends: Array, heights: Array, pixels: int, levels: int) -> Array:
    """`waterfall` on any graph of `pixels` nodes, whose edges have `ends` and `heights`."""
    tree, values = _flood(ends, heights, np.argsort(heights, kind="stable"), pixels, 0)
    kept = values == 0
    for _ in range(levels):
        passes = np.flatnonzero(~kept)  # In the order of flooding, so the first is the lowest.
        sides = _components(ends, tree[kept], pixels)[ends[tree[passes]]]
        kept[passes[np.unique(sides, return_index=True)[1] // 2]] = True
    return _components(ends, tree[kept], pixels)


@kernel
def pixel_graph(rgb: Array) -> tuple[Array, Array]:
    """The pixel pairs of the 4-neighbour graph, and the L1 distance between their colours."""
    height, width = rgb.shape[:2]
    colours = rgb.reshape(-1, 3)
    ends = np.empty((2 * height * width - height - width, 2), np.uint32)
    edge = 0
    for y in range(height):
        for x in range(width):
            here = y * width + x
            if x + 1 < width:
                ends[edge, 0], ends[edge, 1] = here, here + 1
                edge += 1
            if y + 1 < height:
                ends[edge, 0], ends[edge, 1] = here, here + width
                edge += 1
    heights = np.zeros(len(ends), np.uint16)
    for edge in range(len(ends)):
        a, b = ends[edge, 0], ends[edge, 1]
        for channel in range(3):
            heights[edge] += abs(np.int32(colours[a, channel]) - np.int32(colours[b, channel]))
    return ends, heights


@kernel
def _root(parent: Array, node: int) -> int:
    """Union-find's find, with path halving."""
    while parent[node] != node:
        parent[node] = parent[parent[node]]
        node = parent[node]
    return node


@kernel
def _flood(
    ends: Array, heights: Array, order: Array, pixels: int, criterion: int
) -> tuple[Array, Array]:
    """Kruskal's algorithm: the spanning tree's edges, and the extinction value of each."""
    parent = np.arange(pixels, dtype=np.uint32)
    area = np.ones(pixels, np.int32)
    level = np.zeros(pixels, np.int32)
    floor = np.full(pixels, _ABOVE_ANY_EDGE, np.int32)
    volume = np.zeros(pixels, np.int64)
    # Each lake's volume, area or depth. Lakes that merge at one level keep the greatest of their
    # values until the water rises, so that the order of equally high edges does not matter.
    measure = np.zeros(pixels, np.int64)
    tree = np.empty(pixels - 1, np.uint32)
    values = np.empty(pixels - 1, np.int64)
    joined = 0
    for edge in order:
        a, b = _root(parent, ends[edge, 0]), _root(parent, ends[edge, 1])
        if a == b:
            continue
        for lake in (a, b):
            if area[lake] > 1 and level[lake] < heights[edge]:
                volume[lake] += area[lake] * (heights[edge] - level[lake])
                depth = heights[edge] - floor[lake]
                measure[lake] = (volume[lake], np.int64(area[lake]), np.int64(depth))[criterion]
        tree[joined], values[joined] = edge, min(measure[a], measure[b])
        joined += 1
        if area[a] < area[b]:
            a, b = b, a
        parent[b] = a
        area[a] += area[b]
        volume[a] += volume[b]
        level[a], floor[a] = heights[edge], min(floor[a], floor[b], heights[edge])
        measure[a] = max(measure[a], measure[b])
    return tree, values


@kernel
def _components(ends: Array, edges: Array, pixels: int) -> Array:
    """Number the sets of pixels that the edges connect, in reading order."""
    parent = np.arange(pixels, dtype=np.uint32)
    for edge in edges:
        a, b = _root(parent, ends[edge, 0]), _root(parent, ends[edge, 1])
        parent[max(a, b)] = min(a, b)
    labels = np.empty(pixels, np.int32)
    count = 0
    for pixel in range(pixels):
        if parent[pixel] == pixel:
            labels[pixel] = count
            count += 1
        else:
            labels[pixel] = labels[parent[pixel]]
    return labels
