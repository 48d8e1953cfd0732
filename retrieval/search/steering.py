"""Relevance feedback: one order from the scores against several good and bad examples."""

import numpy as np

from nearpix.index.arrays import Array

# Like images have almost the same context. With less, a good and a bad one among them would get
# huge opposite weights. It was chosen on Caltech-101 and SIMPLIcity, where 0.2 to 0.5 do alike.
RIDGE = 0.3


def combine(scores: Array, among: Array, good: int) -> Array:
    """The weighted sum of `scores` that gives the first `good` examples 1, and the others 0.

    `scores` is (examples, images), and `among` is the examples' scores against each other. This
    is kernel ridge regression: ten examples that say the same thing count once, and a bad one
    takes away just what sets it apart from the good ones.
    """
    # A bad example that is far already must still lose something.
    wanted = np.where(np.arange(len(among)) < good, 1, np.minimum(among[0] - 0.2, 0))
    weights = np.linalg.lstsq(among + RIDGE * np.eye(len(among)), wanted)[0]
    steered = weights @ scores
    # The query still finds itself first.
    return np.where(scores[0] == 1, 1, 0.999 * steered / max(1, steered.max()))
