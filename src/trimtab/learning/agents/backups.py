"""What a step's value is regressed on: its reward, and the value of the step after."""

from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np

from trimtab.arrays import Floats, Ints
from trimtab.data.episodes import Episodes


class Backups(NamedTuple):
    """The target of `steps` is `rewards + carry × the value of nexts`."""

    steps: Ints
    nexts: Ints
    rewards: Floats
    carry: Floats
    """The discount, or 0 where the user left."""

    @classmethod
    def of(cls, episodes: Episodes, discount: float) -> Self:
        steps, nexts, ends = episodes.transitions()
        return cls(steps, nexts, episodes.reward[steps], np.where(ends, 0.0, discount))

    @property
    def leak(self) -> float:
        """The share of a constant value that a backup loses, to the discount and to leaving."""
        return 1 - float(self.carry.mean()) if len(self.steps) else 0.0

    def batches(self, size: int, least: int, random: np.random.Generator) -> Iterator["Backups"]:
        """Whole passes in random order, until there are `least` batches."""
        count = -(-len(self.steps) // size)
        for _ in range(-(-least // count)):
            for rows in np.array_split(random.permutation(len(self.steps)), count):
                yield Backups(
                    self.steps[rows], self.nexts[rows], self.rewards[rows], self.carry[rows]
                )
