"""Correct a fitted predictor's logits, so that its predictions add up to the outcomes again."""

from collections.abc import Mapping
from typing import Self

import numpy as np
from scipy.special import expit

from trimtab.arrays import Floats, Ints, Mask
from trimtab.data.config import Section
from trimtab.prediction.predictor import Observed

_STEPS = 50
_SLOPE_PRIOR, _SHIFT_PRIOR = 50.0, 1.0
"""Precisions that keep a slope near 1, and a segment's shift near 0, while rows are few."""


class Correction(Section, frozen=True):
    """logit → slope × logit + shift + the shifts of the segments that a row is in."""

    slope: float = 1.0
    shift: float = 0.0
    segments: dict[str, float] = {}

    @classmethod
    def fit(
        cls,
        logits: Floats,
        observed: Observed,
        weights: Floats,
        segments: Mapping[str, Mask],
        unseen: Ints,
        is_logistic: bool,
    ) -> Self:
        """Outcomes are in the predictor's unit. Overconfidence shows only on rows that it was not
        fitted on, so the slope comes from those `unseen`; the shifts need all the rows there are.
        """
        rates, ones = observed.outcomes / observed.exposures, np.ones(len(logits))
        weights = weights / weights[rates > 0].mean() * observed.exposures
        own, design = logits[unseen], np.column_stack([ones, logits])[unseen]
        priors = np.array([1e-3, _SLOPE_PRIOR])
        slope = 1 + _regress(own, design, rates[unseen], weights[unseen], priors, is_logistic)[1]
        design = np.column_stack([ones, *segments.values()])
        priors = np.array([1e-3, *[_SHIFT_PRIOR] * len(segments)])
        shift, *own = _regress(slope * logits, design, rates, weights, priors, is_logistic).tolist()
        return cls(float(slope), shift, dict(zip(segments, own, strict=True)))

    def applied(self, logits: Floats, segments: Mapping[str, Mask]) -> Floats:
        logits = self.slope * logits + self.shift
        for name, shift in self.segments.items():
            logits += shift * segments[name]
        return logits


def rates_of(logits: Floats, is_logistic: bool) -> Floats:
    return expit(logits) if is_logistic else np.exp(np.minimum(logits, 30))


def _regress(
    offsets: Floats,
    design: Floats,
    rates: Floats,
    weights: Floats,
    priors: Floats,
    is_logistic: bool,
) -> Floats:
    """Logistic or Poisson regression by Newton's method, in steps of bounded size."""
    found = np.zeros(design.shape[1])
    for _ in range(_STEPS):
        means = rates_of(offsets + design @ found, is_logistic)
        spreads = weights * means * (1 - means if is_logistic else 1)
        gradient = design.T @ (weights * (rates - means)) - priors * found
        step = np.linalg.solve((design.T * spreads) @ design + np.diag(priors), gradient)
        found += step / max(np.abs(step).max(), 1)
        if np.abs(step).max() < 1e-8:
            break
    return found
