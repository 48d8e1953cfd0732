"""Which of two overlaid pictures holds more real detail."""

import math

import cv2
import numpy as np

from nearpix.index.arrays import Array
from nearpix.retrieval.duplicates import overlay
from nearpix.retrieval.duplicates.examined import Examined

LARGER = 1.03  # A picture is larger than another from this ratio of their sides.
_WINDOW = 256
_WIDEST_ZOOM = 4
_BANDS = (0.04, 0.2, 0.4, 0.6, 0.9)  # As shares of the coarser picture's highest frequency.
_SOFTER, _MUCH_SOFTER = 1.05, 1.5
_NO_NOVELTY, _SOME_NOVELTY = 0.12, 0.36
_INHERITED = 0.72
_BASIS = cv2.dct(np.eye(8, dtype=np.float32), flags=cv2.DCT_ROWS)


def zoom(a: Examined, b: Examined, matrix: Array) -> float:
    """How many of `a`'s pixels, at full size, lie along one of `b`'s. `matrix` is from `b`."""
    return math.sqrt(abs(np.linalg.det(matrix)) * a.traits.pixels / b.traits.pixels)


def finer(a: Examined, b: Examined, matrix: Array) -> int:
    """+1 if `a` has more real detail, −1 if `b` has, and 0 if they have the same.

    The larger has more unless it is shown to be an enlargement: it is the softer at the
    frequencies that both hold, and has nothing of its own above those.
    """
    ratio = zoom(a, b, matrix)
    if ratio < 1:
        return -_finer(b, a, np.linalg.inv(matrix), 1 / ratio)
    return _finer(a, b, matrix, ratio)


def _finer(large: Examined, small: Examined, matrix: Array, ratio: float) -> int:
    by_size = int(ratio > LARGER)
    if large.traits.raw or (windows := _windows(large, small, matrix)) is None:
        return by_size
    ours, theirs = (cv2.dct(plane) / math.sqrt(plane.size) for plane in windows)
    height, width = theirs.shape
    common = ours[:height, :width]
    frequencies = np.maximum.outer(np.arange(height) / height, np.arange(width) / width)
    bands = np.searchsorted(_BANDS, frequencies).ravel()
    both, in_large, in_small = (
        np.bincount(bands, product.ravel(), len(_BANDS))[1 : len(_BANDS)] + 1e-3
        for product in (common * theirs, common**2, theirs**2)
    )
    # A regression is not raised by noise or dither, as a ratio of energies would be. The lowest
    # band gives the gain of any toning.
    small_gain, large_gain = (
        (both / energy)[1:].max() / max(both[0] / energy[0], 1e-3)
        for energy in (in_large, in_small)
    )
    if not by_size:
        return int(large_gain > _MUCH_SOFTER) - int(small_gain > _MUCH_SOFTER)
    is_empty = in_large[-1] / in_large[0] < 0.1 * in_small[-1] / in_small[0]
    if is_empty and small_gain > 1.15:
        return -1
    if small_gain <= _SOFTER:
        return 1
    novelty = _novelty(ours, theirs)
    # The large one's own compression may have put something there.
    inherits = (
        novelty < _SOME_NOVELTY
        and _rounded_away(common, windows[1], small.encoding.table) < _INHERITED
    )
    return -1 if novelty < _NO_NOVELTY or inherits else 1


def _rounded_away(spectrum: Array, jpeg: Array, table: Array | None) -> float:
    """How much a picture has of what a JPEG rounded to nothing, over what it has off that grid.

    It is about 1 for the JPEG's source, and less for a picture that was made from the JPEG.
    """
    if table is None:
        return 1.0
    plane, left = cv2.idct(spectrum) * math.sqrt(spectrum.size), []
    for part in (np.s_[:, :], np.s_[4:-4, 4:-4]):
        lost = np.abs(block_spectra(jpeg[part])) < table.ravel()[1:] / 2
        left.append((np.abs(block_spectra(plane[part]))[lost].sum() + 1) / (lost.sum() + 1))
    return float(left[0] / left[1])


def block_spectra(plane: Array) -> Array:
    """A row for each 8 × 8 block: its frequencies, as JPEG has them, without its mean."""
    blocks = plane.reshape(len(plane) // 8, 8, -1, 8).swapaxes(1, 2)
    return np.asarray((_BASIS.T @ blocks @ _BASIS).reshape(-1, 64)[:, 1:])


def _novelty(ours: Array, theirs: Array) -> float:
    """The energy just above the small one's frequencies over that just below, less its echo.

    Interpolation mirrors the spectrum about the highest frequency, which adds nothing new.
    """
    above = below = 0.0
    for large, small in ((ours, theirs), (ours.T, theirs.T)):
        count, across = small.shape
        steps = np.arange(max(1, count // 20), min(count // 4, len(large) - count))
        if len(steps) < 2:
            return math.inf
        high, echo = large[count + steps, :across], small[count - steps]
        gains = (high * echo).sum(axis=1) / ((echo**2).sum(axis=1) + 1e-9)
        above += float(((high - gains[:, None] * echo) ** 2).sum())
        below += float((large[count - steps, :across] ** 2).sum())
    return above / (below + 1e-9)


def _windows(large: Examined, small: Examined, matrix: Array) -> tuple[Array, Array] | None:
    """One busy part of the scene in each, at its own resolution."""
    if (place := busy_window(large, small, matrix)) is None:
        return None
    x, y, width, height = place
    seen = math.sqrt(abs(np.linalg.det(matrix)) * large.luma.size / small.luma.size)
    luma = large.luma
    if seen > _WIDEST_ZOOM:
        scale = _WIDEST_ZOOM / seen
        luma = cv2.resize(luma, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    seen = min(max(seen, 1), _WIDEST_ZOOM)
    size = [2 * cv2.getOptimalDFTSize(round(side * seen / 2)) for side in (width, height)]
    to_window = np.array([[width, 0, x - 0.5], [0, height, y - 0.5], [0, 0, 1]])
    to_source = in_pixels(luma, small.luma, matrix) @ to_window @ overlay.from_pixels(tuple(size))
    ours = overlay.warped(luma, to_source, tuple(size), cv2.INTER_LANCZOS4)
    return ours.astype(np.float32), small.luma[y : y + height, x : x + width].astype(np.float32)


def in_pixels(ours: Array, theirs: Array, matrix: Array) -> Array:
    """The map from `theirs` to `ours`, as one between the pixels of those two arrays."""
    to_ours = np.linalg.inv(overlay.from_pixels(ours.shape[1::-1]))
    return np.asarray(to_ours @ matrix @ overlay.from_pixels(theirs.shape[::-1]))


def busy_window(a: Examined, b: Examined, matrix: Array) -> tuple[int, int, int, int] | None:
    """Left, top, width and height in `b`'s luma. It starts on a corner of JPEG's blocks."""
    rows, columns = overlay.window(overlay.shared_edges(a, b, matrix), b.luma.shape)
    starts, sides = [], []
    for span in (columns, rows):
        first = -(-span.start // 8) * 8
        fitting = [s for s in (16, 32, 48, 64, 96, 128, 192, _WINDOW) if s <= span.stop - first]
        if not fitting:
            return None
        sides.append(fitting[-1])
        starts.append(np.unique(np.linspace(first, span.stop - sides[-1], 5).astype(int) // 8 * 8))
    width, height = sides

    def business(corner: tuple[int, int]) -> float:
        part = b.luma[corner[1] : corner[1] + height : 8, corner[0] : corner[0] + width]
        return cv2.norm(part[:, 1:], part[:, :-1], cv2.NORM_L1)

    x, y = max(((int(x), int(y)) for x in starts[0] for y in starts[1]), key=business)
    return x, y, width, height
