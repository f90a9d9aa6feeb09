"""Clicks and their orders. A click is a failure only as far as its order would have come by now."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from trimtab.arrays import Floats
from trimtab.traffic.books.feeds import Events, key_of
from trimtab.traffic.books.index import Index, Records, filled, paired
from trimtab.traffic.programme.calibration import Calibration
from trimtab.traffic.programme.counts import SHORT_MEMORY
from trimtab.traffic.programme.roster import Roster

_KEYS = ("key", "user_item")
_CLICK = np.dtype(
    [
        *((name, np.uint64) for name in _KEYS),
        *(("time", float), ("known", np.float32), ("row", np.int32), ("ordered", bool)),
    ],
    align=True,
)


@dataclass(frozen=True)
class Recent:
    """Per item, in sums that fade."""

    clicks: Floats
    orders: Floats
    failures: Floats


class Responses:
    """A showing has at most one click and one order, however often they are reported."""

    def __init__(self, window: float) -> None:
        self._window, self.clicks = window, Index(_CLICK, _KEYS)
        self.calibration = Calibration(window)

    def add(self, roster: Roster, frame: pl.DataFrame) -> Records:
        """Returns the clicks that are news."""
        events = Events.of(frame).records
        rows = roster.find(events["item"])
        known = (rows >= 0) & (events["time"] > self.clicks.forgotten)
        clicked, ordered = (known & (events["type"] == key_of(t)) for t in ("click", "order"))
        user_items, has_request = (
            paired(events["user"], events["item"]),
            events["request"] != key_of(""),
        )
        # An order from a page stands for its click too, which may come later or never.
        new = np.flatnonzero(clicked | ordered & has_request)
        new = new[np.argsort(events["time"][new], kind="stable")]
        new = new[self.clicks.unknown(events["key"][new])]
        found = {
            "known": roster["known"][rows[new]],
            "key": events["key"][new],
            "time": events["time"][new],
            "row": rows[new],
        }
        self.clicks.add(filled(_CLICK, len(new), user_item=user_items[new], **found))
        np.add.at(roster["clicks"], rows[new], 1)
        self.calibration.clicked(found["known"], found["time"], roster["conversion"][rows[new]])

        orders = events.compress(ordered)
        by_user = self.clicks.latest(user_items[ordered], orders["time"], "user_item")
        causes = np.where(has_request[ordered], self.clicks.latest(orders["key"]), by_user)
        causes, firsts = np.unique(causes, return_index=True)
        counted = (causes >= 0) & ~self.clicks.records["ordered"][causes]
        causes, orders = causes[counted], orders[firsts[counted]]
        self.clicks.records["ordered"][causes] = True
        clicks = self.clicks[causes]
        np.add.at(roster["orders"], clicks["row"], 1)
        np.add.at(roster["sales"], clicks["row"], orders["value"])
        self.calibration.ordered(clicks["known"], clicks["time"], orders["time"])
        return events[new]

    def ripen(self, roster: Roster, now: float) -> Recent:
        """Brings the roster's `failures` up to date."""
        self.clicks.forget(now - 2 * self._window)
        held = self.clicks.records[: len(self.clicks)]
        held = held.compress(held["time"] > now - self._window)
        ages, rows, is_open = (now - held["time"]).clip(0), held["row"], ~held["ordered"]
        ripe = self.calibration.ripeness(ages) * is_open
        unripe = np.bincount(rows, is_open - ripe, roster.size)
        roster["failures"] = (roster["clicks"] - roster["orders"] - unripe).clip(0)
        weights = np.exp2(-ages / SHORT_MEMORY)
        parts = weights, weights * ~is_open, weights * ripe
        return Recent(*(np.bincount(rows, part, roster.size).astype(float) for part in parts))
