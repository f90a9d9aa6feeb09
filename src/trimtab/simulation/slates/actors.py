"""Whatever chooses slates, and the simplest that do."""

from abc import ABC, abstractmethod

import numpy as np

from trimtab.arrays import Floats, Ints
from trimtab.data.episodes import Observation, World
from trimtab.data.episodes.world import EMPTY_SLOT


class Actor(ABC):
    @abstractmethod
    def act(self, seen: Observation, random: np.random.Generator | None = None) -> Ints:
        """`[user, slot]`: its best slates or, given `random`, slates drawn by its policy."""

    def probabilities(self, seen: Observation, slates: Ints) -> Floats | None:
        """`[user, slot]`: the chance that it draws each slot's item, given the slots above."""
        return None


class RandomActor(Actor):
    """It has no best slate, so it always draws."""

    def __init__(self, world: World, seed: int = 0) -> None:
        self.world, self._random = world, np.random.default_rng(seed)

    def act(self, seen: Observation, random: np.random.Generator | None = None) -> Ints:
        random, slots = random or self._random, self.world.slots
        if self.world.candidates:
            return top_slates(
                np.where(seen.offered, random.random(seen.items.shape), -np.inf), slots
            )
        slates = np.full((len(seen.user), slots), EMPTY_SLOT)
        for slot in range(min(slots, self.world.codes - 1)):
            drawn = random.integers(1, self.world.codes - slot, len(slates))
            for earlier in np.sort(slates[:, :slot]).T:
                drawn += drawn >= earlier
            slates[:, slot] = drawn
        return slates

    def probabilities(self, seen: Observation, slates: Ints) -> Floats:
        choices = (
            seen.offered.sum(1, keepdims=True) if self.world.candidates else self.world.codes - 1
        )
        left = np.maximum(choices - np.arange(slates.shape[1]), 1)
        return np.where(slates == EMPTY_SLOT, 1.0, 1 / left)


def top_slates(scores: Floats, slots: int) -> Ints:
    """The places of each row's highest scores, best first. Minus infinity is never shown."""
    count = min(slots, scores.shape[1])
    places = np.sort(np.argpartition(-scores, count - 1, axis=1)[:, :count])
    best = np.take_along_axis(scores, places, 1)
    order = np.argsort(-best, axis=1, kind="stable")
    slates = np.take_along_axis(np.where(best > -np.inf, places, EMPTY_SLOT), order, 1)
    return np.pad(slates, ((0, 0), (0, slots - count)), constant_values=EMPTY_SLOT)
