"""A shop's items table, read by the rules that building used: variants, prices and stock."""

from collections.abc import Callable, Iterable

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
from trimtab.formula import Call, Column, Fields, Formula
from trimtab.ranking.policy import Policy

IN_STOCK = STOCK[0]


class ShopItems(Attributes):
    def __init__(
        self,
        source: TableSource,
        key: str,
        aliases: Aliases,
        wanted: Fields,
        extra: Fields,
        rules: ShopSpec,
        built: Catalogue,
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


def without_variants(
    table: Table, aliases: Aliases, rules: ShopSpec, built: Callable[[], Catalogue]
) -> Table:
    """With a row an item as a server has it, less embeddings, for checks on that server."""
    ids = table.read(Fields(texts={names.ITEM: None})).text(names.ITEM)
    if len(ids.labels) == len(ids):
        return table
    kinds = table.head(1).schema.items()
    vectors = [name for name, kind in kinds if kind.is_nested() and kind != pl.List(pl.String)]
    columns = [name for name in (*aliases, *table.columns) if name not in vectors]
    return Table(_by_item(table, columns, rules, built()).table, "items")


def _by_item(table: Table, columns: Iterable[str], rules: ShopSpec, built: Catalogue) -> Catalogue:
    """The popular variant, without `sales`, is the one that `built` has."""
    more = dict.fromkeys(n for n in columns if n in table and n not in (*names.IDS, *OWN_COLUMNS))
    sold = built.table.with_columns(pl.lit(ORDER).alias(names.TYPE), pl.lit(1).alias(QUANTITY))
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
