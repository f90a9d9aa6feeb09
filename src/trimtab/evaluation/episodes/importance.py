"""Sequential importance sampling: each reward is weighted by the choices up to it.

After Precup, Sutton and Singh, "Eligibility Traces for Off-Policy Policy Evaluation", 2000.
"""

from dataclasses import dataclass

import numpy as np

from trimtab.arrays import Floats, Ints
from trimtab.evaluation.clusters import Clusters
from trimtab.evaluation.estimate import Estimate

_HEAVIEST = 1e100
"""Keeps squares finite. A weight this large has long made the effective size 1."""


@dataclass(frozen=True)
class Sampled:
    per_decision: Estimate
    """Unbiased."""
    weighted: Estimate
    """Normalised at each step: consistent, and far steadier."""
    effective_size: float
    """In episodes, at the step where it is least."""
    largest_weight: float
    mean_weight: Estimate
    """Of whole episodes: 1 if the propensities are right and cover all that the policy does."""


def importance_sampled(
    ratios: Floats, rewards: Floats, lengths: Ints, clusters: Clusters, discount: float = 1.0
) -> Sampled:
    """`ratios` has each step's new over logged chance, and `clusters` the episodes' users.

    An episode that is over keeps its weight and earns nothing.
    """
    firsts, count = lengths.cumsum() - lengths, len(lengths)
    weights, earned, influence = np.ones(count), np.zeros(count), np.zeros(count)
    value, effective, largest = 0.0, float(count), 0.0
    for step in range(lengths.max()):
        live, gains = np.flatnonzero(lengths > step), np.zeros(count)
        weights[live] = np.minimum(weights[live] * ratios[firsts[live] + step], _HEAVIEST)
        if not (total := weights.sum()) > 1 / _HEAVIEST:
            value, effective = np.nan, 0.0
            break
        gains[live] = discount**step * weights[live] * rewards[firsts[live] + step]
        mean = gains.sum() / total
        earned += gains
        influence += (gains - mean * weights) / total
        value, largest = value + mean, max(largest, weights.max())
        effective = min(effective, total**2 / (weights @ weights))
    ones, spread = np.ones(count), clusters.total(influence)
    return Sampled(
        clusters.mean(earned, ones),
        Estimate(float(value), spread.influence, spread.clusters),
        float(effective),
        float(largest),
        clusters.mean(weights, ones),
    )
