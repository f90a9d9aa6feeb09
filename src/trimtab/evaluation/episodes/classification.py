"""Rank Q-functions without propensities, by how well they pick out the episodes that succeeded.

After Irpan et al., "Off-Policy Evaluation via Off-Policy Classification", 2019, with a class prior
of 1. Episodes count equally, whatever their length. No score here is the value of a policy.
"""

import numpy as np

from trimtab.arrays import Floats, Ints, Mask


def soft_opc(values: Floats, lengths: Ints, succeeded: Mask) -> float:
    """The mean Q of the logged choices in successes, less that in all. It grows with Q's scale."""
    return float(_contrast(lengths, succeeded) @ values)


def opc(values: Floats, lengths: Ints, succeeded: Mask) -> float:
    """The most, over thresholds b, of P(Q > b | success) − P(Q > b)."""
    _, levels = np.unique(-values, return_inverse=True)  # a threshold cannot part equal values
    above = np.bincount(levels, _contrast(lengths, succeeded)).cumsum()
    return float(above[:-1].max(initial=0))


def td_error(
    values: Floats,
    best: Floats,
    rewards: Floats,
    lengths: Ints,
    discount: float = 1.0,
    ended: Mask | bool = True,
) -> float:
    """The mean squared Bellman error. `best` is each step's Q of the slate that it would choose.

    The last step of an episode that has not `ended` has no known sequel, and does not count.
    """
    following = np.append(best[1:], 0)
    following[lengths.cumsum() - 1] = np.where(ended, 0, np.nan)
    return float(np.nanmean(np.square(rewards + discount * following - values)))


def _contrast(lengths: Ints, succeeded: Mask) -> Floats:
    """Each step's weight among the successes, less its weight among all."""
    if not succeeded.any():
        raise ValueError("no episode succeeded")
    return np.repeat((succeeded / succeeded.sum() - 1 / len(lengths)) / lengths, lengths)
