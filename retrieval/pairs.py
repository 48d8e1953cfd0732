"""Two images side by side, with no index."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from PIL import Image

from nearpix.retrieval.description import describe
from nearpix.retrieval.measures import LIMITED, MEASURES, probe_sets
from nearpix.retrieval.measures.comparison import Comparison
from nearpix.retrieval.sources.items import Source, load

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
    """The nearness of two images, over all their parts, by each measure or by those named.

    Args:
        a, b: Each a path, a file's bytes, an array or a Pillow image.
        measures: Names in `MEASURES`, or FILE.py:FUNCTION. Default: all but tnm-cliques.
        probes, epsilon: As for `Archive.query`.
        patch, detail: As for `describe`.
    """
    learned = probes is not None and probe_sets.parse(probes).needs_model
    usual = [
        name for name in MEASURES if name not in LIMITED and not (learned and name == "hamming")
    ]
    chosen = {n: Comparison.choose(n, probes, epsilon, exact=True) for n in measures or usual}
    pair = [describe(image, patch=patch, detail=detail) for image in (a, b)]
    sets = {p: [p.sets_of(one) for one in pair] for p in {m.probes for m in chosen.values()}}
    return {name: float(m.nearness(*sets[m.probes])[0]) for name, m in chosen.items()}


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
    closest: bool = False,
) -> Image.Image:
    """Both images, with each class or arc that they share in one colour, or the `closest`."""
    from nearpix.retrieval.drawing import overlays
    from nearpix.retrieval.drawing.shared_arcs import shared_arcs, with_arcs
    from nearpix.retrieval.drawing.shared_classes import shared_classes

    x, y = (describe(image, patch=patch, detail=detail) for image in (a, b))
    if (chosen := probe_sets.parse(probes or "learned")) == probe_sets.SHAPE:
        ours, theirs = shared_arcs(x, y, epsilon, closest)
        return overlays.side_by_side(with_arcs(x.picture, ours), with_arcs(y.picture, theirs))
    ours, theirs = shared_classes(x, y, chosen, epsilon, closest)
    return overlays.side_by_side(
        overlays.tinted(x.picture, ours), overlays.tinted(y.picture, theirs)
    )


def draw_fragments(a: Source, b: Source, found: Sequence["Fragment"]) -> Image.Image:
    from nearpix.retrieval.drawing import overlays

    left = overlays.with_outlines(load(a, None, overlays.SIDE**2), [f.outline_a for f in found])
    right = overlays.with_outlines(load(b, None, overlays.SIDE**2), [f.outline_b for f in found])
    return overlays.side_by_side(left, right)
