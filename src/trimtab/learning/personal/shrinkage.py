"""Regression in which most coefficients are zero, unless the data insists."""

import numpy as np

from trimtab.arrays import Floats

_EVIDENCE = 3.0
"""A doubtful coefficient is kept once its squared z-score is above this."""
_ROUNDS = 12
_PRUNED = 1e9


def shrunk(information: Floats, moments: Floats, spreads: Floats) -> tuple[Floats, Floats]:
    """The posterior mean and covariance under a normal likelihood, with XᵀX and Xᵀy as given.

    `spreads` has each coefficient's prior standard deviation, or NaN for one that is doubtful. Its
    prior is then found from the data, by automatic relevance determination (MacKay, 1992).
    """
    doubtful = np.isnan(spreads)
    precision = np.where(doubtful, 25.0, spreads**-2.0)
    for _ in range(_ROUNDS if doubtful.any() else 1):
        covariance = np.linalg.inv(information + np.diag(precision))
        mean = covariance @ moments
        determined = np.maximum(1 - precision * np.diag(covariance), 1e-12)
        wanted = _EVIDENCE * determined / np.maximum(np.square(mean), determined / _PRUNED)
        precision = np.where(doubtful, np.maximum(wanted, 1.0), precision)
    return mean, covariance
