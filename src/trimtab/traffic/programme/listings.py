"""The items table: who is new, what sellers invest, and what attributes promise."""

from contextlib import suppress

import numpy as np
import polars as pl

from trimtab.arrays import Ints, Mask
from trimtab.data import names
from trimtab.data.hashing import hash_labels
from trimtab.data.table import Table
from trimtab.data.times import numeric_seconds
from trimtab.errors import InputError
from trimtab.formula import Column, Fields, evaluate, fields, holds
from trimtab.traffic.books.index import paired
from trimtab.traffic.programme.potential import Results, potential
from trimtab.traffic.programme.roster import Roster
from trimtab.traffic.programme.settings import Settings

LAUNCHED, IN_STOCK, STOCK = "launched_at", "in_stock", "stock"
_MOST_RESCORED = 20_000
_MOST_EXAMPLES, _LEAST_EXAMPLES = 10_000, 30
_LEAST_RECALLS = 20.0


class Listings:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.frame = pl.DataFrame()
        self._rows: Ints = np.zeros(0, np.int64)
        """In the roster, of each row of the frame."""

    def add(self, roster: Roster, frame: pl.DataFrame) -> None:
        """A later row for an item replaces an earlier one."""
        if frame.is_empty():
            return
        settings, table = self._settings, Table(frame, "items")
        effort = [settings.effort] if settings.investment or "investment" in table else []
        price, category = ([Column(n)] if n in table else [] for n in (names.PRICE, names.CATEGORY))
        launch = [Column(LAUNCHED)] if LAUNCHED in table else []
        read = fields(
            [settings.selector, *effort, *price, *launch], [Column(names.ITEM), *category]
        )
        columns = table.read(read)
        items = columns.text(names.ITEM).strings()
        columns.require(items != "", f"column '{names.ITEM}' is empty")
        is_new = holds(settings.selector, columns)
        investment = np.nan_to_num(evaluate(effort[0], columns)).clip(0, 1) if effort else 0
        groups, labels = np.zeros(len(columns), np.uint64), np.full(len(columns), "", object)
        if category:
            text = columns.text(names.CATEGORY)
            groups, labels = hash_labels(text.labels)[text.codes], text.strings()
        prices = np.nan_to_num(columns.number(names.PRICE)) if price else np.ones(len(columns))
        doublings = np.floor(np.log2(prices.clip(1e-9)))

        rows = roster.add(items)
        roster["is_new"][rows], roster["investment"][rows] = is_new, investment
        roster["launched"][rows] = numeric_seconds(columns.number(LAUNCHED)) if launch else np.nan
        roster["category"][rows], roster["category_name"][rows] = groups, labels
        roster["band"][rows] = paired(groups, doublings.view(np.uint64))
        frame = frame[columns.source_rows]
        roster["is_sold_out"][rows] = _sold_out(frame)
        parts = [part for part in (self.frame, frame) if len(part)]
        rows = np.r_[self._rows, rows]
        latest = len(rows) - 1 - np.unique(rows[::-1], return_index=True)[1]
        self.frame, self._rows = pl.concat(parts, how="diagonal_relaxed")[latest], rows[latest]

    def score(self, roster: Roster, day: int | None) -> None:
        """Learns from the merit of established items, since boosted ones are a chosen few. On a new
        `day` it also scores earlier items again, in turns where they are many."""
        chosen = roster["is_new"] & ~roster["is_scored"]
        if day is not None:
            turns = 1 + int(roster["is_new"].sum()) // _MOST_RESCORED
            chosen |= roster["is_new"] & (np.arange(roster.size) % turns == day % turns)
        settings, rows = self._settings, self._rows
        is_known = (roster["joined"] == 0) & ~roster["is_new"]
        is_known = (is_known & (roster["recalls"] >= _LEAST_RECALLS))[rows]
        examples, wanted = np.flatnonzero(is_known), np.flatnonzero(chosen[rows])
        if len(examples) < _LEAST_EXAMPLES or not len(wanted):
            return
        examples = examples[:: 1 + len(examples) // _MOST_EXAMPLES]
        both = np.r_[wanted, examples]
        evidence = np.r_[np.zeros(len(wanted)), roster["doubt"][rows[examples]] ** -2]
        results = Results(evidence * roster["merit"][rows[both]], evidence)
        roster["potential"][rows[wanted]] = potential(self.frame[both], results).mean[: len(wanted)]
        roster["is_scored"][rows[wanted]] = True
        if (among := roster["is_scored"] & roster["is_new"]).any():
            least = np.quantile(roster["potential"][among], 1 - settings.admission.potential)
            roster["is_promising"] = among & (roster["potential"] > least)


def _sold_out(frame: pl.DataFrame) -> Mask:
    """As for a shop, `in_stock` goes before `stock`, and an empty cell is in stock."""
    if IN_STOCK in (table := Table(frame, "items")):
        with suppress(InputError):  # words that are no flag
            return table.read(Fields({IN_STOCK: None}, {names.ITEM: None})).number(IN_STOCK) <= 0
    stock = frame.get_column(STOCK, default=pl.repeat(None, len(frame), eager=True))
    return stock.cast(pl.Float64, strict=False).to_numpy() <= 0
