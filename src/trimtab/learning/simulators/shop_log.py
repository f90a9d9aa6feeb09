"""The page views of a log whose weights were drawn, as MAIL learns from them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from trimtab.arrays import Floats, Keys
from trimtab.data.episodes import Episodes
from trimtab.errors import InputError
from trimtab.learning.simulators.fidelity import leavings
from trimtab.learning.simulators.mail import Views

LEAST_VIEWS = 100
_LEAST_VALUES = 10


class ShopLog(NamedTuple):
    """Without views that drew no weights, or after which the log cannot say who left."""

    customers: Tensor
    """Each session's first profile."""
    views: Views
    responses: Tensor
    rewards: Tensor
    users: Keys
    """Of each view."""

    @classmethod
    def of(cls, log: Episodes, weights: Sequence[str], ranges: Tensor) -> "ShopLog":
        drawn, (left, known) = _drawn(log, weights), leavings(log)
        steps = np.flatnonzero(np.isfinite(drawn).all(axis=1) & (known > 0))
        tensor, (low, high), rewards = ranges.new_tensor, ranges, log.reward[steps]
        actions = 2 * (tensor(drawn[steps]) - low) / (high - low) - 1
        pages = steps - log.offsets[log.episode[steps]]
        return cls(
            tensor(log.steps.user[log.offsets[:-1]]),
            Views(tensor(log.steps.user[steps]), actions, tensor(pages)),
            tensor((rewards > 0) + 2 * left[steps]).long(),
            tensor(rewards),
            log.users[log.episode[steps]],
        )


def explored_ranges(log: Episodes, weights: Sequence[str]) -> Tensor:
    """`[2, weight]`: the lowest and highest draws. Refuses a log that cannot teach weights."""
    drawn = _drawn(log, weights)
    usable = np.isfinite(drawn).all(axis=1) & (leavings(log)[1] > 0)
    if (log.reward < 0).any():
        raise InputError(
            "episodes.reward: it must never be negative, as the norm constraint divides it"
        )
    if usable.sum() < LEAST_VIEWS or not log.reward[usable].any():
        raise InputError(
            f"{usable.sum():,} steps drew {', '.join(weights)}. It needs at least {LEAST_VIEWS}, "
            "and a reward among them."
        )
    for name, values in zip(weights, drawn[usable].T, strict=True):
        if (count := len(np.unique(values))) < _LEAST_VALUES:
            raise InputError(
                f"score: '{name}' takes {count} values in the log, too few to learn its effect. "
                "Draw it at random for each request."
            )
    return torch.tensor(np.array([drawn[usable].min(axis=0), drawn[usable].max(axis=0)]))


def _drawn(log: Episodes, weights: Sequence[str]) -> Floats:
    if any(name not in log.extras for name in weights):
        raise InputError("it learns from a log of drawn weights, so name one under [data]")
    return np.column_stack([log.extras[name] for name in weights])
