"""A user model as an environment."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from trimtab.arrays import Floats, Ints
from trimtab.data.episodes import Episodes, Observation
from trimtab.data.vectors import Matrix
from trimtab.simulation.slates.environment import (
    EnvironmentSettings,
    Offer,
    Response,
    SlateEnvironment,
)

EXPECTED_REWARD, LEAVING = "expected_reward", "leaving"
"""Extras of a step: its means over the user's options."""


class Forecast(NamedTuple):
    """`[user, option]`: taking nothing, and then each slot."""

    chances: Floats
    rewards: Floats
    leaving: Floats

    def expected(self) -> dict[str, Floats]:
        means = (self.chances * self.rewards).sum(1), (self.chances * self.leaving).sum(1)
        return dict(zip((EXPECTED_REWARD, LEAVING), means, strict=True))


class LearnedUsers(SlateEnvironment):
    """A user has a logged episode's features and candidates, round and round, and the history with
    which it began. The model decides what they take, what that earns, and when they leave."""

    def __init__(
        self,
        forecast: Callable[[Observation, Ints], Forecast],
        log: Episodes,
        settings: EnvironmentSettings,
    ) -> None:
        super().__init__(log.world, settings)
        self.forecast, self.log = forecast, log
        self.episodes = np.zeros(settings.users, int)

    @property
    def logged_steps(self) -> Ints:
        """Those whose candidates are on offer."""
        within = self.age % self.log.lengths[self.episodes]
        return np.asarray(self.log.offsets[self.episodes] + within, int)

    def begin(self, rows: Ints) -> None:
        self.episodes[rows] = self.np_random.integers(len(self.log), size=len(rows))

    def offer(self) -> Offer:
        seen = self.log.observe(self.logged_steps)
        padding = (0, 0), (0, self.world.candidates - seen.items.shape[1]), (0, 0)
        return Offer(seen.user, np.pad(seen.items, padding[:2]), np.pad(seen.features, padding))

    def respond(self, slates: Ints) -> Response:
        found, random = self.forecast(self.seen, slates), self.np_random
        chosen = np.arange(self.num_envs), drawn(found.chances, random)
        taken = np.arange(1, self.world.slots + 1) == chosen[1][:, None]
        rewards = np.zeros(slates.shape)
        rewards[chosen[0], taken.argmax(1)] = found.rewards[chosen]
        leaves = random.random(self.num_envs) < found.leaving[chosen]
        return Response(taken, rewards, leaves, found.expected())

    def _look(self, recent: Ints, feedback: Matrix) -> dict[str, Any]:
        new, steps = self.age == 0, self.logged_steps[self.age == 0]
        recent[new], feedback[new] = self.log.steps.recent[steps], self.log.steps.feedback[steps]
        return super()._look(recent, feedback)


def drawn(chances: Floats, random: np.random.Generator) -> Ints:
    """An option for each row."""
    marks = chances.cumsum(axis=1)
    return (marks <= random.random((len(marks), 1)) * marks[:, -1:]).sum(axis=1)
