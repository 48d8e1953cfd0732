"""The projection, against scikit-learn's decomposition."""

import numpy as np
import pytest
from sklearn.decomposition import TruncatedSVD

from nearpix.retrieval.measures.spaces import LEARNED
from nearpix.retrieval.search.projection import DIMENSIONS, Projection


@pytest.mark.parametrize("rows", [2, 30, 140, 200])
def test_few_rows_and_many_give_the_principal_axes(rows):
    vectors = np.random.default_rng(rows).normal(size=(rows, 450))
    fitted, used = Projection.fit(vectors, LEARNED), min(rows - 1, DIMENSIONS)
    lengths = np.linalg.norm(fitted.axes, axis=0)
    axes = (fitted.axes / lengths)[:, ::-1]
    theirs = TruncatedSVD(used, algorithm="arpack", random_state=0).fit(vectors - fitted.mean)
    assert np.abs(theirs.components_ @ axes) == pytest.approx(np.eye(used, DIMENSIONS), abs=1e-3)
    assert axes.T @ axes == pytest.approx(np.eye(DIMENSIONS), abs=1e-4)
    assert (np.diff(lengths) < 1e-5).all()  # Whitening shrinks the greatest variance most.
