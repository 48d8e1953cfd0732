"""Learning in two levels: an operator for each of several windows, and one that combines them."""

import logging
import statistics
from collections.abc import Iterable, Sequence
from itertools import product

import numpy as np

from nearpix.index.arrays import Array
from nearpix.index.errors import NearpixError, UsageError
from nearpix.retrieval.cleaning.bitmaps import Bitmap
from nearpix.retrieval.cleaning.examples import Example, examples_of
from nearpix.retrieval.cleaning.model import Cleaner
from nearpix.retrieval.cleaning.operators import Operator, cascade
from nearpix.retrieval.cleaning.scans import Scan

log = logging.getLogger(__name__)

BUSY_SAMPLES, BLANK_SAMPLES = 1_000_000, 30_000  # For each level, from all the pages together.
FIRST_SPLITS, LAST_SPLITS = 600, 1200
LEAST_GAIN = 0.05  # The share of its examples' wrong pixels that a model must put right.
_TILE = 32  # Pages are shared between the levels in squares of this side, so one pair is enough.


def _grid(downs: Iterable[int], rights: Iterable[int], image: int = 0) -> set[tuple[int, ...]]:
    return set(product([image], downs, rights))


_FAR = [side * step for step in (0, 1, 2, 3, 5, 8, 12, 17, 24, 32, 44, 60) for side in (-1, 1)]
_CORE = _grid(range(-2, 3), range(-2, 3))
WINDOWS = (
    _grid(range(-5, 6), range(-5, 6)),  # Specks, holes and ragged edges.
    _CORE | _grid(range(-12, 13, 3), range(-12, 13, 3)),  # Sparse: blots, and what is near them.
    _CORE | _grid(range(-6, 7), [-1, 0, 1]) | _grid([-3, -1, 0, 1, 3], _FAR),  # Lines across.
    _CORE | _grid([-1, 0, 1], range(-6, 7)) | _grid(_FAR, [-3, -1, 0, 1, 3]),  # Lines down.
)
_STAR = [
    (down * n, right * n) for down, right in product((-1, 0, 1), repeat=2) for n in (1, 2, 4, 7)
]
# The second level sees the scan, and each first opinion, at the pixel and around it.
_COMBINING = _CORE | {(image, *point) for image in range(len(WINDOWS) + 1) for point in _STAR}


def learn(pairs: Iterable[tuple[Scan, Scan]], *, levels: int = 2) -> Cleaner:
    """Learn to turn each scan into its corrected form. The same pairs give the same model.

    Args:
        pairs: Each is a scan and its corrected form, or two folders whose files match by name.
        levels: With 1, a single operator over all the windows' points is learned, for comparison.

    Raises:
        NearpixError: A pair cannot be read or does not match, or there is nothing to learn.
    """
    if levels not in (1, 2):
        raise UsageError(f"levels is 1 or 2, not {levels}")
    examples = examples_of(pairs)
    wrong = sum(one.before.differences(one.after) for one in examples)
    if not wrong:
        raise NearpixError(
            "there is nothing to learn: in black and white, each scan equals its corrected form"
        )
    if levels == 1:
        splits = len(WINDOWS) * FIRST_SPLITS + LAST_SPLITS  # As many as two levels have in all.
        operators = [_level(examples, [], [set().union(*WINDOWS)], (0, 1, 2), splits)]
    else:
        # The second level must see the mistakes that the first makes on what it has not seen.
        first = _level(examples, [], WINDOWS, (1, 2), FIRST_SPLITS)
        operators = [first, _level(examples, [first], [_COMBINING], (0,), LAST_SPLITS)]
    left = sum(cascade(operators, one.before)[-1].differences(one.after) for one in examples)
    if left > (1 - LEAST_GAIN) * wrong:
        raise NearpixError(
            f"no rule was found: of {wrong:,} wrong pixels, {left:,} would be left; "
            "give more or larger pairs, each with the scan first and its corrected form second"
        )
    log.info(f"On the pages that it learned from, {wrong:,} wrong pixels fall to {left:,}.")
    stated = [one.dpi for one in examples if one.dpi]
    return Cleaner(operators, statistics.median(stated) if stated else None)


def _level(
    examples: Sequence[Example],
    earlier: Sequence[Sequence[Operator]],
    windows: Sequence[set[tuple[int, ...]]],
    thirds: Sequence[int],
    most_splits: int,
) -> list[Operator]:
    """An operator for each window, learned on those `thirds` of the pages' tiles."""
    from nearpix.retrieval.cleaning import trees  # Cleaning a page needs no Numba.

    random = np.random.default_rng(0)
    places, weighed = zip(
        *(_sample(one, thirds, len(examples), random) for one in examples), strict=True
    )
    weights = np.concatenate(weighed)
    weights /= weights.min(initial=np.inf)  # So that pruning counts in samples.
    wanted = _seen([[one.after] for one in examples], [(0, 0, 0)], places)[0] != 0
    operators = []
    for window in windows:
        # Of points that tell as much, the nearest is chosen.
        points = sorted(window, key=lambda point: (point[1] ** 2 + point[2] ** 2, point))
        pages = (cascade(earlier, one.before) for one in examples)
        tree = trees.grow(_seen(pages, points, places), wanted, weights, most_splits)
        operators.append(Operator(np.array(points, np.int16), tree))
    return operators


def _sample(
    example: Example, thirds: Sequence[int], pages: int, random: np.random.Generator
) -> tuple[Array, Array]:
    """Places in a page's flat bits, and how many pixels each stands for.

    Most of a page is blank and teaches little, so most samples are taken on or beside ink.
    """
    before, after = example.before, example.after
    near = [before.at(down, right) for down, right in product((-1, 0, 1), repeat=2)]
    busy = np.unpackbits(np.bitwise_or.reduce([*near, after.rows.ravel()])).view(bool)
    down, across = np.arange(len(before.rows)), np.arange(8 * before.rows.shape[1])
    third = (down // _TILE % 3).astype(np.uint8)[:, None] + (across // _TILE % 3).astype(np.uint8)
    ours = (np.isin(np.arange(5) % 3, thirds)[third] & (across < before.width)).ravel()
    places, weights = [], []
    for kind, most in ((busy, BUSY_SAMPLES), (~busy, BLANK_SAMPLES)):
        every = np.flatnonzero(kind & ours)
        some = np.sort(random.choice(every, min(len(every), most // pages), replace=False))
        places.append(some)
        weights.append(np.full(len(some), len(every) / max(len(some), 1)))
    return np.concatenate(places), np.concatenate(weights)


def _seen(
    pages: Iterable[Sequence[Bitmap]], points: Sequence[tuple[int, ...]], places: Sequence[Array]
) -> Array:
    """(bytes, places): what a window sees at the places of each page in turn, as packed bits."""
    found = []
    for images, at in zip(pages, places, strict=True):
        byte, bit = at // 8, (128 >> at % 8).astype(np.uint8)
        found.append(seen := np.zeros((-(-len(points) // 8), len(at)), np.uint8))
        for point, (image, down, right) in enumerate(points):
            inked = images[image].at(down, right).take(byte, mode="clip") & bit != 0
            seen[point // 8] |= inked.view(np.uint8) * np.uint8(128 >> point % 8)
    return np.hstack(found)
