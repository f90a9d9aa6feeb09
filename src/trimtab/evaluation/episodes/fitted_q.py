"""Fitted Q evaluation (Le, Voloshin and Yue, 2019), with a Q that is linear in given features.

Each round regresses r + discount · Q(next state, the policy's choice) on the logged choice. With
least squares the rounds have a closed-form limit, and so has its sampling error.
"""

from dataclasses import dataclass

import numpy as np

from trimtab.arrays import Floats, Ints
from trimtab.evaluation.clusters import Clusters
from trimtab.evaluation.estimate import Estimate

_RIDGE = 1e-6
_AT_ONCE = 16_384
_SETTLES = 1 - 1e-6


@dataclass(frozen=True)
class Fitted:
    value: Estimate
    """NaN if the rounds diverge. Its error is that of sampling alone, never of a wrong model."""
    effective_size: float
    """The value is a weighted sum of the logged rewards. This is in steps, by those weights."""
    unlike: float
    """The share of the policy's choices on which the log weighs less than one step would."""


def fitted_q(
    logged: Floats,
    chosen: Floats,
    rewards: Floats,
    lengths: Ints,
    clusters: Clusters,
    discount: float = 1.0,
) -> Fitted:
    """Both matrices have a row a step: the features with the logged choice, and the policy's."""
    firsts, ones = lengths.cumsum() - lengths, np.ones(len(lengths))
    carried = np.full(len(rewards), discount)
    carried[firsts + lengths - 1] = 0
    following = np.minimum(np.arange(len(rewards)) + 1, len(rewards) - 1)
    parts = [slice(at, at + _AT_ONCE) for at in range(0, len(rewards), _AT_ONCE)]
    gram, cross = np.zeros((2, logged.shape[1], logged.shape[1]))
    for part in parts:
        rows = logged[part].astype(float)
        gram += rows.T @ rows
        cross += rows.T @ (carried[part, None] * chosen[following[part]])
    gram += _RIDGE * np.diag(gram).mean() * np.eye(len(gram))
    if not np.abs(np.linalg.eigvals(np.linalg.solve(gram, cross))).max() < _SETTLES:
        return Fitted(clusters.mean(ones, ones) * np.nan, 0.0, 0.0)

    def times(matrix: Floats, vector: np.ndarray) -> Floats:
        return np.concatenate([matrix[part] @ vector for part in parts])

    moments = sum(rewards[part] @ logged[part] for part in parts)
    coefficients = np.linalg.solve(gram - cross, moments)
    worth = times(chosen, coefficients)
    errors = rewards + carried * worth[following] - times(logged, coefficients)
    start = chosen[firsts].mean(axis=0, dtype=float)
    weights = times(logged, np.linalg.solve((gram - cross).T, start))
    value = clusters.mean(worth[firsts], ones)
    influence = (
        value.influence + clusters.total(np.add.reduceat(weights * errors, firsts)).influence
    )
    sample = chosen[:: len(chosen) // _AT_ONCE + 1].astype(float)
    leverages = (sample @ np.linalg.inv(gram) * sample).sum(axis=1)
    return Fitted(
        Estimate(value.value, influence, value.clusters),
        float(weights.sum() ** 2 / (weights @ weights or 1)),
        float(np.mean(leverages > 1)),
    )
