"""Users whose interests drift, and who stay longer after good videos.

Written from the description of RecSim's interest evolution (Ie et al., 2019). Most topics are
poor, so showing what is likeliest to be clicked shortens the visit.
"""

from typing import Annotated

import numpy as np
from msgspec import Meta

from trimtab.arrays import Ints
from trimtab.data.episodes import World
from trimtab.data.episodes.world import EMPTY_SLOT
from trimtab.simulation.slates.environment import (
    EnvironmentSettings,
    Offer,
    Response,
    SlateEnvironment,
)

MEAN_QUALITY = np.r_[np.linspace(-3, 0, 14), np.linspace(0, 3, 6)]
"""Of each topic. No agent is told."""
TOPICS = len(MEAN_QUALITY)
_QUALITY_SPREAD = 0.1
_BUDGET = 200.0
_LENGTH = 4.0
_REFUND = 0.9 / 3.4
"""Of the time watched, for each unit of quality."""
_SKIP_WEIGHT = 2.0
_SKIP_COST = 0.5
_DRIFT = 0.3


class InterestSettings(EnvironmentSettings, frozen=True):
    candidates: Annotated[int, Meta(ge=1, le=1_000)] = 10
    slots: Annotated[int, Meta(ge=1, le=200)] = 3
    recent: Annotated[int, Meta(ge=1, le=50)] = 5


class InterestEvolution(SlateEnvironment):
    """An item is a topic. An agent sees the interests, and neither the budget nor any quality."""

    Settings = InterestSettings

    def __init__(self, settings: InterestSettings | None = None) -> None:
        own = settings or InterestSettings()
        world = World(
            tuple(f"topic_{topic}" for topic in range(TOPICS)),
            np.zeros((TOPICS + 1, 1), np.float32),
            tuple(f"interest_{topic}" for topic in range(TOPICS)),
            ("interest",),
            own.candidates,
            own.slots,
            own.recent,
        )
        super().__init__(world, own)
        self.interests = np.zeros((own.users, TOPICS), np.float32)
        self.budgets = np.zeros(own.users)
        self._rows = np.arange(own.users)[:, None]

    def begin(self, rows: Ints) -> None:
        self.interests[rows] = self.np_random.uniform(-1, 1, (len(rows), TOPICS))
        self.budgets[rows] = _BUDGET

    def offer(self) -> Offer:
        topics = self.np_random.integers(TOPICS, size=(self.num_envs, self.world.candidates))
        interest = self.interests.take(self._rows * TOPICS + topics)
        return Offer(self.interests.copy(), topics + 1, interest[..., None])

    def respond(self, slates: Ints) -> Response:
        random, places = self.np_random, self._rows * self.world.candidates + slates
        weights = (self.seen.features.take(places) + 1) * (slates != EMPTY_SLOT)
        marks = weights.T.cumsum(axis=0)
        chosen = (marks <= random.random(self.num_envs) * (marks[-1] + _SKIP_WEIGHT)).sum(axis=0)
        users = np.flatnonzero(chosen < self.world.slots)
        slots = chosen[users]
        topics = self.seen.items.take(places[users, slots]) - 1

        # Nothing depends on a video's quality until it is watched, so it is drawn only then.
        quality, cost = np.zeros(self.num_envs), np.full(self.num_envs, _SKIP_COST)
        quality[users] = random.normal(MEAN_QUALITY[topics], _QUALITY_SPREAD)
        watched = np.minimum(_LENGTH, self.budgets[users])
        cost[users] = watched * (1 - _REFUND * quality[users])
        self.budgets -= cost

        interest = self.interests[users, topics]
        change = _DRIFT * (1 - np.abs(interest)) * (1 - interest)
        rises = random.random(len(users)) < (interest + 1) / 2
        self.interests[users, topics] = (interest + np.where(rises, change, -change)).clip(-1, 1)

        taken, rewards = np.zeros(slates.shape, bool), np.zeros(slates.shape)
        taken[users, slots], rewards[users, slots] = True, watched
        return Response(taken, rewards, self.budgets <= 0, {"quality": quality})
