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
        *(("value", float), ("cancel", np.uint64)),  # of its order; the ID of what took it back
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
        self.clicks.records["value"][causes] = orders["value"]
        clicks = self.clicks[causes]
        np.add.at(roster["orders"], clicks["row"], 1)
        np.add.at(roster["sales"], clicks["row"], orders["value"])
        self.calibration.ordered(clicks["known"], clicks["time"], orders["time"])
        for cancel in np.flatnonzero(known & (events["type"] == key_of("cancel"))):
            self._take_back(roster, events[[cancel]], "key" if has_request[cancel] else "user_item")
        return events[new]

    def _take_back(self, roster: Roster, cancel: Records, by: str) -> None:
        """The order of its page, or without one the user's last standing order of the item."""
        places = self.clicks.every(cancel["key"], by)
        held = self.clicks[places]
        is_standing = held["ordered"] & (held["cancel"] == 0) & (held["time"] <= cancel["time"])
        if is_standing.any() and not (held["cancel"] == cancel["id"]).any():
            last = np.argmax(np.where(is_standing, held["time"], -np.inf))
            self.clicks.records["cancel"][places[last]] = cancel["id"][0]
            roster["orders"][held["row"][last]] -= 1
            roster["sales"][held["row"][last]] -= held["value"][last]
            self.calibration.cancelled(held["known"][[last]])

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
        is_void = held["cancel"] != 0
        parts = weights, weights * (~is_open & ~is_void), weights * (ripe + is_void)
        return Recent(*(np.bincount(rows, part, roster.size).astype(float) for part in parts))
