"""Count a user's orders before and after a page, other than those that came from it."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from trimtab.arrays import Floats, Ints, Keys, Mask
from trimtab.data import names
from trimtab.data.batch import Batch
from trimtab.data.events import Events
from trimtab.data.hashing import hash_labels
from trimtab.errors import InputError, suggestion
from trimtab.formula import Column


@dataclass(frozen=True)
class Orders:
    users: Keys
    times: Floats
    rows: Ints
    """The candidate that each came from, or -1."""
    pages: Ints

    @classmethod
    def of(
        cls, events: Events, kind: str, batch: Batch, times: Floats, shown: Mask, window: float
    ) -> Self:
        """`times` has one a request. An order without a user has that of its request."""
        if kind.lower() not in events.kinds:
            raise InputError(
                f"{events.name}: no event has the type '{kind}'. {suggestion(kind, events.kinds)}"
            )
        events.needs([names.TIMESTAMP, names.USER])  # refuses events that cannot be attributed
        orders = events.rows[events.types.map(kind.lower().__eq__) > 0]
        timed = replace(batch.columns, numbers={names.TIMESTAMP: batch.per_row(times)})
        rows = events.owners(orders, timed, shown, window)
        pages = np.where(rows < 0, -1, batch.requests_of(rows))
        users, known = batch.user_keys[pages], pages >= 0
        if names.USER in orders:
            named = orders.text(names.USER)
            users = np.where(known, users, hash_labels(named.labels)[named.codes])
            known = known | (named.map(bool) > 0)
        stamps = orders.finite(Column(names.TIMESTAMP))
        return cls(users[known], stamps[known], rows[known], pages[known])

    def between(self, page_users: Keys, starts: Floats, stops: Floats) -> Floats:
        """Per page, its user's orders in (start, stop], less its own."""
        found = self._until(page_users, stops) - self._until(page_users, starts)
        pages, times = self.pages[self.pages >= 0], self.times[self.pages >= 0]
        own = (times > starts[pages]) & (times <= stops[pages])
        return found - np.bincount(pages, own, len(page_users))

    def _until(self, users: Keys, times: Floats) -> Ints:
        """How many orders sort no later than each pair, by user and then time."""
        order = np.lexsort((np.r_[self.times, times], np.r_[self.users, users]))
        counts = np.empty(len(order), np.int64)
        counts[order] = np.cumsum(order < len(self.times))  # the sort is stable: orders win ties
        return counts[len(self.times) :]
