"""What the item page tells a seller or a buyer, from a few counts kept for each item."""

from collections.abc import Callable
from typing import Literal

import numpy as np
import polars as pl
from msgspec import Struct

from trimtab.arrays import Floats, Ints, Keys, Labels, Mask
from trimtab.data import names
from trimtab.data.hashing import hash_labels
from trimtab.data.vectors import Vectors
from trimtab.formula import Text
from trimtab.traffic.programme.insights import audience, category, stock
from trimtab.traffic.programme.insights.queries import TopQueries
from trimtab.traffic.programme.keyed import Keyed, find, keys_of
from trimtab.traffic.programme.potential_traits import Attributes, traits_of

DAY = 86_400.0
_MEMORY = 3 * DAY
_FEW_SEARCHES = 3
_MOST_QUERIES = 10
_MOST_PEERS = 20_000
_ENOUGH_ORDERS = 100


class Query(Struct, frozen=True):
    query: str
    clicks: int
    """Observed, at least."""
    source: Literal["item", "category"]


class ItemInsights(Struct, frozen=True):
    audience: list[audience.Segment]
    queries: list[Query]
    stock: stock.Cover | None
    measure: Literal["orders", "clicks"]
    """What the category's groups are compared by: clicks, until it has enough orders."""
    price_bands: list[category.Group]
    attributes: list[category.Group]
    """Only those that stand out, the best first."""
    notes: dict[str, str]
    """For each of the parts above that is empty, why."""


class Insights:
    """Items and users are known by the hashes of their IDs, as in a `Batch`."""

    def __init__(self, items: Attributes | None = None, users: Attributes | None = None) -> None:
        counts = ("exposure", "clicks", "orders", "recent", "recent_at", "first")
        self._counts = Keyed(*((name, float) for name in counts))
        self._audiences = audience.Audiences(users)
        self._own_queries, self._category_queries = TopQueries(8), TopQueries(32)
        self.describe(items)

    def describe(self, items: Attributes | None) -> None:
        """Take a new table of items. The counts stay."""
        keys = np.zeros(0, np.uint64) if items is None else keys_of(items, names.ITEM)
        self._keys, rows = np.unique(keys, return_index=True)
        traits = {} if items is None else traits_of(items)
        self._traits = {n: t[rows] for n, t in traits.items() if not isinstance(t, Vectors)}
        text = self._traits.pop(names.CATEGORY, None)
        self._categories = np.zeros(len(rows) + 1, np.uint64)  # the last is for unlisted items
        if isinstance(text, Text):
            self._categories[:-1] = hash_labels(text.labels)[text.codes]
        self._own_queries.keep(self._counts.held["key"])

    def shown(self, items: Keys, times: Floats, exposure: Floats) -> None:
        """Old items too: they are what a category is known by."""
        places, counts = self._counts.touch(items, times), self._counts.records
        fresh = counts["first"][places] == 0
        counts["first"][places[fresh]] = np.inf
        np.minimum.at(counts["first"], places, times)
        np.add.at(counts["exposure"], places, exposure)

    def clicked(
        self, items: Keys, users: Keys, times: Floats, is_new: Mask, bands: Ints, queries: Labels
    ) -> None:
        """`bands` are from `Likings.bands`. A query is empty outside search."""
        places, counts = self._counts.touch(items, times), self._counts.records
        now = counts["time"][places]
        counts["recent"][places] *= np.exp((counts["recent_at"][places] - now) / _MEMORY)
        counts["recent_at"][places] = now
        np.add.at(counts["recent"], places, np.exp((times - now) / _MEMORY))
        np.add.at(counts["clicks"], places, 1)
        self._audiences.clicked(items, users, times, bands, is_new)
        self._own_queries.add(items[is_new], queries[is_new])
        self._category_queries.add(self._categories[find(self._keys, items)], queries)

    def ordered(self, items: Keys, times: Floats) -> None:
        places = self._counts.touch(items, times)
        np.add.at(self._counts.records["orders"], places, 1)

    def state(self) -> dict[str, pl.DataFrame]:
        """The counts, by name. The tables of items and users are left out."""
        found = dict(zip(("audiences", "groups"), self._audiences.frames(), strict=True))
        queries = {"item_queries": self._own_queries, "category_queries": self._category_queries}
        return found | {n: own.frame() for n, own in ({"counts": self._counts} | queries).items()}

    def restore(self, table: Callable[[str], pl.DataFrame]) -> None:
        """`table` gives each of a `state` by its name."""
        self._counts.restore(**{column.name: column.to_numpy() for column in table("counts")})
        self._audiences.restore(table("audiences"), table("groups"))
        self._own_queries.restore(table("item_queries"))
        self._category_queries.restore(table("category_queries"))

    def of(
        self,
        item: str,
        now: float,
        stock_column: str = "stock",
        ripeness: Callable[[Floats], Floats] = np.ones_like,
    ) -> ItemInsights:
        """`ripeness` is the share of orders that have come so many seconds after their clicks."""
        key = hash_labels(np.array([item], object))
        (row,) = find(self._keys, key)
        peers = np.flatnonzero(self._categories[:-1] == self._categories[row])
        peers = peers[:: 1 + len(peers) // _MOST_PEERS]  # in order of hash, so a fair sample
        counts = self._counts.of(self._keys[peers])
        peers, counts = peers[counts["exposure"] > 0], counts[counts["exposure"] > 0]
        measure: Literal["orders", "clicks"]
        measure = "orders" if counts["orders"].sum() >= _ENOUGH_ORDERS else "clicks"
        traits = {name: t[peers] for name, t in self._traits.items() if name != stock_column}
        groups = category.compare(traits, counts[measure], counts["exposure"])
        prices = [group for group in groups if group.attribute == names.PRICE]
        best = [group for group in groups if group.stands_out and group.attribute != names.PRICE]
        best.sort(key=lambda group: -group.low)

        own, stocks = self._counts.of(key), self._traits.get(stock_column)
        units = float(stocks[row]) if isinstance(stocks, np.ndarray) and row >= 0 else np.nan
        lasts = _cover(units, own, counts, now, ripeness) if np.isfinite(units) else None
        segments, queries = self._audiences.of(key), self._queries(key, self._categories[[row]])
        thin = "Not enough data:"
        unsold = f"{thin} too few recent clicks on it, or orders in its category, for a forecast."
        unstocked = f"The table of items has no `{stock_column}` for it."
        few = f"{thin} too few of its category's items have been shown and clicked."
        notes = {
            "audience": not segments and f"{thin} fewer than {audience.FEW_CLICKS} clicks.",
            "queries": not queries and f"{thin} no search has led to {_FEW_SEARCHES} clicks.",
            "stock": not lasts and (unsold if np.isfinite(units) else unstocked),
            "price_bands": not prices
            and (few if names.PRICE in traits else "The table of items has no `price`."),
            "attributes": not best and ("None does clearly better." if groups else few),
        }
        reasons = {part: note for part, note in notes.items() if isinstance(note, str)}
        return ItemInsights(segments, queries, lasts, measure, prices, best, reasons)

    def _queries(self, item: Keys, its_category: Keys) -> list[Query]:
        own = {q: n for q, n in self._own_queries.of(item).items() if n >= _FEW_SEARCHES}
        others = self._category_queries.of(its_category).items()
        found = [Query(query, clicks, "item") for query, clicks in own.items()]
        found += [Query(q, n, "category") for q, n in others if n >= _FEW_SEARCHES and q not in own]
        return found[:_MOST_QUERIES]


def _cover(
    units: float,
    own: np.ndarray,
    peers: np.ndarray,
    now: float,
    ripeness: Callable[[Floats], Floats],
) -> stock.Cover | None:
    def ripe_clicks(counts: np.ndarray) -> float:
        """Taking an item's clicks to be spread evenly over its life."""
        ages = (now - counts["first"]).clip(0)[:, None] * (np.arange(8) + 0.5) / 8
        return float(counts["clicks"] @ ripeness(ages).mean(axis=1))

    recent = float(own["recent"][0] * np.exp(min(own["recent_at"][0] - now, 0) / _MEMORY))
    orders, clicks = float(peers["orders"].sum()), ripe_clicks(peers)
    if recent < stock.FEW_CLICKS or min(orders, clicks) < category.FEW_EVENTS:
        return stock.Cover(0.0, 0.0, 0.0, 0.0, 0.0) if units <= 0 else None
    # Less than a day's traffic, which has a rhythm, is not taken for more than a day's.
    days = float(-np.expm1(-max(now - own["first"][0], DAY) / _MEMORY)) * _MEMORY / DAY
    conversion = orders / clicks
    due = conversion * ripe_clicks(own)
    return stock.cover(units, recent, days, float(own["orders"][0]), due, conversion)
