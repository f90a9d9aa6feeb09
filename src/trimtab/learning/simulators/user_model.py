"""The adversarial user model: which item a user takes from a page, and what follows.

After Chen et al., "Generative Adversarial User Model for Reinforcement Learning Based
Recommendation System", 2019. A reward r tells real choices from those of a generator φ:

    min_r max_φ  E_φ r(s, a) − R(φ)/η − r(s, a_true)

An *option* is taking nothing, whose reward is 0, or one of the slots. η is 1.
"""

from collections.abc import Callable
from typing import Literal

import torch
from torch import Tensor, nn

from trimtab.data.episodes import Observation, World
from trimtab.data.episodes.world import NO_ITEM
from trimtab.learning.layers import mlp
from trimtab.learning.simulators.pairs import Pairs, StateEncoder

Regulariser = Literal["entropy", "squared"]

_NEVER = -1e4
REGULARISERS: dict[str, Callable[[Tensor], Tensor]] = {
    "entropy": lambda chances: torch.xlogy(chances, chances).sum(-1),
    "squared": lambda chances: chances.square().sum(-1),
}


def inner_value(rewards: Tensor, chances: Tensor, regulariser: str, eta: float = 1) -> Tensor:
    """What the generator maximises. Under the entropy, softmax(η·r) does so."""
    return (chances * rewards).sum(-1) - REGULARISERS[regulariser](chances) / eta


def shares_taken(taken: Tensor) -> Tensor:
    """`[step, option]`. Several items taken from one page share its one choice."""
    options = torch.cat([~taken.any(-1, keepdim=True), taken], dim=-1).float()
    return options / options.sum(-1, keepdim=True)


class Chooser(nn.Module):
    """Its forward pass gives each candidate's appeal, wherever on the page it may stand."""

    def __init__(self, world: World) -> None:
        super().__init__()
        self.slots = nn.Parameter(torch.zeros(world.slots))

    def options(self, shown: Observation) -> Tensor:
        """`[step, option]`: rewards, or logits."""
        appeal = (self(shown) + self.slots).masked_fill(~shown.offered, _NEVER)
        return nn.functional.pad(appeal, (1, 0))

    def losses(self, shown: Observation, shares: Tensor) -> Tensor:
        """The log-loss, which is also the minimax objective under the entropy."""
        return -(shares * self.options(shown).log_softmax(-1)).sum(-1)


class Reward(Chooser):
    def __init__(self, world: World, encoder: StateEncoder, hidden: int) -> None:
        super().__init__(world)
        self.pairs, self.head = Pairs(world, encoder, hidden), mlp([hidden, hidden, 1])

    def forward(self, seen: Observation) -> Tensor:
        return self.head(self.pairs(seen)[1])[..., 0]

    @torch.no_grad()
    def start_at(self, shown: Observation, shares: Tensor) -> None:
        """Each slot's odds in the log, which a small log has too few updates to find."""
        passed = shares[:, 0] @ shown.offered.float()
        self.slots.copy_(((shares[:, 1:].sum(0) + 0.5) / (passed + 0.5)).log())

    @torch.no_grad()
    def scale(self, factor: float) -> None:
        for weights in (self.slots, *self.head[-1].parameters()):
            weights.mul_(factor)


class Logistic(Chooser):
    """The rival: linear in the item's ID and features, the user's, the mean of the recent items'
    features, and the products of the item's features with those."""

    traits: Tensor

    def __init__(self, world: World) -> None:
        super().__init__(world)
        self.register_buffer("traits", torch.tensor(world.traits), persistent=False)
        features = len(world.item_features)
        self.bias = nn.Parameter(torch.zeros(world.codes))
        self.weights = nn.Parameter(
            torch.zeros(1 + len(world.user_features) + features, 1 + features)
        )

    def forward(self, seen: Observation) -> Tensor:
        known = (seen.recent != NO_ITEM).sum(1, keepdim=True).clamp(min=1)
        state = torch.cat([seen.user, self.traits[seen.recent].sum(1) / known], dim=-1)
        taste = self.weights[0] + state @ self.weights[1:]
        return self.bias[seen.items] + taste[:, :1] + (seen.features * taste[:, None, 1:]).sum(-1)


class Consequences(nn.Module):
    """`[step, option, 2]`: the step's standardised reward, and the logit of leaving after it.

    They are not in the paper, whose users never leave and whose reward is r itself.
    """

    def __init__(self, world: World, encoder: StateEncoder, hidden: int) -> None:
        super().__init__()
        self.pairs = Pairs(world, encoder, hidden)
        self.of_nothing, self.of_pair = nn.Linear(hidden, 2), nn.Linear(hidden, 2)
        self.of_item = nn.Linear(self.pairs.width, 2, bias=False)
        for layer in (self.of_nothing, self.of_pair):
            nn.init.zeros_(layer.weight)

    def forward(self, seen: Observation) -> Tensor:
        context, pairs = self.pairs(seen)
        taking = self.of_pair(pairs) + self.of_item(self.pairs.items(seen))
        return torch.cat([self.of_nothing(context)[:, None], taking], dim=1)

    @torch.no_grad()
    def start_at(self, shares: Tensor, rewards: Tensor, left: Tensor) -> None:
        """The log's means, so that a rare event need not be found by descent."""
        for layer, share in ((self.of_nothing, shares[:, 0]), (self.of_pair, 1 - shares[:, 0])):
            count = share.sum() + 1
            layer.bias[0] = share @ rewards / count
            layer.bias[1] = ((share @ left + 0.5) / count).logit()
