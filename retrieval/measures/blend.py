"""One measure of each family, averaged."""

import numpy as np

from nearpix.index.arrays import Array
from nearpix.retrieval.measures.hausdorff import modified_hausdorff
from nearpix.retrieval.measures.mahalanobis import mahalanobis
from nearpix.retrieval.measures.sets import Sets
from nearpix.retrieval.measures.tolerance import tnm
from nearpix.retrieval.measures.whole import cosine, histogram


def blend(x: Sets, ys: Sets, epsilon: float) -> Array:
    """The mean of modified Hausdorff, Mahalanobis, tNM, histogram and cosine nearness."""
    members = (modified_hausdorff, mahalanobis, tnm, histogram, cosine)
    return np.asarray(np.mean([measure(x, ys, epsilon) for measure in members], axis=0))
