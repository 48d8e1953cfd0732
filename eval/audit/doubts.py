"""Which labels are likely wrong, from what the other images' labels say of each image.

Two witnesses score every class for an image, and neither sees that image's own label: linear
discriminant analysis, which is good with few examples, and the nearest neighbours, which are good
when a class has several looks. A softmax of their weighted sum is the chance p of each true class.
A label is taken to be a slip with chance ε, and then to be any other of the C classes, so

    P(label is wrong) = ε′·(1 − p) / ((1 − ε)·p + ε′·(1 − p)),   ε′ = ε / (C − 1)

where p is that of the given class. The two weights are those that make the given labels likeliest.
A set whose classes the vectors cannot tell apart is not judged at all.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import bdtr, expit, logsumexp

from nearpix.index.arrays import Array, chunks
from nearpix.retrieval.search.context import Links

SLIP_RATE = 0.02  # ε
FEWEST_IN_CLASS = 4  # A smaller class has too few others to say what it looks like.
RIVALS = 10  # Only this many other classes are kept for an image, which bounds the memory.
SHRINKAGE = 1.0  # This share of the mean variance within classes is added on each axis.
_NEIGHBOUR_REACH = 0.3  # A neighbour's vote falls by e for each such step down in cosine.
_VOTE_FLOOR = 0.02  # No vote at all makes a class unlikely, but not impossible.
_SLIP_MARGIN, _MOST_SLIPS = 2, 0.35
_LUCK = 0.02  # Labels that agree with the vectors as often as luck may are not judged.
_MOST_FITTED = 5000  # Two weights need no more images than this.


@dataclass(frozen=True)
class Doubts:
    """For each image, the chance that its label is wrong, and the likeliest other class.

    An image that could not be judged has the chance 0 and the class −1.
    """

    chance: Array
    likelier: Array


def judge(vectors: Array, links: Links, labels: Array, rate: float = SLIP_RATE) -> Doubts:
    """Judge every label.

    Args:
        vectors: One row for each image.
        links: Each image's nearest others. A place with cosine −1 is empty.
        labels: Each image's class, from 0. An image with −1 is not judged and has no say.
        rate: ε.
    """
    result = Doubts(np.zeros(len(labels)), np.full(len(labels), -1))
    sizes = np.bincount(labels + 1, minlength=2)
    classes = np.flatnonzero(sizes[1:] >= FEWEST_IN_CLASS)
    if len(classes) < 2:
        return result
    is_judged = np.isin(labels, classes)
    judged, own = np.flatnonzero(is_judged), np.searchsorted(classes, labels[is_judged])
    contenders, scores = _discriminants(vectors[judged], own)
    contradicted = _contradicted(scores[:, :-1])
    is_luck = bdtr(contradicted.sum(), len(contradicted), 0.5) > _LUCK
    if is_luck or contradicted.mean() > _MOST_SLIPS:
        return result
    contenders, others = classes[contenders], len(classes) - 1
    votes = _votes(labels[links.rows[judged]], links.cosines[judged], contenders)
    # The last column stands for all the classes that are no rivals, and has no votes.
    votes = np.pad(votes, ((0, 0), (0, 1)), constant_values=np.log(_VOTE_FLOOR))
    counts = np.append(np.ones(contenders.shape[1]), max(others - RIVALS, 0))
    evidence = np.stack([scores, votes], axis=-1)
    fitted = evidence[:: 1 + len(evidence) // _MOST_FITTED]
    logits = evidence @ _weights(fitted, counts, rate + contradicted.mean())
    against = logsumexp(logits[:, 1:], axis=1, b=counts[1:]) - logits[:, 0]
    result.chance[judged] = expit(against + np.log(rate / others / (1 - rate)))
    result.likelier[judged] = contenders[np.arange(len(judged)), 1 + logits[:, 1:-1].argmax(axis=1)]
    return result


def _discriminants(vectors: Array, labels: Array) -> tuple[Array, Array]:
    """Each image's own class and then its best rivals; their scores, and then the rest's mean.

    A score is minus half the squared Mahalanobis distance to the class's mean. The image is left
    out of its own class's mean, and out of the covariance by the Sherman–Morrison formula. In a
    small set, a wrong label would otherwise whiten away the very axis that gives it away.
    """
    sizes, means = np.bincount(labels), np.zeros((labels.max() + 1, vectors.shape[1]), np.float32)
    np.add.at(means, labels, vectors)
    means /= sizes[:, None]
    offsets = vectors - means[labels]
    variances, axes = np.linalg.eigh(offsets.T @ offsets / len(offsets))
    whitening = axes / np.sqrt(variances.clip(min=0) + SHRINKAGE * variances.mean() + 1e-9)
    centres, rivals = means @ whitening, min(RIVALS, len(means) - 1)
    contenders, scores = [], []
    for some in chunks(np.arange(len(vectors))):
        points, own = vectors[some] @ whitening, labels[some, None]
        squares = (points**2).sum(1)[:, None] - 2 * points @ centres.T + (centres**2).sum(1)
        offset, growth = points - centres[own[:, 0]], sizes[own] / (sizes[own] - 1)
        along = (points * offset).sum(axis=1, keepdims=True) - offset @ centres.T
        squares += along**2 / (len(vectors) / growth - (offset**2).sum(axis=1, keepdims=True))
        to_own = np.take_along_axis(squares, own, 1) * growth**2
        total = squares.sum(axis=1, keepdims=True) - np.take_along_axis(squares, own, 1)
        np.put_along_axis(squares, own, np.inf, 1)
        best = np.argpartition(squares, rivals - 1, axis=1)[:, :rivals]
        contenders.append(np.hstack([own, best]))
        to_rivals = np.take_along_axis(squares, best, 1)
        to_rest = (total - to_rivals.sum(axis=1, keepdims=True)) / max(len(means) - 1 - rivals, 1)
        scores.append(-0.5 * np.hstack([to_own, to_rivals, to_rest]))
    return np.concatenate(contenders), np.concatenate(scores)


def _contradicted(scores: Array) -> Array:
    """For the half of the images whose best class leads by most, whether it is not their own."""
    lead = np.diff(np.sort(scores, axis=1)[:, -2:])[:, 0]
    return np.asarray(scores[lead >= np.median(lead)].argmax(axis=1) > 0)


def _votes(theirs: Array, cosines: Array, contenders: Array) -> Array:
    """The log of each contender's share of the neighbours' votes. `theirs` are their labels."""
    weights = np.exp(cosines / _NEIGHBOUR_REACH) * (theirs >= 0) * (cosines > -1)
    weights /= weights.sum(axis=1, keepdims=True) + 1e-12
    shares = [(weights * (theirs == one[:, None])).sum(axis=1) for one in contenders.T]
    return np.asarray(np.log(np.column_stack(shares) + _VOTE_FLOOR))


def _weights(evidence: Array, counts: Array, rate: float) -> Array:
    """The witnesses' weights by maximum likelihood. The given class is the first contender.

    Slips beyond those that the fit expects would pass for overlap between the classes, and weaken
    every accusation. So it expects generously more than the `rate`.
    """
    slips = min(_SLIP_MARGIN * (rate + 1 / len(evidence)), _MOST_SLIPS)

    def surprise(weights: Array) -> float:
        logits = evidence @ weights
        given = np.exp(logits[:, 0] - logsumexp(logits, axis=1, b=counts))
        likelihood = (1 - slips) * given + slips / counts[1:].sum() * (1 - given)
        # Where classes do not overlap, the labels say little of the weights. Theory says 1.
        return float(np.square(weights - 1).sum() - np.log(likelihood).sum())

    return np.asarray(minimize(surprise, [0.3, 1], bounds=[(0, None)] * 2).x)
