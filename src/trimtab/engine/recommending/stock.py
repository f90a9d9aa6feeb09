"""A shop's items table, read by the rules that building used: variants, prices and stock."""

from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
import polars as pl

from trimtab.arrays import Ints, Mask
from trimtab.data import names
from trimtab.data.shop import Catalogue, ShopSpec
from trimtab.data.shop.catalogue import OWN_COLUMNS
from trimtab.data.shop.spec import ORDER, QUANTITY, STOCK
from trimtab.data.shop.variants import listed_items
from trimtab.data.table import Aliases, Table, TableSource
from trimtab.engine.attributes import Attributes, stamp
from trimtab.engine.recommending.copies import kept_recall
from trimtab.formula import Call, Column, Fields, Formula
from trimtab.ranking.policy import Policy

IN_STOCK, UNITS = STOCK
_PLACE = "place in the table"
Built = Callable[[], Catalogue]
"""The catalogue of the scene's recall, which is slow to load and seldom needed."""


def rules_of(shop: tuple[ShopSpec, str], state: Path | None) -> tuple[ShopSpec, Built]:
    """From a plan's `shop`."""
    assert state
    return shop[0], lambda: kept_recall(state, shop[1]).catalogue


class ShopItems(Attributes):
    def __init__(
        self,
        source: TableSource,
        key: str,
        aliases: Aliases,
        wanted: Fields,
        extra: Fields,
        rules: ShopSpec,
        built: Built,
    ) -> None:
        before, table = stamp(source), Table(source, "items", aliases)
        columns = [name for name in (wanted | extra).names if name not in wanted.vectors]
        self.catalogue = _by_item(table, columns, rules, built)
        super().__init__(self.catalogue.table, key, {}, wanted | Fields({IN_STOCK: None}), extra)
        if wanted.vectors:
            raw = Attributes(source, key, aliases, Fields(vectors=wanted.vectors), Fields())
            places = raw.places([*map(str, self._places), ""])
            self.vectors = {name: vectors[places] for name, vectors in raw.vectors.items()}
        self._source, self._stamp, self._seen = source, before, before

    def can_offer(self, rows: Ints, policy: Policy) -> Mask:
        """In stock, with the numbers that its score needs: one gap must not fail every request."""
        allowed = self._cells[IN_STOCK][rows] > 0
        for name in set().union(*(_needed(part) for own in policy.fixed.sums for part in own)):
            if name in self and self._cells[name].dtype.kind == "f":
                allowed &= ~np.isnan(self._cells[name][rows])
        return allowed


def has_variants(table: Table) -> bool:
    ids = table.read(Fields(texts={names.ITEM: None})).text(names.ITEM)
    return len(ids.labels) < len(ids)


def without_variants(table: Table, aliases: Aliases, rules: ShopSpec, built: Built) -> Table:
    """With a row an item as a server has it, less embeddings, for checks on that server."""
    if not has_variants(table):
        return table
    kinds = table.head(1).schema.items()
    vectors = [name for name, kind in kinds if kind.is_nested() and kind != pl.List(pl.String)]
    columns = [name for name in (*aliases, *table.columns) if name not in vectors]
    return Table(_by_item(table, columns, rules, built).table, "items")


def chosen_rows(
    frame: pl.DataFrame, aliases: Aliases, rules: ShopSpec, built: Built
) -> pl.DataFrame:
    """Of a table under Trimtab's names, the variants that price their items, with the `in_stock`
    of the rules and the `stock` of all variants together."""
    theirs = {own: name for name, own in aliases.items() if isinstance(own, str)}
    table = Table(frame.with_row_index(_PLACE), "items", theirs)
    served = _by_item(table, [_PLACE], rules, built).table
    if UNITS in frame:
        units = pl.col(UNITS).cast(pl.Float64, strict=False).clip(0)
        frame = frame.with_columns(pl.when(units.count() > 0).then(units.sum()).over(names.ITEM))
    own = served.select(IN_STOCK, *([names.PRICE] if names.PRICE in frame else []))
    return frame[served[_PLACE].cast(pl.Int64)].with_columns(own)


def _by_item(table: Table, columns: Iterable[str], rules: ShopSpec, built: Built) -> Catalogue:
    """The popular variant, without `sales`, is the one that `built` has."""
    more = dict.fromkeys(n for n in columns if n in table and n not in (*names.IDS, *OWN_COLUMNS))
    sold = built().table if rules.variant_price == "popular" else pl.DataFrame()
    sold = sold.with_columns(pl.lit(ORDER).alias(names.TYPE), pl.lit(1).alias(QUANTITY))
    return listed_items(table, rules, sold, Fields(texts=more), {})


def _needed(formula: Formula) -> set[str]:
    """The columns that leave the formula missing, whatever the others hold."""
    match formula:
        case Column(name):
            return {name}
        case Call("coalesce", choices):
            return set.intersection(*map(_needed, choices))
        case Call("where", (test, *_)):
            return _needed(test)
        case Call(name, operands) if name not in ("missing", "and", "or"):
            return set().union(*map(_needed, operands))
    return set()
