"""Shown rows as tensors, and minibatches of whole lists."""

from collections.abc import Iterator
from dataclasses import dataclass, fields, replace

import numpy as np
import torch
from torch import Tensor

from trimtab.arrays import Ints


@dataclass(frozen=True)
class Rows:
    codes: Tensor
    """[row, label]: 0 for a value that is unknown."""
    numbers: Tensor
    outcomes: Tensor
    """[row, objective], in units of the objective's mean rate."""
    exposures: Tensor
    importance: Tensor
    """The sampling weights, with a mean of 1."""

    def __getitem__(self, rows: Tensor) -> "Rows":
        return Rows(*(getattr(self, field.name)[rows] for field in fields(self)))

    def to(self, device: torch.device) -> "Rows":
        return Rows(*(getattr(self, field.name).to(device) for field in fields(self)))


@dataclass(frozen=True)
class Packed:
    """Lists without padding, longest first: all their first rows, then all second rows, …"""

    rows: Rows
    steps: list[int]
    """How many of the lists have a row at each place."""


def following(values: Tensor, steps: list[int]) -> Tensor:
    """For packed rows, the value of the next row of the same list; 0 after the last."""
    here = torch.split(values, steps)
    later = zip(here, [*here[1:], values[:0]], strict=True)
    return torch.cat([part for now, then in later for part in (then, 0 * now[len(then) :])])


@dataclass(frozen=True)
class Lists:
    """List `i` is `sizes[i]` rows from `starts[i]` on."""

    rows: Rows
    starts: Ints
    sizes: Ints

    @classmethod
    def cut(cls, rows: Rows, starts: Ints, sizes: Ints, length: int) -> "Lists":
        """A page that is longer than `length` becomes several lists."""
        parts = -(-sizes // length)
        skipped = length * (np.arange(parts.sum()) - np.repeat(parts.cumsum() - parts, parts))
        left = np.repeat(sizes, parts) - skipped
        return cls(rows, np.repeat(starts, parts) + skipped, np.minimum(left, length))

    def to(self, device: torch.device) -> "Lists":
        return replace(self, rows=self.rows.to(device))

    def packed(self, chosen: Ints) -> Packed:
        chosen = chosen[np.argsort(-self.sizes[chosen], kind="stable")]
        places, lists = np.nonzero(np.arange(self.sizes[chosen[0]])[:, None] < self.sizes[chosen])
        rows = torch.from_numpy(self.starts[chosen][lists] + places)
        return Packed(self.rows[rows], np.bincount(places).tolist())

    def batches(self, size: int, random: np.random.Generator) -> Iterator[Packed]:
        """Each list once, in minibatches of about `size` rows."""
        count = min(-(-int(self.sizes.sum()) // size), len(self.sizes))
        return map(self.packed, np.array_split(random.permutation(len(self.sizes)), count))
