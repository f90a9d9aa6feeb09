"""From an observation to a hidden layer for the user's state, and one for each candidate in it."""

from typing import Literal

import numpy as np
import torch
from torch import Tensor, nn

from trimtab.arrays import Ints
from trimtab.data.episodes import Observation, World
from trimtab.data.episodes.world import EMPTY_SLOT, NO_ITEM

StateEncoder = Literal["positions", "lstm"]

_EMBEDDING = 8
_WEIGHT_COLUMNS = 4
_MEMORY = 32


class PositionWeights(nn.Module):
    """vec(ELU(F·W + B)): a few weighted sums of the recent items, with a weight for each age."""

    def __init__(self, width: int, recent: int) -> None:
        super().__init__()
        decays = torch.linspace(0.3, 1, _WEIGHT_COLUMNS) ** torch.arange(recent)[:, None]
        self.weights = nn.Parameter(decays / decays.sum(0))
        self.bias = nn.Parameter(torch.zeros(width, _WEIGHT_COLUMNS))
        self.size = width * _WEIGHT_COLUMNS

    def forward(self, past: Tensor) -> Tensor:
        return nn.functional.elu(past.mT @ self.weights + self.bias).flatten(1)


class Lstm(nn.Module):
    def __init__(self, width: int, recent: int) -> None:
        super().__init__()
        self.cells, self.size = nn.LSTM(width, _MEMORY, batch_first=True), _MEMORY

    def forward(self, past: Tensor) -> Tensor:
        return self.cells(past.flip(1))[0][:, -1]


class Pairs(nn.Module):
    """An item is its features and an embedding of its ID, which is zero for an unseen one."""

    traits: Tensor

    def __init__(self, world: World, encoder: StateEncoder, hidden: int) -> None:
        super().__init__()
        self.register_buffer("traits", torch.tensor(world.traits), persistent=False)
        self.embedding = nn.Embedding(world.codes, _EMBEDDING, padding_idx=NO_ITEM)
        self.embedding.weight.data *= 0.1
        self.width = len(world.item_features) + _EMBEDDING
        self.history = (Lstm if encoder == "lstm" else PositionWeights)(self.width, world.recent)
        self.state = nn.Linear(len(world.user_features) + self.history.size, hidden + self.width)
        self.item = nn.Linear(2 * self.width, hidden)

    def items(self, seen: Observation) -> Tensor:
        return torch.cat([seen.features, self.embedding(seen.items)], dim=-1)

    def forward(self, seen: Observation) -> tuple[Tensor, Tensor]:
        """`[user, hidden]` and `[user, candidate, hidden]`."""
        past = torch.cat([self.traits[seen.recent], self.embedding(seen.recent)], dim=-1)
        state = self.state(torch.cat([seen.user, self.history(past)], dim=-1))
        context, taste, items = state[:, self.width :], state[:, : self.width], self.items(seen)
        # A layer of sums is slow to learn that a taste multiplies a feature.
        pairs = self.item(torch.cat([items, items * taste[:, None]], dim=-1)) + context[:, None]
        return context.relu(), pairs.relu()


def on_show(seen: Observation, slates: Ints, world: World) -> Observation:
    """With the slates' items as the only candidates, slot by slot."""
    items, filled = seen.shown(slates), slates != EMPTY_SLOT
    features = world.traits[items]
    if world.candidates:
        features = seen.features[np.arange(len(slates))[:, None], slates] * filled[..., None]
    return seen._replace(items=items, features=features, offered=filled)
