"""Two images side by side, with no index."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from PIL import Image

from nearpix.retrieval.comparison import Method, Probes
from nearpix.retrieval.description import Source, describe, load
from nearpix.retrieval.measures import LIMITED, MEASURES

if TYPE_CHECKING:
    from nearpix.retrieval.matching.fragments import Fragment


def compare(
    a: Source,
    b: Source,
    *,
    measures: Sequence[str] = (),
    probes: str | None = None,
    epsilon: float | None = None,
    patch: int | None = None,
    detail: str | None = None,
) -> dict[str, float]:
    """The nearness of two images, over all their parts, by each measure or by those named."""
    learned = probes is not None and Probes.parse(probes).kind == "learned"
    usual = [
        name for name in MEASURES if name not in LIMITED and not (learned and name == "hamming")
    ]
    methods = {n: Method.choose(n, probes, epsilon, True, "learned") for n in measures or usual}
    pair = [describe(image, patch=patch, detail=detail) for image in (a, b)]
    sets = {p: [p.sets_of(one) for one in pair] for p in {m.probes for m in methods.values()}}
    return {name: float(m.nearness(*sets[m.probes])[0]) for name, m in methods.items()}


def fragments(a: Source, b: Source) -> list["Fragment"]:
    """The objects that both images show, however many, each with its two outlines."""
    from nearpix.retrieval.matching.fragments import PIXELS, shared_fragments

    return shared_fragments(load(a, None, PIXELS), load(b, None, PIXELS))


def draw_shared(
    a: Source,
    b: Source,
    *,
    probes: str | None = None,
    epsilon: float | None = None,
    patch: int | None = None,
    detail: str | None = None,
) -> Image.Image:
    """Both images, with each class that they share in one colour."""
    from nearpix.retrieval.drawing import overlays
    from nearpix.retrieval.drawing.shared_classes import shared_classes

    x, y = (describe(image, patch=patch, detail=detail) for image in (a, b))
    ours, theirs = shared_classes(x, y, Probes.parse(probes or "learned"), epsilon)
    return overlays.side_by_side(
        overlays.tinted(x.picture, ours), overlays.tinted(y.picture, theirs)
    )


def draw_fragments(a: Source, b: Source, found: Sequence["Fragment"]) -> Image.Image:
    from nearpix.retrieval.drawing import overlays

    left = overlays.with_outlines(load(a, None, overlays.SIDE**2), [f.outline_a for f in found])
    right = overlays.with_outlines(load(b, None, overlays.SIDE**2), [f.outline_b for f in found])
    return overlays.side_by_side(left, right)
