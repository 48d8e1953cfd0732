"""From unit vectors to clusters, whose number the vectors themselves decide.

1. Each burst of near copies becomes one point. Otherwise its shots would link only to each other.
2. Each point takes its context, which draws the points of one subject together.
3. Average linkage (Sokal and Michener 1958) makes a tree of the contexts.
4. The tree is cut where the points' mean silhouette (Rousseeuw 1987) is best.

That takes quadratic time, so in a large archive a sample finds the clusters, and the rest join.
"""

from functools import partial

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.sparse import csr_array
from scipy.spatial.distance import squareform

from nearpix.index import neighbours
from nearpix.index.arrays import Array, chunks
from nearpix.retrieval.search import linking
from nearpix.retrieval.vectors import unit

SAMPLE = 5000
# The shots of a burst have at least this mean cosine.
BURST_COSINE = 0.85
# A search's sixteen links would lead out of a small theme, and into the next.
LINKS = 10
# Where the tree may be cut, as the mean cosine between two clusters' contexts, the finest first.
CUTS = np.linspace(0.9, 0.1, 33)
# The finest cut within this much of the best silhouette wins: a subject in two themes is less of a
# nuisance than two subjects in one.
SILHOUETTE_SLACK = 0.01
# A vector with a lower cosine to every cluster's centre shows something that the sample missed.
STRAY_COSINE = 0.3


def clusters(vectors: Array, sample: int = SAMPLE) -> Array:
    """For each unit vector, the number of its cluster. They count from 0, with no gaps.

    Args:
        vectors: In an order that is unrelated to their subjects, as the first are the sample.
        sample: How many vectors one tree is made of, at most.
    """
    labels = np.full(len(vectors), -1)
    labels[:sample] = _of_sample(vectors[:sample])
    if len(vectors) <= sample:
        return labels
    # A second tree, of what the first fits badly, gives rare subjects their own clusters.
    _, cosines = _nearest(centres(vectors[:sample], labels[:sample]), vectors[sample:])
    strays = sample + np.flatnonzero(cosines < STRAY_COSINE)[:sample]
    labels[strays] = labels.max() + 1 + _of_sample(vectors[strays])
    placed = labels >= 0
    if not placed.all():
        labels[~placed], _ = _nearest(centres(vectors[placed], labels[placed]), vectors[~placed])
    return labels


def centres(vectors: Array, labels: Array) -> Array:
    """For each label from 0 to the highest, the direction of its vectors' mean."""
    return unit(_sums(vectors, labels))


def silhouette(vectors: Array, labels: Array) -> float:
    """The mean of (b − a) / max(a, b), by cosine distance. With one cluster, it is 0.

    a is a unit vector's mean distance to the others of its cluster, and b that to the nearest
    other cluster. One that is alone scores 0. A mean of cosines is a product with a sum, so no
    two vectors need to be compared.
    """
    sizes, own = np.bincount(labels), (np.arange(len(labels)), labels)
    if len(sizes) < 2:
        return 0.0
    distances = 1 - vectors @ (_sums(vectors, labels) / sizes[:, None].astype(np.float32)).T
    others = sizes[labels] - 1
    a = distances[own] * sizes[labels] / np.maximum(others, 1)
    distances[own] = np.inf
    b = distances.min(axis=1)
    return float(np.mean((others > 0) * (b - a) / np.maximum(a, b).clip(min=1e-6)))


def _of_sample(vectors: Array) -> Array:
    if len(vectors) < 2:
        return np.zeros(len(vectors), int)
    bursts = _cut(_tree(vectors), BURST_COSINE)
    if not bursts.any():
        return bursts
    points = centres(vectors, bursts)
    tree = _tree(_contexts(points))
    cuts = [_cut(tree, cosine) for cosine in CUTS]
    # Not of the contexts: they are so tight that the parts of one subject would score well too.
    scores = np.array([silhouette(points, labels) for labels in cuts])
    return np.asarray(cuts[np.argmax(scores >= scores.max() - SILHOUETTE_SLACK)][bursts])


def _contexts(vectors: Array) -> Array:
    """Among these vectors alone. The stored ones are drawn to bursts, and past any filter."""
    links, changed = linking.link(vectors, None, partial(neighbours.scan, vectors))
    # The last place holds the farthest link, by which mutual ones are told. So empty the first.
    for table in (links.rows, links.cosines):
        table[:] = np.roll(table, -LINKS, axis=1)
    links.cosines[:, :-LINKS] = -1
    return unit(linking.contexts(vectors, links, changed, None))


def _tree(vectors: Array) -> Array:
    distances = 1 - squareform(vectors @ vectors.T, checks=False)
    return np.asarray(linkage(distances.clip(min=0), "average"))


def _cut(tree: Array, cosine: float) -> Array:
    return np.asarray(fcluster(tree, 1 - cosine, "distance") - 1, int)


def _sums(vectors: Array, labels: Array) -> Array:
    count = len(labels)
    return np.asarray(csr_array((np.ones(count, np.float32), (labels, np.arange(count)))) @ vectors)


def _nearest(targets: Array, vectors: Array) -> tuple[Array, Array]:
    """For each vector, the place of its nearest target, and their cosine."""
    places = np.concatenate([(some @ targets.T).argmax(axis=1) for some in chunks(vectors)])
    return places, np.einsum("ij,ij->i", vectors, targets[places])
