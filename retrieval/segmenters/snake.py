"""A gradient vector flow snake, steered by CAMSHIFT (Zhou, Wang and Schaefer, section 5).

A snake is a closed curve that tension and rigidity keep smooth while a force draws it to edges.
Gradient vector flow (Xu and Prince) spreads that force far from the edges. CAMSHIFT finds the
centroid of the colour at the starting point, and the snake is taut while its own lies far from it.
"""

import cv2
import numpy as np
from scipy import ndimage
from skimage.draw import polygon2mask
from skimage.morphology import flood

from nearpix.index.arrays import Array
from nearpix.index.errors import UsageError
from nearpix.retrieval.segmenters import mean_shift, renumbered
from nearpix.retrieval.segmenters.sizes import shrunk

PIXELS = 192 * 128
TENSION, RIGIDITY, FORCE = 0.05, 0.02, 0.6  # α, β and γ in Eq. 34.
SMOOTHNESS = 0.2  # The flow's μ.
# How far the object's colours lie from the start's: this many times the median distance within
# `_NEARBY` pixels, which is more in a texture, and between these limits in 8-bit CIELUV.
TEXTURE_SPREAD, SPREAD_LIMITS, _NEARBY = 2.4, (16.0, 30.0), 5
_RIM = 2  # The widest blur of an edge, in pixels.
SETTLED = 0.1  # In pixels.
_NEAREST, _FARTHEST = 0.5, 4.0  # Limits on d, as Eq. 34 both multiplies and divides by it.
_MOST_ROUNDS, _STEPS, _FLOW_STEPS = 40, 10, 120
_SPACING, _LEAST_POINTS = 0.7, 16
# The image is extended, so that an object which its frame cuts has a closed edge and full corners.
_MARGIN = 6


def snake(rgb: Array, at: tuple[float, float] | None = None) -> Array:
    """Label the pixels of `rgb` outside the snake 0, and those within it with the next number.

    Args:
        rgb: The image, as uint8 of shape (height, width, 3).
        at: The x and y of a pixel of the object. Default: the middle.
    """
    height, width = rgb.shape[:2]
    x, y = (width // 2, height // 2) if at is None else at
    if not (0 <= x < width and 0 <= y < height):
        raise UsageError(f"{x:g},{y:g} is outside the image, which is {width} x {height}")
    modes = mean_shift.modes(shrunk(rgb, PIXELS))
    scale = np.divide(modes.shape[:2], (height, width))
    likeness = _likeness(modes, int(y * scale[0]), int(x * scale[1]))
    curve = _evolve(likeness, flow(_edges(likeness)))
    inside = polygon2mask((height, width), (curve - 2 * _MARGIN + 0.5) / scale - 0.5)
    inside[int(y), int(x)] |= not inside.any()  # Around a mere speck, a snake shrinks to nothing.
    return renumbered(inside.astype(np.int32))


def flow(edges: Array) -> Array:
    """The gradient vector flow of an edge map in [0, 1], down and across: (height, width, 2).

    It solves μ ∇²V = |∇f|² (V − ∇f) by Jacobi's method, starting from a coarser solution.
    """
    gradient = np.dstack([*np.gradient(edges)]).astype(np.float32)
    return _relaxed(gradient, (gradient**2).sum(axis=2, keepdims=True) / (4 * SMOOTHNESS))


def _relaxed(gradient: Array, weights: Array) -> Array:
    pull, field = weights * gradient, gradient
    if min(gradient.shape[:2]) > 8:
        coarse = cv2.pyrDown(weights)[..., None]
        field = _relaxed(cv2.pyrDown(pull) / (coarse + 1e-12), 4 * coarse)
        field = cv2.resize(field, gradient.shape[1::-1])
    neighbours = np.array([[0, 1, 0], [1, 0, 1], [0, 1, 0]], np.float32) / 4
    keep = np.repeat(1 / (1 + weights), 2, axis=2)
    for _ in range(_FLOW_STEPS):
        field = (cv2.filter2D(field, -1, neighbours, borderType=cv2.BORDER_REPLICATE) + pull) * keep
    return field


def _likeness(modes: Array, row: int, column: int) -> Array:
    """CAMSHIFT's back-projection: how like the start each pixel is, in the area that holds it."""
    colours = cv2.medianBlur(modes, 3).astype(float)
    distances = np.linalg.norm(colours - colours[row, column], axis=2)
    near = tuple(slice(max(0, place - _NEARBY), place + _NEARBY + 1) for place in (row, column))
    spread = np.clip(TEXTURE_SPREAD * np.median(distances[near]), *SPREAD_LIMITS)
    area = ndimage.binary_fill_holes(flood(distances <= spread, (row, column), connectivity=1))
    # The area ends where a blurred edge begins. Fading out across it puts the snake at its middle.
    fading = 1 - distances / np.maximum(ndimage.maximum_filter(distances, 2 * _RIM + 1), spread)
    rim = ndimage.binary_dilation(area, iterations=_RIM) & (distances > spread)
    likeness = np.where(area, 1, fading * rim)
    return np.pad(np.pad(likeness, _MARGIN, "edge"), _MARGIN).astype(np.float32)


def _edges(likeness: Array) -> Array:
    edges = ndimage.gaussian_gradient_magnitude(likeness, 1.0)
    return np.asarray(edges / edges.max())


def _evolve(likeness: Array, field: Array) -> Array:
    """The snake's points, as rows and columns. It starts around the area and closes on it."""
    window = left, top, width, height = cv2.boundingRect((likeness > 0.5).astype(np.uint8))
    curve = np.array([[0, 0], [0, 1], [1, 1], [1, 0]]) * (height, width) + (top - 0.5, left - 0.5)
    directions = field / (np.linalg.norm(field, axis=2, keepdims=True) + 1e-4)
    for _ in range(_MOST_ROUNDS):
        stop = cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 10, SETTLED
        ((x, y), _, _), window = cv2.CamShift(likeness, window, stop)
        before = _respaced(curve)
        apart = float(np.hypot(*(before.mean(axis=0) - (y, x))))
        curve = _stepped(before, directions, min(max(apart, _NEAREST), _FARTHEST))
        # Points slide along an edge for ever, so only the area that they sweep is a change.
        if np.abs(_sweep(before, curve)).max() < SETTLED:
            break
    return np.asarray(curve)


def _stepped(curve: Array, directions: Array, apart: float) -> Array:
    """Semi-implicit steps of Eq. 34. On a closed curve, its matrix is diagonal in frequency."""
    second = 2 - 2 * np.cos(2 * np.pi * np.fft.rfftfreq(len(curve)))[:, None]
    stiffness = 1 + TENSION * apart * second + RIGIDITY / apart * second**2
    for _ in range(_STEPS):
        force = np.column_stack(
            [ndimage.map_coordinates(directions[..., axis], curve.T, order=1) for axis in (0, 1)]
        )
        spectrum = np.fft.rfft(curve + FORCE * force, axis=0)
        curve = np.fft.irfft(spectrum / stiffness, len(curve), axis=0)
    return curve


def _sweep(before: Array, after: Array) -> Array:
    """How far each point has moved at right angles to the curve."""
    along, moved = np.roll(before, -1, axis=0) - np.roll(before, 1, axis=0), after - before
    crossed = along[:, 0] * moved[:, 1] - along[:, 1] * moved[:, 0]
    return np.asarray(crossed / (np.hypot(*along.T) + 1e-9))


def _respaced(curve: Array) -> Array:
    """The same closed curve, with its points evenly spread."""
    closed = np.vstack([curve, curve[:1]])
    along = np.r_[0, np.hypot(*np.diff(closed, axis=0).T).cumsum()]
    count = max(_LEAST_POINTS, round(along[-1] / _SPACING))
    places = np.linspace(0, along[-1], count, endpoint=False)
    return np.column_stack([np.interp(places, along, values) for values in closed.T])
