"""Why two outlines are near: the arcs of each that have a like arc in the other."""

import numpy as np
from PIL import Image, ImageDraw

from nearpix.index.arrays import Array
from nearpix.retrieval.description import Description, reader_of
from nearpix.retrieval.descriptors import shape
from nearpix.retrieval.descriptors.arc_records import FINE_ARCS
from nearpix.retrieval.drawing import overlays
from nearpix.retrieval.drawing.shared_classes import widened
from nearpix.retrieval.measures.sets.mirrored import MirroredSets, shape_sets
from nearpix.retrieval.shapes import outlines
from nearpix.retrieval.shapes.arcs import POINTS
from nearpix.retrieval.sources.decoding import Picture

UNMATCHED = (120, 120, 120)


def shared_arcs(
    a: Description, b: Description, epsilon: float | None, closest: bool = False
) -> tuple[Array, Array]:
    """For each fine arc of a and of b, the number of the arc of a that it matched, or −1.

    An arc of b matches the nearest of a, if that is within ε. With `closest`, ε grows until a
    quarter of them do.
    """
    x, y = (shape_sets(reader_of([image])) for image in (a, b))
    ours, theirs = (x.facing(one).parts[0, :FINE_ARCS] for one in (x, y))
    distances = np.linalg.norm(ours[:, None] - theirs, axis=2)
    reach = MirroredSets.epsilon if epsilon is None else epsilon
    if closest:
        reach = widened(reach, distances)
    return (
        np.where(distances.min(axis=1) <= reach, np.arange(FINE_ARCS), -1),
        np.where(distances.min(axis=0) <= reach, distances.argmin(axis=0), -1),
    )


def with_arcs(picture: Picture, numbers: Array) -> Image.Image:
    """The picture faded, with each arc in the hue of its number, or thin and grey for −1."""
    grey = overlays.shown(picture).mean(axis=2)
    image = Image.fromarray((170 + grey / 3).astype(np.uint8)).convert("RGB")
    if (figure := outlines.figure(picture)) is None:
        return image
    arcs, pen = shape.cut(figure)[0], ImageDraw.Draw(image)
    points = (figure.origin + arcs.pixels * figure.scale) * image.width / picture.width
    counts = np.bincount(arcs.middles[0])
    for curve, middle, number in zip(*arcs.middles, numbers, strict=True):
        reach = -(-POINTS // (2 * counts[curve]))
        along = points[curve].take(np.arange(middle - reach, middle + reach + 1), mode="wrap")
        line = [(z.real, z.imag) for z in along]
        if number < 0:
            pen.line(line, UNMATCHED, 2, "curve")
        else:
            pen.line(line, f"hsv({360 * number // FINE_ARCS},100%,90%)", 7, "curve")
    return image
