"""A Dirichlet process mixture with mean shift (Zhou, Wang and Schaefer, section 4.2).

The process finds how many classes the image needs. A Markov random field then draws each pixel
to the class that is densest around it (Eq. 28). The chapter samples the model by Gibbs's method,
on histograms. Here it is fitted variationally, to the colours that mean shift finds.
"""

import warnings

import numpy as np
from scipy.special import softmax
from sklearn.exceptions import ConvergenceWarning
from sklearn.mixture import BayesianGaussianMixture

from nearpix.index.arrays import Array
from nearpix.retrieval.segmenters import mean_shift
from nearpix.retrieval.segmenters.sizes import shrunk

PIXELS = 150 * 100
CONCENTRATION = 0.01  # The process's α. The less it is, the fewer the classes.
SPREAD = 2.5  # The least deviation of a class's colours, in 8-bit CIELUV.
BANDWIDTH, COUPLING = 4.0, 8.0  # The field's kernel in pixels, and its weight against colour.
_SAMPLES, _FITTING_ROUNDS, _FIELD_ROUNDS = 500, 60, 6
_LEAST_PROBABILITY = 1e-6


def dirichlet(rgb: Array, regions: int) -> Array:
    """Label each pixel of `rgb` by its class, of which there are at most `regions`."""
    mean_shift.check_classes(regions)
    modes = mean_shift.modes(shrunk(rgb, PIXELS))
    colours = modes.reshape(-1, 3).astype(float)
    sample = np.random.default_rng(0).choice(colours, _SAMPLES)
    mixture = BayesianGaussianMixture(
        n_components=min(regions, len(np.unique(sample, axis=0))),
        weight_concentration_prior_type="dirichlet_process",
        weight_concentration_prior=CONCENTRATION,
        covariance_prior=np.cov(sample.T) + SPREAD**2 * np.eye(3),
        reg_covar=SPREAD**2,
        max_iter=_FITTING_ROUNDS,
        tol=0.1,
        random_state=0,
    )
    # A fit that is still creeping when its rounds run out already has its classes.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        mixture.fit(sample)
    beliefs = mixture.predict_proba(colours).T.reshape(-1, *modes.shape[:2]).astype(np.float32)
    evidence = np.log(beliefs + _LEAST_PROBABILITY)
    for _ in range(_FIELD_ROUNDS):
        beliefs = softmax(evidence + COUPLING * mean_shift.blurred(beliefs, BANDWIDTH), axis=0)
    return mean_shift.likeliest(beliefs, rgb)
