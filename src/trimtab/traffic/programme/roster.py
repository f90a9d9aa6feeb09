"""Every known item as a row of columns, and the history of their changes."""

from collections.abc import Sequence
from enum import IntEnum, IntFlag
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from trimtab.arrays import Ints, Keys, Labels, Mask
from trimtab.data import names
from trimtab.data.hashing import hash_labels
from trimtab.errors import InputError
from trimtab.traffic.programme import flags as by_hand
from trimtab.traffic.programme.keyed import find
from trimtab.traffic.programme.settings import TIERS

MOST_ITEMS = 5_000_000
MOST_CHANGES = 2_000_000


class Stage(IntEnum):
    OUTSIDE = 0
    """Not new. Such items are the yardstick."""
    WAITING = 1
    TESTING = 2
    NURTURING = 3
    GRADUATED = 4
    SUSPENDED = 5
    RETIRED = 6
    REMOVED = 7


class Flag(IntFlag):
    """Set by hand."""

    ENROLLED = by_hand.ENROLLED
    REMOVED = by_hand.REMOVED
    SUSPENDED = by_hand.SUSPENDED
    PRIORITISED = by_hand.PRIORITISED


STAGES = pl.Series("stage", [stage.name.lower() for stage in Stage])
TIER_NAMES = pl.Series("tier", [name or None for name in TIERS])
RECENT = (
    *("recalls", "natural", "chance", "covered", "openings"),
    *("predicted_clicks", "predicted_orders", "rival_clicks", "rival_orders"),
)
"""Sums that fade. See `Counts`."""
_TOTALS = (
    *("impressions", "boosted", "exposure", "cost", "clicks", "orders", "sales", "failures"),
    *("fresh_clicks", "fresh_orders", "usual_clicks", "usual_orders"),
    *("recent_due", "joined", "since", "bid", "conversion", "investment", "cem_mean", "cem_spread"),
    *("promised", "promise_from", "promise_ends", "planned", "placing"),
    *("past_clicks", "past_orders", "past_failures", "past_exposure", "past_usual"),
)
_BLANK: dict[str, Any] = {
    names.ITEM: np.array("", object),
    "reason": np.array("", object),
    "category_name": np.array("", object),
    "key": np.uint64(0),
    "bid_at": np.float64("-inf"),
    "launched": np.float64("nan"),
    "known": np.float64("nan"),
    **dict.fromkeys(("category", "band"), np.uint64(0)),
    **dict.fromkeys(("stage", "tier", "flags", "strikes", "stage_before"), np.int8(0)),
    **dict.fromkeys(("is_new", "is_scored", "is_promising", "is_sold_out"), np.False_),
    **dict.fromkeys(
        ("potential", "merit", "doubt", "weight", "click_factor", "order_factor"), np.float64(1)
    ),
    **dict.fromkeys((*RECENT, *_TOTALS), np.float64(0)),
}
_CHANGE = pl.Schema(
    {names.TIMESTAMP: pl.Float64}
    | dict.fromkeys((names.ITEM, "stage", "tier", "reason"), pl.String)
)


class Roster(dict[str, NDArray[Any]]):
    """Rows are only ever added."""

    def __init__(self) -> None:
        super().__init__({name: np.repeat(blank, 0) for name, blank in _BLANK.items()})
        self._order, self._sorted = np.zeros(0, np.int64), self["key"]
        self._changes = [_CHANGE.to_frame()]

    @property
    def size(self) -> int:
        return len(self["key"])

    def add(self, ids: Labels) -> Ints:
        """The rows of these items, made where they are lacking."""
        keys = hash_labels(ids)
        unknown = np.flatnonzero(self.find(keys) < 0)
        unknown = np.sort(unknown[np.unique(keys[unknown], return_index=True)[1]])
        if self.size + len(unknown) > MOST_ITEMS:
            raise InputError(f"the programme holds at most {MOST_ITEMS:,} items")
        if len(unknown):
            given = {names.ITEM: ids[unknown], "key": keys[unknown]}
            for name, blank in _BLANK.items():
                self[name] = np.append(self[name], given.get(name, np.repeat(blank, len(unknown))))
            self._index()
        return self.find(keys)

    def find(self, keys: Keys) -> Ints:
        """Rows, or -1."""
        found = find(self._sorted, keys)
        return np.where(found < 0, -1, self._order[found]) if self.size else found

    def in_order(self, chosen: Mask) -> Ints:
        """The chosen rows, by rising key."""
        return self._order[chosen[self._order]]

    def has(self, flags: Flag) -> Mask:
        return self["flags"] & int(flags) > 0

    def at(self, *stages: Stage) -> Mask:
        """Less those that an operator has suspended or removed, which no rule may touch."""
        wanted = np.isin(np.arange(len(Stage)), stages)
        return wanted[self["stage"]] & ~self.has(Flag.SUSPENDED | Flag.REMOVED)

    @property
    def active(self) -> Mask:
        return self.at(Stage.TESTING, Stage.NURTURING)

    def stages(self, rows: Ints | slice = slice(None)) -> Ints:
        """As operators see them. Beneath their decision an item keeps its own, for an undo."""
        flags = self["flags"][rows]
        stages = np.where(flags & int(Flag.SUSPENDED), Stage.SUSPENDED, self["stage"][rows])
        return np.where(flags & int(Flag.REMOVED), Stage.REMOVED, stages)

    def move(
        self, rows: Ints, stage: Stage, now: float, why: str | Sequence[str], tier: int = 0
    ) -> None:
        self["stage"][rows], self["tier"][rows], self["since"][rows] = stage, tier, now
        self.note(rows, now, why)

    def note(self, rows: Ints, now: float, why: str | Sequence[str]) -> None:
        if not len(rows):
            return
        self["reason"][rows] = why
        columns = [
            np.full(len(rows), now),
            self[names.ITEM][rows].tolist(),
            STAGES.gather(self.stages(rows)),
            TIER_NAMES.gather(self["tier"][rows]),
            self["reason"][rows].tolist(),
        ]
        self._changes.append(pl.DataFrame(dict(zip(_CHANGE, columns, strict=True)), _CHANGE))
        if len(self._changes) > 500:
            _ = self.history

    @property
    def history(self) -> pl.DataFrame:
        if self._changes[1:]:
            self._changes = [pl.concat(self._changes, rechunk=True).tail(MOST_CHANGES)]
        return self._changes[0]

    def frame(self) -> pl.DataFrame:
        return pl.DataFrame([series(name, column) for name, column in self.items()])

    def restore(self, frame: pl.DataFrame, history: pl.DataFrame) -> None:
        self.update({name: frame[name].to_numpy(writable=True) for name in _BLANK})
        self._changes = [history]
        self._index()

    def _index(self) -> None:
        self._order = np.argsort(self["key"])
        self._sorted = self["key"][self._order]


def series(name: str, column: NDArray[Any]) -> pl.Series:
    """A copy, since the roster's columns change in place."""
    is_text = column.dtype == object
    return (
        pl.Series(name, column.tolist(), pl.String) if is_text else pl.Series(name, column.copy())
    )
