"""A log's own users, who answer each item with the rating that they gave it.

After Chen et al., "Large-scale Interactive Recommendation with Tree-structured Policy Gradient".
"""

from typing import Annotated, Self

import numpy as np
from msgspec import Meta

from trimtab.arrays import Floats, Ints
from trimtab.data.episodes import Episodes
from trimtab.data.episodes.world import EMPTY_SLOT
from trimtab.errors import InputError
from trimtab.simulation.slates.environment import (
    EnvironmentSettings,
    Offer,
    Response,
    SlateEnvironment,
)


class RatingsSettings(EnvironmentSettings, frozen=True):
    steps: Annotated[int, Meta(ge=1, le=1_000)] = 32
    streak: Annotated[float, Meta(ge=0, le=10)] = 0.0
    """What each liked item in a row adds to the next reward, and each disliked one takes."""
    scale: tuple[float, float] | None = None
    """The ratings that earn -1 and 1. By default the log's lowest and highest."""

    def __post_init__(self) -> None:
        if self.scale and not -np.inf < self.scale[0] < self.scale[1] < np.inf:
            raise ValueError("scale: give [lowest, highest]")


class Ratings(SlateEnvironment):
    """Any item may be shown. One that the user never rated, or was shown before, is rated 0."""

    Settings = RatingsSettings
    replays_log = True

    @classmethod
    def of(cls, settings: RatingsSettings, log: Episodes | None) -> Self:
        if log is None or log.world.candidates:
            raise InputError("ratings come from events alone: name events, and no candidates")
        return cls(log, settings)

    def __init__(self, log: Episodes, settings: RatingsSettings | None = None) -> None:
        own = settings or RatingsSettings()
        super().__init__(log.world, own)
        _, firsts, users = np.unique(log.users, return_index=True, return_inverse=True)
        self._profiles = log.steps.user[log.offsets[firsts]]
        pairs = users[log.episode] * log.world.codes + log.shown[:, 0]
        self._pairs, latest = np.unique(pairs[::-1], return_index=True)
        given = log.reward[::-1][latest]
        self._scale = own.scale or span_of(given)
        self._ratings = np.interp(given, self._scale, [-1, 1])
        self._streak_bonus = own.streak
        self._users, self._streaks = np.zeros((2, own.users), int)
        self._shown = np.zeros((own.users, own.steps), int)

    def begin(self, rows: Ints) -> None:
        self._users[rows] = self.np_random.integers(len(self._profiles), size=len(rows))
        self._streaks[rows] = self._shown[rows] = 0

    def offer(self) -> Offer:
        features = np.zeros((self.num_envs, 0, len(self.world.item_features)), np.float32)
        return Offer(self._profiles[self._users], np.zeros((self.num_envs, 0), np.int64), features)

    def respond(self, slates: Ints) -> Response:
        """Every item counts as taken, so that the agent sees what it tried and how that went."""
        items, is_shown = slates[:, 0], slates[:, 0] != EMPTY_SLOT
        pairs = self._users * self.world.codes + items
        places = np.searchsorted(self._pairs, pairs).clip(max=len(self._pairs) - 1)
        is_new = is_shown & (self._shown != items[:, None]).all(axis=1)
        ratings = np.where(is_new & (self._pairs[places] == pairs), self._ratings[places], 0)
        rewards = (ratings + self._streak_bonus * self._streaks) * is_shown
        mood = np.sign(ratings).astype(int)
        self._streaks = self._streaks * (mood == np.sign(self._streaks)) + mood
        self._shown[np.arange(self.num_envs), self.age] = items
        ended = self.age + 1 == self._shown.shape[1]
        told = np.interp(ratings, [-1, 1], self._scale)[:, None]
        return Response(is_shown[:, None], rewards[:, None], ended, {"rating": ratings}, told)


def span_of(ratings: Floats) -> tuple[float, float]:
    """Where all are the same, as in a log of purchases, all are liked."""
    lowest, highest = float(ratings.min()), float(ratings.max())
    return (lowest, highest) if lowest < highest else (highest - 2 * (abs(highest) or 1), highest)
