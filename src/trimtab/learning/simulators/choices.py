"""A log's steps as a user model learns from them, and the fit of its logistic rival."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from trimtab.data.episodes import Observation
from trimtab.learning.simulators.user_model import Logistic

_STEPS_AT_ONCE = 16_384
_ITERATIONS = 60


class Choices(NamedTuple):
    shown: Observation
    shares: Tensor
    rewards: Tensor
    """Standardised."""
    left: Tensor
    known: Tensor
    """1 where the log says whether the user left."""

    def rows(self, which: Tensor | slice) -> "Choices":
        return Choices(self.shown.rows(which), *(part[which] for part in self[1:]))

    @property
    def parts(self) -> list["Choices"]:
        starts = range(0, len(self.rewards), _STEPS_AT_ONCE)
        return [self.rows(slice(start, start + _STEPS_AT_ONCE)) for start in starts]

    def mean(self, loss: Callable[["Choices"], Tensor]) -> float:
        """Of a loss that is itself a mean, with little memory."""
        return sum(loss(part).item() * len(part.rewards) for part in self.parts) / len(self.rewards)


def fit_logistic(model: Logistic, steps: Choices) -> float:
    """With a standard normal prior, by L-BFGS, so that no learning rate holds the rival back."""
    solver = torch.optim.LBFGS(
        model.parameters(), max_iter=_ITERATIONS, history_size=10, line_search_fn="strong_wolfe"
    )

    def added(loss: Tensor) -> float:
        torch.autograd.backward(share := loss / len(steps.rewards))
        return share.item()

    def objective() -> float:
        solver.zero_grad()
        prior = torch.stack([weights.square().sum() for weights in model.parameters()]).sum() / 2
        return added(prior) + sum(added(model.losses(*part[:2]).sum()) for part in steps.parts)

    solver.step(objective)  # type: ignore[no-untyped-call]
    return objective()
