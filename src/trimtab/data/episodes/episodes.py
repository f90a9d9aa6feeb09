"""Episodes as columns with offsets."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from trimtab.arrays import Floats, Ints, Keys, Mask
from trimtab.data.episodes.world import EMPTY_SLOT, NO_ITEM, Observation, World
from trimtab.data.hashing import Purpose, uniform
from trimtab.data.vectors import Matrix


class Steps(NamedTuple):
    """A row a step: the first three as in an `Observation`, the others with a column a slot."""

    user: Matrix
    recent: Ints
    feedback: Matrix
    slate: Ints
    taken: Mask
    rewards: Matrix
    propensity: Floats
    """The chance of that item in that slot: 1 if it is empty, NaN if unknown."""


@dataclass(frozen=True, eq=False)
class Episodes:
    """Episode `e` owns the steps `offsets[e]:offsets[e + 1]`, and a step its candidates alike."""

    world: World
    offsets: Ints
    users: Keys
    """Per episode, the hash of its user."""
    ended: Mask
    """Per episode: the user left. Otherwise the record stops, and more may have followed."""
    steps: Steps
    candidate_offsets: Ints
    items: Ints
    features: Matrix
    extras: dict[str, Floats] = field(default_factory=dict)
    """Per step: the columns that an agent asked of the log, or what an environment told."""
    is_simulated: bool = False
    is_chained: bool = False
    """Each propensity is given the slots above, as an actor's are and a log's are not."""

    def __len__(self) -> int:
        return len(self.users)

    @cached_property
    def lengths(self) -> Ints:
        return np.diff(self.offsets)

    @cached_property
    def episode(self) -> Ints:
        """Of each step."""
        return np.repeat(np.arange(len(self)), self.lengths)

    @cached_property
    def reward(self) -> Floats:
        """Of each step."""
        return self.steps.rewards.sum(axis=1, dtype=float)

    @cached_property
    def shown(self) -> Ints:
        """`[step, slot]`: item codes."""
        slate = self.steps.slate
        if self.world.candidates:
            rows = self.candidate_offsets[:-1, None] + np.maximum(slate, 0)
            return np.where(slate == EMPTY_SLOT, NO_ITEM, self.items[rows])
        return np.maximum(slate, NO_ITEM)

    @property
    def slate_propensity(self) -> Floats:
        """Of each step's whole slate. NaN where that is unknown."""
        is_known = self.is_chained | ((self.steps.slate != EMPTY_SLOT).sum(axis=1) <= 1)
        return np.where(is_known, self.steps.propensity.prod(axis=1), np.nan)

    @property
    def totals(self) -> Floats:
        """Each episode's undiscounted return."""
        return np.bincount(self.episode, self.reward, len(self)).astype(float)

    def returns(self, discount: float) -> Floats:
        """From each step to the end of its episode."""
        found, steps, firsts = self.reward.copy(), self.offsets[1:] - 1, self.offsets[:-1]
        while (going := steps > firsts).any():
            steps, firsts = steps[going] - 1, firsts[going]
            found[steps] += discount * found[steps + 1]
        return found

    def transitions(self) -> tuple[Ints, Ints, Mask]:
        """The steps whose sequel is known, the next steps (their own at an end), and the ends."""
        is_last = np.zeros(self.offsets[-1], bool)
        is_last[self.offsets[1:] - 1] = True
        steps = np.flatnonzero(~is_last | self.ended[self.episode])
        return steps, steps + ~is_last[steps], is_last[steps]

    def observe(self, steps: Ints) -> Observation:
        """With the candidates padded to the most that one of these steps has."""
        steps, known = np.asarray(steps), self.steps
        starts, stops = self.candidate_offsets[steps], self.candidate_offsets[steps + 1]
        rows = starts[:, None] + np.arange((stops - starts).max(initial=0))
        offered = rows < stops[:, None]
        rows *= offered
        return Observation(
            known.user[steps],
            known.recent[steps].astype(np.int64),
            known.feedback[steps],
            self.items[rows].astype(np.int64) * offered,
            self.features[rows] * offered[..., None],
            offered,
        )

    def keep(self, episodes: Mask) -> Self:
        steps, sizes = episodes[self.episode], np.diff(self.candidate_offsets)
        rows = np.repeat(steps, sizes)
        return replace(
            self,
            offsets=offsets_of(self.lengths[episodes]),
            users=self.users[episodes],
            ended=self.ended[episodes],
            steps=Steps._make(column[steps] for column in self.steps),
            candidate_offsets=offsets_of(sizes[steps]),
            items=self.items[rows],
            features=self.features[rows],
            extras={name: values[steps] for name, values in self.extras.items()},
        )

    def split(self, share: float, seed: int) -> tuple[Self, Self]:
        """The episodes of the users that are kept, and of the `share` that is held out."""
        held_out = uniform(self.users, seed, Purpose.HOLDOUT) < share
        return self.keep(~held_out), self.keep(held_out)

    @property
    def identity(self) -> list[object]:
        """For a checkpoint's fingerprint."""
        columns = self.offsets, self.ended, self.candidate_offsets, self.items, self.features
        return [self.world.identity, *columns, *self.steps, self.extras]


def offsets_of(sizes: Ints) -> Ints:
    return np.append(0, np.cumsum(sizes))
