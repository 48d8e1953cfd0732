"""Choosing the frames that stand for a video or an animation."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from datetime import timedelta
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np
from PIL import Image

from nearpix.index.arrays import Array
from nearpix.retrieval.sources.decoding import Picture
from nearpix.retrieval.sources.reading import MAX_ITEMS, Decoded

EVERY_SECONDS = 4.0  # Within one shot.
MAX_SECONDS = 6 * 3600
SKETCH_SIZE = (64, 64)
_VISIBLE_LEVELS = 12  # Two cells of a sketch that differ by less are equal but for noise.
_BLANK_CELLS, _REPEAT_CELLS = 4, 40
_REMEMBERED = 32
_CUT_COLOURS, _CUT_CORRELATION = 0.25, 0.8
_FADE_CONTRAST, _FADE_CORRELATION, _LONGEST_FADE_STEP = 0.88, 0.6, 1.9


class Glimpse(NamedTuple):
    """A frame that may be chosen. Only then is its `picture` made."""

    seconds: float
    sketch: Array
    """Its RGB values at `SKETCH_SIZE`."""
    picture: Callable[[], Picture]


def sketch(picture: Picture) -> Array:
    return np.asarray(picture.image.resize(SKETCH_SIZE, Image.Resampling.BOX))


def is_blank(cells: Array) -> bool:
    """Whether a sketch is of one colour, but for noise and specks."""
    return _differing(cells, np.median(cells, axis=(0, 1)).astype(np.uint8)) <= _BLANK_CELLS


def choose(
    glimpses: Iterable[Glimpse], notes: list[str], *, keep_first: bool = False
) -> Iterator[Decoded]:
    """The first clear frame of each shot, and one every `EVERY_SECONDS` while it changes.

    If all are blank, the first is chosen. What the limits cut is added to `notes`.
    """
    kept: deque[Array] = deque(maxlen=_REMEMBERED)
    first, before, kept_at, count = None, None, 0.0, 0
    for now, after in pairwise(chain(_in_time(glimpses, notes), [None])):
        assert now is not None
        first = first or now
        if (keep_first and not kept) or (
            _is_due(now, after, kept[-1] if kept else None, kept_at)
            and not is_blank(now.sketch)
            and not _is_fading(now, before, after)
            and all(_differing(now.sketch, old) > _REPEAT_CELLS for old in reversed(kept))
        ):
            if count == MAX_ITEMS:
                notes.append(
                    f"only its first {clock(now.seconds)} was read: "
                    f"the limit is {MAX_ITEMS:,} frames a file"
                )
                return
            kept.append(now.sketch)
            kept_at, count = now.seconds, count + 1
            yield Decoded(now.picture(), seconds=now.seconds)
        before = now
    if first and not kept:
        yield Decoded(first.picture(), seconds=first.seconds)


def clock(seconds: float) -> str:
    """As hours:minutes:seconds."""
    return str(timedelta(seconds=round(seconds)))


def _in_time(glimpses: Iterable[Glimpse], notes: list[str]) -> Iterator[Glimpse]:
    for glimpse in glimpses:
        if glimpse.seconds > MAX_SECONDS:
            notes.append(f"only its first {clock(MAX_SECONDS)} was read, which is the limit")
            return
        yield glimpse


def _is_due(now: Glimpse, after: Glimpse | None, last: Array | None, last_at: float) -> bool:
    """Whether it opens a shot, or waiting for the next frame would leave too long a gap."""
    # No later frame will stand for the last one, so it is due sooner.
    next_chance = after.seconds if after else now.seconds + EVERY_SECONDS / 2
    if last is None or abs(next_chance - last_at) > EVERY_SECONDS + 0.05:
        return True
    # Movement keeps the colours, and a change of light keeps the layout. A cut keeps neither.
    moved_colours = np.abs(_colours(now.sketch) - _colours(last)).sum() / 2
    return bool(moved_colours > _CUT_COLOURS and _correlation(now.sketch, last) < _CUT_CORRELATION)


def _is_fading(now: Glimpse, before: Glimpse | None, after: Glimpse | None) -> bool:
    """Whether it is a passing, fainter version of a neighbour, as in a fade or a dissolve."""
    if after and after.seconds - now.seconds > _LONGEST_FADE_STEP:
        return False
    return any(
        _pattern(now.sketch).std() < _FADE_CONTRAST * _pattern(other.sketch).std()
        and _correlation(now.sketch, other.sketch) > _FADE_CORRELATION
        for other in (before, after)
        if other
    )


def _differing(one: Array, other: Array) -> int:
    """How many cells differ visibly."""
    return int((np.abs(one.astype(np.int16) - other) > _VISIBLE_LEVELS).any(axis=2).sum())


def _colours(cells: Array) -> Array:
    """The share of the cells in each of 6 × 6 × 6 colours."""
    bins = (cells.reshape(-1, 3) // 43) @ np.array([36, 6, 1])
    return np.bincount(bins, minlength=216) / len(bins)


def _pattern(cells: Array) -> Array:
    """Brightness about its mean, in blocks of 4 × 4 cells, which a small movement leaves alike."""
    blocks = cells.reshape(16, 4, 16, 12).mean(axis=(1, 3)).ravel()
    return np.asarray(blocks - blocks.mean())


def _correlation(one: Array, other: Array) -> float:
    a, b = _pattern(one), _pattern(other)
    return float(a @ b / (np.linalg.norm(a) * np.linalg.norm(b) + 1e-9))
