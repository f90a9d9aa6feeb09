"""A softmax at each node of a complete tree. An item's chance is the product along its path."""

from typing import NamedTuple

import numpy as np
import polars as pl
import torch
from torch import Tensor, nn

from trimtab.learning.agents.item_tree import fan_of
from trimtab.recall.index import VECTOR
from trimtab.recall.tree import ITEM, LEVEL

_NEVER = -1e9


class Choices(NamedTuple):
    """The leaves that each user may be shown: all or none, changed by those that are listed."""

    from_all: bool
    leaves: Tensor
    changes: Tensor
    """`[user, listed]`, like `leaves`: 1 adds it, -1 takes it away and 0 is padding."""

    def without(self, leaves: Tensor, is_real: Tensor) -> "Choices":
        return self._replace(
            leaves=torch.cat([self.leaves, leaves[:, None]], 1),
            changes=torch.cat([self.changes, -is_real[:, None].float()], 1),
        )


class TreePolicy(nn.Module):
    """Node `n` of a level has the children `n * fan` and on, and a vector for each."""

    leaf_of: Tensor
    """By item code."""
    code_at: Tensor
    sizes: Tensor
    """`[inner node, child]`: how many items lie beneath."""

    def __init__(self, items: int, depth: int, width: int) -> None:
        super().__init__()
        self.depth, self.fan = depth, fan_of(items, depth)
        self._firsts = np.cumsum([0, *self.fan ** np.arange(depth)]).tolist()
        self.vectors = nn.Parameter(torch.zeros(self._firsts[-1], self.fan, width))
        self.register_buffer("leaf_of", torch.zeros(items + 1, dtype=torch.int64))
        self.register_buffer("code_at", torch.zeros(self.fan**depth, dtype=torch.int64))
        self.register_buffer("sizes", torch.zeros(self._firsts[-1], self.fan))

    def plant(self, leaves: Tensor) -> None:
        self.leaf_of[1:] = leaves
        self.code_at.zero_()[leaves] = torch.arange(1, len(leaves) + 1, device=leaves.device)
        self.sizes.copy_(self.by_node((self.code_at > 0).float()).view(-1, self.fan))

    def point_at(self, vectors: Tensor) -> None:
        """Each node starts from the mean of its items' vectors, which are by code."""
        means = self.by_node(vectors[self.code_at]).view(*self.sizes.shape, -1)
        self.vectors[..., : vectors.shape[1]] = means / self.sizes[..., None].clamp(min=1)

    def by_node(self, of_leaves: Tensor) -> Tensor:
        """Sums over each node's leaves, level by level."""
        counts = [self.fan ** (level + 1) for level in range(self.depth)]
        return torch.cat([torch.unflatten(of_leaves, 0, (count, -1)).sum(1) for count in counts])

    def walk(
        self,
        state: Tensor,
        choices: Choices,
        leaves: Tensor | None = None,
        random: np.random.Generator | None = None,
    ) -> tuple[Tensor, Tensor, Tensor]:
        """To `leaves`, or else to drawn ones: those, their log-chances, and the entropy met.

        Empty and exhausted subtrees have no chance.
        """
        nodes = torch.zeros(len(state), dtype=torch.int64, device=state.device)
        chances, entropy = state.new_zeros(len(state)), state.new_zeros(len(state))
        for level in range(self.depth):
            span, rows = self.fan ** (self.depth - level - 1), nodes + self._firsts[level]
            listed = choices.leaves // span
            changes = choices.changes * (listed // self.fan == nodes[:, None])
            left = (self.sizes[rows] * choices.from_all).scatter_add(1, listed % self.fan, changes)
            if level:
                logits = (self.vectors.index_select(0, rows) @ state[..., None])[..., 0]
            else:
                logits = state @ self.vectors[0].T
            logs = logits.masked_fill(left <= 0, _NEVER).log_softmax(1)
            if leaves is not None:
                child = leaves // span % self.fan
            else:
                assert random
                sums = logs.exp().cumsum(1)
                marks = state.new_tensor(1 - random.random((len(state), 1))) * sums[:, -1:]
                child = torch.searchsorted(sums, marks)[:, 0]
            is_open = left.gather(1, child[:, None])[:, 0] > 0
            chances = chances + torch.where(is_open, logs.gather(1, child[:, None])[:, 0], _NEVER)
            nodes, entropy = nodes * self.fan + child, entropy - (logs.exp() * logs).sum(1)
        return nodes, chances, entropy

    def table(self) -> pl.DataFrame:
        """As `recall/tree.py` reads it."""
        counts = [self.fan ** (level + 1) for level in range(self.depth)]
        items = torch.cat([self.code_at.view(count, -1).amax(1) for count in counts]) - 1
        return pl.DataFrame(
            {
                LEVEL: np.repeat(np.arange(self.depth), counts),
                ITEM: items.numpy(force=True),
                VECTOR: self.vectors.flatten(0, 1).numpy(force=True),
            }
        )
