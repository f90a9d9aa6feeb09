"""A Q-network for each slot, so that a slate of k costs k passes over the candidates.

a_j = argmax_a Q_j(s, a_1 … a_{j−1}, a)
"""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from trimtab.arrays import Floats
from trimtab.data.episodes import Observation, World
from trimtab.data.episodes.world import EMPTY_SLOT
from trimtab.learning.simulators.pairs import Pairs

Stage = Callable[[int, Tensor], Tensor]
"""From a slot, and marks on the candidates in the slots above, to `[user, candidate]` values."""

_ABSENT = -1e30
_STEP = 1e-3
"""Between the scores of a slate's items, to keep their order."""


def cascade(stage: Stage, offered: Tensor, slots: int) -> tuple[Tensor, Tensor]:
    """The slates, and the candidates' values for the last slot."""
    places, free, slates = torch.arange(offered.shape[1], device=offered.device), offered, []
    for slot in range(slots):
        values = stage(slot, offered & ~free)
        best = values.masked_fill(~free, _ABSENT).argmax(1, keepdim=True)
        slates.append(torch.where(free.any(1, keepdim=True), best, EMPTY_SLOT))
        free = free & (places != best)
    return torch.cat(slates, dim=1), values


class CascadeNetworks(nn.Module):
    """They share the first layers and the state's value, and each adds its slot's advantage."""

    units: Tensor
    """The usual return, and the spread and usual size of a step's reward."""

    def __init__(self, world: World, hidden: int) -> None:
        super().__init__()
        self.pairs, self.slots = Pairs(world, "positions", hidden), world.slots
        self.state, self.item = nn.Linear(hidden, 1), nn.Linear(hidden, hidden)
        self.above = nn.ModuleList(nn.Linear(hidden, hidden) for _ in range(world.slots))
        self.heads = nn.ModuleList(nn.Linear(hidden, 1) for _ in range(world.slots))
        self.register_buffer("units", torch.tensor([0.0, 1.0, 1.0]))

    def stages(self, seen: Observation) -> Stage:
        context, pairs = self.pairs(seen)
        state, items = self.state(context), self.item(pairs)

        def stage(slot: int, marks: Tensor) -> Tensor:
            above = self.above[slot](marks[:, None].float() @ pairs)
            advantage = self.heads[slot]((items + above).relu())[..., 0]
            return self.units[0] + self.units[1] * (state + advantage)

        return stage

    def forward(self, shown: Observation) -> Tensor:
        """`[user, slot]`: each Q_j, where the candidates are a slate's items in order."""
        stage, places = self.stages(shown), torch.arange(self.slots, device=self.units.device)
        values = [stage(j, shown.offered & (places < j))[:, j] for j in range(self.slots)]
        return torch.stack(values, dim=1)

    def best_values(self, seen: Observation) -> Tensor:
        """Q_k of the greedy slate."""
        stage, found = self.stages(seen), []

        def noting(slot: int, marks: Tensor) -> Tensor:
            found.append(stage(slot, marks))
            return found[-1]

        slates = cascade(noting, seen.offered, self.slots)[0]
        values = torch.stack(found, dim=1).gather(2, slates.clamp(min=0)[..., None])[..., 0]
        return last_filled(values, slates != EMPTY_SLOT)


class SlateScores(nn.Module):
    """What the server ranks by, in units that give a campaign's cost a meaning.

    Weighted by exposure, the slate's scores add up to a usual step's reward. Any other item, put
    in the last slot, takes from that sum the Q that it loses there.
    """

    def __init__(self, q: CascadeNetworks, exposure: Floats) -> None:
        super().__init__()
        self.q, self.whole, self.last = q, float(exposure.sum()), float(exposure[exposure > 0][-1])

    def forward(self, seen: Observation) -> Tensor:
        slates, values = cascade(self.q.stages(seen), seen.offered, self.q.slots)
        marks = slates[:, None] == torch.arange(values.shape[1], device=values.device)[:, None]
        ranks = (marks * torch.arange(self.q.slots, 0, -1).to(values)).sum(-1)
        lost = (values * marks[..., -1]).sum(1, keepdim=True) - values
        share = self.q.units[2] / self.whole * (1 + _STEP * ranks)
        return (share - lost * (ranks == 0) / self.last)[..., None]


def last_filled(values: Tensor, filled: Tensor) -> Tensor:
    places = torch.arange(filled.shape[1], device=filled.device)
    return values.gather(1, (places * filled).amax(1, keepdim=True))[:, 0]
