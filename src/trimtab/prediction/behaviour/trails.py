"""Each user's actions in order of time, from a log and, on a server, as they come."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np
import polars as pl

from trimtab.arrays import Floats, Ints
from trimtab.data import names
from trimtab.data.codes import factorize, to_series
from trimtab.formula import Text
from trimtab.prediction.behaviour.kernel import ACTION, KNOWN, SCENE, STAMPED


@dataclass(frozen=True)
class Actions:
    users: Text
    rows: Floats
    """A row an action, with the columns of `ACTION`."""

    @classmethod
    def from_frame(cls, frame: pl.DataFrame) -> Self:
        rows = frame.select(ACTION).cast(pl.Float64).to_numpy(order="c", writable=True)
        return cls(factorize(frame[names.USER]), rows)

    @classmethod
    def joined(cls, parts: Sequence["Actions"]) -> Self:
        return cls.from_frame(pl.concat(part.to_frame() for part in parts))

    def to_frame(self) -> pl.DataFrame:
        columns = map(pl.Series, ACTION, np.ascontiguousarray(self.rows.T))
        return pl.DataFrame([to_series(names.USER, self.users), *columns])

    def by_user(self) -> tuple[Floats, Ints]:
        """The distinct rows by user and time, and where those of each user's code begin."""
        order = _distinct(self.users.codes, self.rows)
        codes = np.arange(len(self.users.labels) + 1)
        return self.rows[order], np.searchsorted(self.users.codes[order], codes)


class Trails:
    """One thread at a time may add, while any may read."""

    def __init__(self, actions: Actions) -> None:
        self._rows, offsets = actions.by_user()
        self._spans = dict(zip(actions.users.labels, pairwise(offsets.tolist()), strict=True))
        self._changed: dict[str, Floats] = {}

    @property
    def end(self) -> float:
        """When the last of the log's actions was known."""
        return float(self._rows[:, KNOWN].max(initial=0))

    def of(self, users: Sequence[str]) -> tuple[Floats, Ints]:
        """A matrix of actions, and the span of it that is each user's."""
        if not self._changed:
            spans = [self._spans.get(user, (0, 0)) for user in users]
            return self._rows, np.array(spans, np.int64).reshape(-1, 2)
        trails = list(map(self._trail, users))
        if len(trails) == 1:
            return trails[0], np.array([[0, len(trails[0])]])
        ends = np.cumsum([0, *map(len, trails)])
        return np.concatenate([self._rows[:0], *trails]), np.column_stack([ends[:-1], ends[1:]])

    def add(self, actions: Actions, most: int) -> None:
        """Each of their users keeps the `most` latest."""
        rows, offsets = actions.by_user()
        for user, span in zip(actions.users.labels, pairwise(offsets.tolist()), strict=True):
            old, new = self._trail(user), rows[slice(*span)]
            if len(new):
                both = np.concatenate([old, new])
                if len(old) and new[0, STAMPED] <= old[-1, STAMPED]:
                    both = both[_distinct(np.zeros(len(both), np.int32), both)]
                self._changed[user] = both if len(both) <= most else both[-most:].copy()

    def _trail(self, user: str) -> Floats:
        trail = self._changed.get(user)
        return self._rows[slice(*self._spans.get(user, (0, 0)))] if trail is None else trail


def _distinct(users: Ints, rows: Floats) -> Ints:
    """In order, less repeats. Of an action told twice, the telling that knows its scene stays."""
    order = np.lexsort((*rows[:, KNOWN::-1].T, users))
    users, identities = users[order], rows[order, :SCENE]
    is_new = np.ones(len(order), bool)
    is_new[1:] = (users[1:] != users[:-1]) | (identities[1:] != identities[:-1]).any(axis=1)
    return order[is_new]
