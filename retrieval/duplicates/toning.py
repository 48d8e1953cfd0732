"""The change of tones, if any, that was made to the whole of a picture."""

from dataclasses import dataclass

import cv2
import numpy as np

from nearpix.index.arrays import Array
from nearpix.retrieval.duplicates.examined import grey
from nearpix.retrieval.duplicates.overlay import Overlay

_KNOTS = np.linspace(0, 255, 12)
_HATS = np.maximum(0, 1 - np.abs(np.arange(256)[:, None] - _KNOTS) / _KNOTS[1]).astype(np.float32)
_LESS_LUMA = np.eye(3) - [0.299, 0.587, 0.114]
_SAMPLES = 3000
_STIFFNESS = 0.1
_LEAST_SHIFT = 1.6  # Of 255. Converting a file shifts its tones by less.
_OF_CONTRAST = 0.02
_LEAST_TONED_SHARE, _LEAST_COLOURED_SHARE = 0.3, 0.05
_MOST_TINT = 36  # Sepia adds less chroma than this. Another colour of paint adds more.
_MOST_STRAY_TINT = 5
_FEWEST_TONES = 12  # A drawing in fewer has no tone that is not some object's colour.


@dataclass(frozen=True, eq=False)
class Toning:
    """Each channel becomes a curve of itself, plus a curve of luma, plus a mix of all three."""

    curves: Array
    luma_curves: Array
    mix: Array

    def __call__(self, rgb: Array) -> Array:
        luma = cv2.cvtColor(grey(rgb), cv2.COLOR_GRAY2RGB)
        toned = cv2.LUT(rgb, self.curves) + cv2.LUT(luma, self.luma_curves)
        return cv2.add(toned, cv2.transform(rgb.astype(np.float32), self.mix), dtype=cv2.CV_8U)


def between(laid: Overlay, slack: float, made_grey: bool) -> Toning | None:
    """What turns the keeper's tones into the other's. None if they are the same, or none may.

    Args:
        laid: Small, so that noise is averaged away.
        slack: By how much more the other's compression may shift a tone.
        made_grey: Whether only the keeper has colour.
    """
    places = np.flatnonzero(laid.shared)
    places = places[:: len(places) // _SAMPLES | 1]
    a, b = (cv2.blur(rgb, (5, 5)).reshape(-1, 3)[places][None] for rgb in (laid.keeper, laid.other))
    if not len(places):
        return None
    # Where there is contrast, a softer picture also has other tones.
    ranges = cv2.morphologyEx(grey(laid.keeper), cv2.MORPH_GRADIENT, np.ones((7, 7), np.uint8))
    slacks = slack + _OF_CONTRAST * ranges.take(places)
    if not (made_grey or _is_shifted(a[0], b[0], slacks)):
        return None
    if _is_coloured_in_spots(a) if made_grey else _is_repainted(a, b):
        return None
    # Blurring mixes tones, and a curve of a mixture is no mixture of the curve's values.
    a, b = (rgb.reshape(-1, 3)[places][None] for rgb in (laid.keeper, laid.other))
    if made_grey:
        fits = np.array([_channel(a, b[0, :, 0], None)] * 3, np.float32)
    else:
        fits = np.array([_channel(a, b[0, :, c], c) for c in range(3)], np.float32)
    own, of_luma, mix = np.split(fits, [len(_KNOTS), 2 * len(_KNOTS)], axis=1)
    mix = (mix @ _LESS_LUMA / 255).astype(np.float32)
    return Toning((_HATS @ own.T)[None], (_HATS @ of_luma.T)[None], mix)


def is_tinted(rgb: Array) -> bool:
    """Whether each tone has one faint colour everywhere, as in a grey picture that was toned."""
    luma, *chroma = cv2.split(cv2.cvtColor(rgb, cv2.COLOR_RGB2YCrCb))
    counts = np.bincount(luma.ravel(), minlength=256)
    if np.sort(counts)[-3:].sum() > 0.85 * luma.size:
        return False  # In a flat drawing each object has a tone of its own.
    for plane in chroma:
        tints = np.bincount(luma.ravel(), plane.ravel() - 128.0, 256) / np.maximum(counts, 1)
        strays = cv2.blur(plane - 128.0 - tints.take(luma.astype(np.intp)), (9, 9))
        if np.abs(tints).max() > _MOST_TINT or np.abs(strays).max() > _MOST_STRAY_TINT:
            return False
    return True


def _is_coloured_in_spots(rgb: Array) -> bool:
    """As a grey picture is that has a stamp or a highlight on it."""
    return bool(np.mean(np.ptp(rgb, axis=2) > 6) < _LEAST_COLOURED_SHARE)


def _is_shifted(a: Array, b: Array, slacks: Array) -> bool:
    """Whether tones moved over much of the picture, and not just on one object."""
    free = ((a > 4) & (a < 251)).max(axis=1)  # Toning may leave black and white as they are.
    if not free.any():
        return False
    shifts = (b.astype(np.float32) - a)[free]
    # Noise moves pixels of like colour both ways, and toning moves them all one way.
    colours = (a[free] // 32) @ np.array([64, 8, 1])
    counts = np.bincount(colours) + 2
    means = np.array([np.bincount(colours, shift) / counts for shift in shifts.T])
    moved = np.minimum(np.abs(means).max(axis=0)[colours], np.abs(shifts).max(axis=1))
    return bool(np.mean(moved > _LEAST_SHIFT + slacks[free]) > _LEAST_TONED_SHARE)


def _is_repainted(a: Array, b: Array) -> bool:
    """Whether colours changed by more than a gain and a tint, or it is a flat drawing."""
    ours, theirs = (cv2.cvtColor(rgb, cv2.COLOR_RGB2YCrCb)[0] - np.float32(128) for rgb in (a, b))
    x, y = ours[:, 1:], theirs[:, 1:]
    gain = np.clip((x * y).sum() / ((x * x).sum() + 1), 0, 2.5)
    tints = np.sort(np.hypot(*(y - gain * x).T))
    commonest = np.sort(np.bincount(grey(a)[0]))[-3:].sum()
    is_drawing = commonest > 0.85 * len(x) or len(np.unique(grey(a))) < _FEWEST_TONES
    return bool(is_drawing or tints[int(0.98 * len(tints))] > _MOST_TINT)


def _channel(a: Array, wanted: Array, channel: int | None) -> Array:
    """Robust least squares, for one channel or for grey. What is clipped counts for little."""
    count, of_luma = len(_KNOTS), _HATS[grey(a)[0]]
    own = np.zeros_like(of_luma) if channel is None else _HATS[a[0, :, channel]]
    terms = np.hstack([own, of_luma, a[0] @ _LESS_LUMA.T / 255])
    bends = np.zeros((2 * (count - 2), terms.shape[1]))
    bends[:, : 2 * count] = np.kron(np.eye(2), np.diff(np.eye(count), 2, axis=0))
    prior = _STIFFNESS * bends.T @ bends + 1e-5 * np.eye(terms.shape[1])
    weights = np.where((wanted > 1) & (wanted < 254), 1, 0.05)
    for _ in range(3):
        weighted = terms.T * weights
        fit = np.linalg.solve(weighted @ terms + prior, weighted @ wanted)
        errors = np.abs((terms @ fit).clip(0, 255) - wanted)
        weights = np.where(np.abs(terms @ fit - 127.5) > 128.5, 0.05, 1) / (
            1 + (errors / (3 * errors.mean() + 0.5)) ** 2
        )
    return np.asarray(fit)
