"""Edge intensity and orientation of each patch (Ramanna, section 5.1).

An edge pixel is one where the gradient of the smoothed image is at a local maximum along its
own direction. Intensity is the mean gradient magnitude of a patch's edge pixels, as a share of
the response to a step from black to white. Orientation is the dominant direction of their
gradients, ½·atan2(Σ 2·gx·gy, Σ gx² − gy²), in half turns. Both are 0 with no edge pixel.
"""

import cv2
import numpy as np

from nearpix.index.arrays import Array
from nearpix.retrieval.descriptors.grid import Grid
from nearpix.retrieval.jit import kernel

# The 5 × 5 Sobel operator is a derivative of a binomial blur: a spline wavelet at one scale.
FULL_STEP = 255 * 48  # Its response to a step from black to white.
# A gradient within 22.5° of an axis counts as along it, and any other as diagonal.
_TAN_22_5 = np.float32(0.41421356)


def probe(grid: Grid) -> Array:
    """A row for each patch of `grid`: edge intensity and edge orientation."""
    gx = cv2.Sobel(grid.grey, cv2.CV_16S, 1, 0, ksize=5)
    gy = cv2.Sobel(grid.grey, cv2.CV_16S, 0, 1, ksize=5)
    count, magnitude, cosine, sine = _edge_sums(gx, gy, grid.patch).reshape(4, -1)
    intensity = np.minimum(magnitude / np.maximum(count, 1) / FULL_STEP, 1)
    return np.column_stack([intensity, np.arctan2(sine, cosine) / (2 * np.pi) % 1])


@kernel
def _edge_sums(gx: Array, gy: Array, patch: int) -> Array:
    """Over each patch's edge pixels: their count, Σ magnitude, Σ gx² − gy² and Σ 2·gx·gy."""
    height, width = gx.shape
    squared = np.zeros((height + 2, width + 2), np.int32)
    for y in range(height):
        for x in range(width):
            squared[y + 1, x + 1] = gx[y, x] * gx[y, x] + gy[y, x] * gy[y, x]
    sums = np.zeros((4, height // patch, width // patch))
    # Summing down the columns first leaves an inner loop without branches, which vectorises.
    columns = np.zeros((4, width), np.float32)
    count, magnitude, cosine, sine = columns[0], columns[1], columns[2], columns[3]
    edge = np.empty(width, np.float32)
    for y in range(height):
        above, here, below, row_x, row_y = squared[y], squared[y + 1], squared[y + 2], gx[y], gy[y]
        for x in range(width):
            a, b = np.float32(row_x[x]), np.float32(row_y[x])
            across, down = max(here[x], here[x + 2]), max(above[x + 1], below[x + 1])
            falling, rising = max(above[x], below[x + 2]), max(above[x + 2], below[x])
            # Non-maximum suppression: the stronger of the two neighbours along the gradient.
            neighbour = falling if a * b > 0 else rising
            neighbour = across if abs(b) < _TAN_22_5 * abs(a) else neighbour
            neighbour = down if abs(a) < _TAN_22_5 * abs(b) else neighbour
            edge[x] = (here[x + 1] >= neighbour) & (here[x + 1] > 0)
        for x in range(width):
            a, b = edge[x] * np.float32(row_x[x]), edge[x] * np.float32(row_y[x])
            count[x] += edge[x]
            magnitude[x] += np.sqrt(a * a + b * b)
            cosine[x] += a * a - b * b
            sine[x] += np.float32(2) * a * b
        if (y + 1) % patch == 0:
            for column in range(width // patch):
                for term in range(4):
                    for x in range(column * patch, (column + 1) * patch):
                        sums[term, y // patch, column] += columns[term, x]
            columns[:] = 0
    return sums
