"""What one file is to another that looks like it, and which of the two to keep."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np

from nearpix.retrieval.duplicates import descent, detail, overlay, traits
from nearpix.retrieval.duplicates.comparison import Comparison
from nearpix.retrieval.duplicates.examined import Examined, examine, grey

__all__ = ["GUESSES", "Examined", "Verdict", "better", "examine", "kind"]

_MOST_SQUEEZE = 0.01  # Besides what rounding a side to whole pixels does.
_SOFTENED = 0.9  # A blur of this many pixels is no side effect of saving a file.
_LIKE_CONTRAST = 0.04
_ONE_PLACE = 0.05  # As a share of the picture.
_BUSIER, _MUCH_BUSIER = 0.05, 0.25
_CLEAR_EXCESS = 1.25
_LESS_COMPRESSED = 0.8
_POOR_STEP = 10  # JPEG has coarser steps than this below a quality of 60.

_SOURCE, _UNTONED = "the other was made from it", "the other looks toned"
_RICHER, _FINER_STEPS = "it has lost less to compression", "it is less compressed"
GUESSES = frozenset({_SOURCE, _UNTONED, _RICHER, _FINER_STEPS})
"""The reasons of `better` that rest on faint traces, and are sometimes wrong."""


@dataclass(frozen=True)
class Verdict:
    """What a file is to its keeper.

    Attributes:
        kind: "copy", "edit" or "variant".
        how: A few plain words, such as "smaller" or "cropped, grey".
        box: Where a variant differs most, if that is known: left, top, width and height, as
            shares of its own width and height.
        misfit: Of a copy or an edit, its greatest difference, as a share of what is allowed.
    """

    kind: str
    how: str
    box: tuple[float, float, float, float] | None = None
    misfit: float = field(default=0.0, compare=False)


PARTS = Verdict("variant", "may differ in other frames or pages")


def kind(keeper: Examined, other: Examined) -> Verdict:
    """Whether `other` is a copy of `keeper`, an edit of it, or a variant. In doubt, a variant."""
    ours, theirs = keeper.traits, other.traits
    if ours.parts or theirs.parts:
        return PARTS
    if traits.are_other_shots(ours, theirs):
        return Verdict("variant", "another shot")
    if (pair := _compared(keeper, other)) is None or (content := pair.content) is None:
        return Verdict("variant", "does not line up")
    found = content.difference
    if found.excess > 1:
        left, top, right, bottom = (round(edge, 4) for edge in found.edges)
        where = "one place" if found.spread < _ONE_PLACE else "many places"
        box = left, top, round(right - left, 4), round(bottom - top, 4)
        return Verdict("variant", f"differs in {where}", box)
    if content.other_grain:
        return Verdict("variant", "another shot")
    if more := next(_lacks(pair), None):
        return Verdict("variant", more)
    made_grey = pair.made_grey
    is_softened = found.blur > _SOFTENED and pair.zoom > 1 / detail.LARGER and pair.zoom < 1.5
    edits = {
        "cropped": pair.reverse.margins.any() and not theirs.cut_short,
        "bordered": pair.bordered,
        "grey": made_grey,
        "toned": (pair.tone is not None or pair.tinted or pair.reverse.tinted) and not made_grey,
        "softened": is_softened and not theirs.cut_short,
        "may hold layers": theirs.layered,
        # Only the RAW's preview was seen, which cannot vouch for finer retouching.
        "developed": ours.raw and other.luma.size > 1.5 * keeper.luma.size,
    }
    misfit = round(found.excess, 2)
    (across, skew), (_, down) = pair.matrix[:2, :2]
    is_turned = min(across, down) < abs(skew) and not theirs.cut_short
    if how := ", ".join(name for name, made in edits.items() if made):
        return Verdict("edit", f"{how}, turned" if is_turned else how, misfit=misfit)
    changes = {
        "cut short": theirs.cut_short,
        "smaller": pair.zoom > detail.LARGER,
        "enlarged": pair.zoom < 1 / detail.LARGER,
        "turned": is_turned,
    }
    how = ", ".join(name for name, made in changes.items() if made)
    return Verdict("copy", how or "saved again", misfit=misfit)


def _lacks(pair: Comparison) -> Iterator[str]:
    """What `other` has and `keeper` lacks, although they agree on all that they share."""
    ours, theirs = pair.keeper.traits, pair.other.traits
    if _is_squeezed(pair):
        yield "squeezed"
    if pair.margins.any() and not (pair.bordered and _is_framed(pair)):
        yield "shows more"
    if pair.reverse.inset and not pair.reverse.bordered:
        yield "the picture without what is around it"
    if theirs.raw:
        yield "a RAW"
    if theirs.embedded not in ("", ours.embedded):
        yield "holds a video, a second picture or other data"
    if pair.reverse.made_grey:
        yield "has colour"
    if theirs.transparent and not ours.transparent:
        yield "has transparency"
    if theirs.deep and not ours.deep:
        yield "has more depth"
    if ours.palette and not (theirs.palette or theirs.grey) and _has_many_colours(pair.other):
        yield "has more colours"
    if pair.zoom < detail.LARGER and not ours.raw and pair.finer < 0:
        yield "has more detail"
    is_poorer = ours.compression > max(2 * _POOR_STEP, 2 * theirs.compression)
    if is_poorer and pair.zoom < detail.LARGER and descent.source(pair) <= 0 and pair.finer == 0:
        yield "is much less compressed"


def _has_many_colours(one: Examined) -> bool:
    return len(np.unique(one.rgb[::4, ::4] @ np.array([1 << 16, 1 << 8, 1]))) > 256


def _is_squeezed(pair: Comparison) -> bool:
    rounding = 1.5 / min(*pair.keeper.size, *pair.other.size)
    return overlay.squeeze(pair.keeper, pair.other, pair.matrix) > _MOST_SQUEEZE + rounding


def _is_framed(pair: Comparison) -> bool:
    """Not so if it gains on one side what it loses on the other, as when the moon has moved."""
    left, top, right, bottom = pair.margins > 0
    return bool((left and right) or (top and bottom) or not pair.reverse.margins.any())


def better(a: Examined, b: Examined) -> tuple[int, str]:
    """+1 if `a` is the one to keep, −1 if `b` is, or 0 if they are equals, and the reason."""
    if _order(a) < _order(b):  # Both orders then give one answer.
        sign, reason = better(b, a)
        return -sign, reason
    return next(((sign, why) for sign, why in _merits(a, b) if sign), (0, "they are equals"))


def _agrees(pair: Comparison) -> bool:
    return pair.content is not None and pair.content.difference.excess <= 1


def _busier(pair: Comparison) -> float:
    """Where they clearly differ, how much more is drawn on `other`, from −1 to 1. Else 0."""
    found = pair.content and pair.content.difference
    return found.busier if found and found.excess > _CLEAR_EXCESS else 0.0


def _merits(a: Examined, b: Examined) -> Iterator[tuple[int, str]]:
    """From the weightiest: +1 where `a` is the better, −1 where `b` is, and what to say of it."""
    x, y = a.traits, b.traits
    yield y.cut_short - x.cut_short, "it is whole, and the other is cut short"
    yield x.raw - y.raw, "it is the RAW"
    yield bool(x.embedded) - bool(y.embedded), "it also holds a video, a second picture or the like"
    camera = x.camera - y.camera, "it has the camera's tags"
    colour = y.grey - x.grey, "it has colour, and the other is grey"
    sharper = _sign(x.sharpness - y.sharpness), "it is sharper"
    larger = _sign(x.pixels - y.pixels), "it has more pixels"
    if traits.are_other_shots(x, y):
        yield sharper
    if (pair := _compared(a, b)) is None:
        yield from (camera, colour, larger, sharper)
        return
    colour = pair.made_grey - pair.reverse.made_grey, colour[1]
    border = pair.inset - pair.reverse.inset
    wider = 0 if border else int(pair.reverse.margins.any()) - int(pair.margins.any())
    same_size = 1 / detail.LARGER < pair.zoom < detail.LARGER
    source = descent.source(pair) if same_size else 0
    finer = 0 if source and pair.finer != source else pair.finer
    # A thumbnail or a crop may carry the camera's tags, but the other was not made from it.
    if -camera[0] not in (wider, colour[0], finer * (finer * (pair.zoom - 1) > -0.03)):
        yield camera
    yield border * (not (pair.bordered or pair.reverse.bordered)), "the other has things around it"
    yield wider, "it shows the whole picture, and the other is cropped"
    is_enlarged = not same_size and finer != _sign(pair.zoom - 1)
    yield finer, "the other is an enlargement" if is_enlarged else "it has more real detail"
    yield colour
    yield border, "it has no border"
    yield x.transparent - y.transparent, "it has transparency"
    yield x.deep - y.deep, "it has more than 8 bits of depth"
    yield y.palette - x.palette, "the other is limited to a palette"
    if pair.tone or pair.reverse.tone:  # What toning has clipped cannot be toned back.
        yield _agrees(pair) - _agrees(pair.reverse), "the other has lost tones"
    # A poor copy is also less busy, and must not pass for the clean picture.
    busier = _busier(pair)
    if (a if busier > 0 else b).traits.compression >= _POOR_STEP:
        busier = 0
    mark = "the other has a mark or a caption on it"
    yield _sign(busier) * (abs(busier) > _MUCH_BUSIER), mark
    yield source, _SOURCE
    yield _sign(busier) * (abs(busier) > _BUSIER), mark
    yield pair.tinted - pair.reverse.tinted, colour[1]
    yield _fuller_tones(pair), _UNTONED
    yield same_size and descent.richer(pair), _RICHER
    low, high = sorted((x.compression, y.compression))
    if low < _LESS_COMPRESSED * high:
        yield _sign(y.compression - x.compression), _FINER_STEPS
    if not same_size:
        yield larger


def _fuller_tones(pair: Comparison) -> int:
    """Of a toned pair, the less clipped, or the one with more contrast, or the more neutral."""
    if pair.tone is None or not _agrees(pair):
        return 0
    a, b = (one.resized((128, 128)) for one in (pair.keeper, pair.other))
    contrast = float(np.log((grey(a).std() + 1) / (grey(b).std() + 1)))
    if abs(contrast) < _LIKE_CONTRAST:
        return _sign(np.ptp(b.mean(axis=(0, 1))) - np.ptp(a.mean(axis=(0, 1))))
    ours, theirs = (float(np.mean((rgb < 3) | (rgb > 252))) for rgb in (a, b))
    # Clipping also goes when a picture is dimmed, but then its extremes go too.
    if abs(ours - theirs) > 0.005 and abs(int(np.ptp(a)) - int(np.ptp(b))) < 12:
        return _sign(theirs - ours)
    return _sign(contrast)


def _sign(value: float) -> int:
    return int(np.sign(value))


def _compared(keeper: Examined, other: Examined) -> Comparison | None:
    """The pair in one order serves for both, so that they agree, and share their work."""
    if _order(keeper) >= _order(other):
        return _aligned(keeper, other)
    pair = _aligned(other, keeper)
    return pair and pair.reverse


def _order(one: Examined) -> tuple[int, int, float]:
    return one.traits.pixels, one.traits.bytes, one.traits.sharpness


@lru_cache(maxsize=2)
def _aligned(keeper: Examined, other: Examined) -> Comparison | None:
    matrix = overlay.align(keeper, other)
    return None if matrix is None else Comparison(keeper, other, matrix)
