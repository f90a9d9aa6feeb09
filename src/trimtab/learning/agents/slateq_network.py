"""SlateQ's one network: how much each item draws a user, and what taking it is worth."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from trimtab.data.episodes import Observation, World
from trimtab.data.episodes.world import NO_ITEM

_SHRINKAGE = 30.0
_SUREST = 15.0
"""Log-odds. Beyond them, single precision would lose a slate's other items."""


class Appraisal(NamedTuple):
    weights: Tensor
    """`[user, candidate]`: v, the odds of taking the item rather than nothing."""
    gains: Tensor
    """`[user, candidate]`: q − q_0, what taking it adds to the return."""
    skip: Tensor
    """`[user]`: q_0, the return after taking nothing."""


class ItemValues(nn.Module):
    """Returns are `level + unit × output`, so that the layers deal in small numbers."""

    level: Tensor
    unit: Tensor

    def __init__(self, world: World, width: int, reads_recent: bool) -> None:
        super().__init__()
        self.reads_recent = reads_recent
        # A constant input stands in for the bias, since there may be no features.
        self.user = nn.Linear(len(world.user_features) + 1, width, bias=False)
        self.features = nn.Linear(len(world.item_features) + 1, width, bias=False)
        self.items = nn.Embedding(world.codes, width, padding_idx=NO_ITEM)
        self.own = nn.Embedding(world.codes, 2, padding_idx=NO_ITEM)
        self.history = nn.Embedding(world.codes if reads_recent else 1, width, padding_idx=NO_ITEM)
        self.shared = nn.Linear(width, width)
        self.heads, self.skip = nn.Linear(width, 2), nn.Linear(width, 1, bias=False)
        for part in (self.items, self.own, self.history, self.heads, self.skip):
            nn.init.zeros_(part.weight)
        nn.init.zeros_(self.heads.bias)
        self.register_buffer("level", torch.zeros(()))
        self.register_buffer("unit", torch.ones(()))

    def prior(self) -> Tensor:
        """Added to a log's total loss, so that a rare item is judged mostly by its features."""
        tables = self.items.weight, self.own.weight, self.history.weight
        return _SHRINKAGE * torch.stack([table.square().sum() for table in tables]).sum()

    def forward(self, seen: Observation) -> Appraisal:
        state = self.user(pad(seen.user, (0, 1), value=1.0))
        if self.reads_recent:
            fading = 0.7 ** torch.arange(seen.recent.shape[1], device=state.device)
            state = state + (self.history(seen.recent) * fading[:, None]).sum(1)
        items = self.items(seen.items) + self.features(pad(seen.features, (0, 1), value=1.0))
        found = self.heads(self.shared((state[:, None] + items).relu()).relu())
        found = found + self.own(seen.items)
        return Appraisal(
            found[..., 0].clamp(-_SUREST, _SUREST).exp(),
            self.unit * found[..., 1],
            self.level + self.unit * self.skip(state.relu())[:, 0],
        )
