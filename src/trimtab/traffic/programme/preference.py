"""Each user's liking for new products: their clicks on them, beyond what was predicted and beyond
their own habit with other items."""

from dataclasses import dataclass
from io import BytesIO

import numpy as np
import polars as pl

from trimtab.arrays import Floats, Ints, Keys, Mask
from trimtab.data import names
from trimtab.traffic.programme.keyed import LAPSES_AFTER, Keyed, find, keys_of
from trimtab.traffic.programme.potential_prior import prior_of
from trimtab.traffic.programme.potential_traits import Attributes, feature_groups

BANDS = ("avoids new", "below average", "average or unknown", "above average", "seeks new")
_CUTS = np.array([0.8, 0.95, 1.05, 1.25])
_USUAL_SPREAD = 0.3
_MOST_FACTOR = 3.0
_STEPS = 32
"""A factor is stored in one byte, as so many steps to a doubling."""


@dataclass(frozen=True)
class Likings:
    """What a server's worker holds: nine bytes for each user who is not average."""

    keys: Keys
    steps: Ints

    @classmethod
    def of(cls, keys: Keys, factors: Floats) -> "Likings":
        steps = np.rint(_STEPS * np.log2(factors.clip(1 / _MOST_FACTOR, _MOST_FACTOR)))
        rows = np.flatnonzero(steps)
        rows = rows[np.argsort(keys[rows])]
        return cls(keys[rows], steps[rows].astype(np.int8))

    @classmethod
    def none(cls) -> "Likings":
        return cls.of(np.zeros(0, np.uint64), np.zeros(0))

    def factors(self, users: Keys) -> Floats:
        """By which to scale the boosts of these users' requests. It is 1 for strangers."""
        if not len(self.keys):
            return np.ones(len(users))
        places = find(self.keys, users)
        return np.exp2(self.steps[places] * (places >= 0) / _STEPS)

    def bands(self, users: Keys) -> Ints:
        """Places in `BANDS`."""
        return _CUTS.searchsorted(self.factors(users))

    def to_bytes(self) -> bytes:
        pl.DataFrame({"key": self.keys, "steps": self.steps}).write_parquet(file := BytesIO())
        return file.getvalue()

    @classmethod
    def from_bytes(cls, content: bytes) -> "Likings":
        frame = pl.read_parquet(content)
        return cls(frame["key"].to_numpy(), frame["steps"].to_numpy())


class Preference:
    """Users are known by `Batch.user_keys`. Leave out requests that name no user."""

    def __init__(self, users: Attributes | None = None) -> None:
        """With a table of users, those who are alike share what is learnt."""
        self._users = Keyed(("clicks", np.float32, 2), ("expected", np.float32, 2))
        """Each of other items, and of new ones."""
        self._listed = np.zeros(0, np.uint64) if users is None else keys_of(users, names.USER)
        self._groups = [] if users is None else [group for _, group in feature_groups(users)]
        self.likings = Likings.none()
        """As of the last call of `learn`."""

    def shown(self, users: Keys, times: Floats, is_new: Mask, expected_clicks: Floats) -> None:
        """A value for each item on a page."""
        self._add("expected", users, times, is_new, expected_clicks)

    def clicked(self, users: Keys, times: Floats, is_new: Mask) -> None:
        self._add("clicks", users, times, is_new, np.ones(len(users)))

    def learn(self, now: float) -> Likings:
        """Its time grows with the users, so call it hourly or daily, not at each step."""
        self._users.forget(now - LAPSES_AFTER)
        seen = self._users.held["key"]
        keys = np.r_[self._listed, seen[~np.isin(seen, self._listed)]]
        records = self._users.of(keys)
        clicks, expected = records["clicks"].astype(float), records["expected"].astype(float)
        if not expected[:, 1].any():
            return self.likings
        habit = prior_of([], clicks[:, 0], expected[:, 0], _USUAL_SPREAD)
        got, due = clicks[:, 1], expected[:, 1] * habit.after(clicks[:, 0], expected[:, 0]).mean
        means = np.empty(len(keys))
        listed, others = slice(len(self._listed)), slice(len(self._listed), None)
        level = (got.sum() + 1) / (due.sum() + 1)
        for part, groups in (listed, self._groups), (others, []):
            own = got[part], level * due[part]
            prior = prior_of(groups, *own, _USUAL_SPREAD)
            means[part] = prior.after(*own).mean
        # The average visitor gets the plain boost, however few boosts have gone to them.
        average = np.average(means, weights=expected.sum(axis=1))
        self.likings = Likings.of(keys, means / average)
        return self.likings

    def forget(self, user: np.uint64) -> None:
        self._users.drop(user)
        kept = self.likings.keys != user
        self.likings = Likings(self.likings.keys[kept], self.likings.steps[kept])

    def _add(self, field: str, users: Keys, times: Floats, is_new: Mask, amounts: Floats) -> None:
        places = self._users.touch(users, times)
        np.add.at(self._users.records[field], (places, is_new.astype(np.intp)), amounts)
