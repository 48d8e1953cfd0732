"""Why two images are near: the parts of each that have a like part in the other."""

import numpy as np
from scipy.optimize import linear_sum_assignment

from nearpix.index.arrays import Array
from nearpix.index.errors import UsageError
from nearpix.retrieval.description import Description
from nearpix.retrieval.descriptors import classic_classes, learned_classes, probes, taxicab
from nearpix.retrieval.measures.probe_sets import Probes
from nearpix.retrieval.measures.sets.euclidean import EuclideanSets
from nearpix.retrieval.segmenters import classes

MOST_SHOWN = 8


def shared_classes(
    a: Description, b: Description, chosen: Probes, epsilon: float | None, closest: bool = False
) -> tuple[Array, Array]:
    """A map of each image, with the same number on a class that they share, and −1 elsewhere.

    A part of b joins the class of the nearest part of a, if that is within ε. With `closest`, ε
    grows until a quarter of b's parts do, so that even unlike images show what is most alike.
    """
    if chosen.fingerprint:
        raise UsageError(
            "a probe of your own does not say where its parts lie, so they cannot be drawn"
        )
    if not chosen.names:
        x, y = (image.learned["centres"] / learned_classes.STEPS for image in (a, b))
        # Under a soft ε, this is where a neighbour counts for about an eighth.
        reach = 2**0.5 * (EuclideanSets.epsilon if epsilon is None else epsilon)
        distances, own = np.linalg.norm(x[:, None] - y, axis=2), np.arange(len(x))
        # Every learned class holds some of the whole image, so one could match all the others.
        paired = np.full(distances.shape, np.inf)
        paired[linear_sum_assignment(distances)] = 0
        distances += paired
        maps = classes.learned(a), classes.learned(b)
    else:
        (x, periods, epsilon), (y, _, _) = (
            classes.measured(i, ",".join(chosen.names), epsilon) for i in (a, b)
        )
        columns = [np.ascontiguousarray(values.T, np.int16) for values in (x, y)]
        distances, reach = (
            taxicab.all_distances(columns[0], columns[1], periods),
            epsilon * probes.STEPS,
        )
        own = classic_classes.cover(x, periods, epsilon, MOST_SHOWN)[0]
        maps = classes.each_patch(a), classes.each_patch(b)
    if closest:
        reach = widened(reach, distances)
    theirs = np.where(distances.min(axis=0) <= reach, own[distances.argmin(axis=0)], -1)
    ours = np.where((distances.min(axis=1) <= reach) & np.isin(own, theirs), own, -1)
    return ours[maps[0]], theirs[maps[1]]


def widened(reach: float, distances: Array) -> float:
    """`reach`, or more if that is needed for a quarter of the columns to have a row within it."""
    return max(reach, float(np.quantile(distances.min(axis=0), 0.25, method="higher")))
