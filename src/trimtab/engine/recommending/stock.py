"""A shop's items table, read by the rules that building used: variants, prices and stock."""

import polars as pl

from trimtab.data import names
from trimtab.data.shop import Catalogue, ShopSpec
from trimtab.data.shop.catalogue import OWN_COLUMNS
from trimtab.data.shop.spec import ORDER, QUANTITY, STOCK
from trimtab.data.shop.variants import listed_items
from trimtab.data.table import Aliases, Table, TableSource
from trimtab.engine.attributes import Attributes, stamp
from trimtab.formula import Fields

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
        """A row an item. The popular variant, without `sales`, is the one that `built` has."""
        before, table = stamp(source), Table(source, "items", aliases)
        skipped = (*names.IDS, *OWN_COLUMNS, *wanted.vectors)
        more = [n for n in (wanted | extra).names if n in table and n not in skipped]
        sold = built.table.with_columns(pl.lit(ORDER).alias(names.TYPE), pl.lit(1).alias(QUANTITY))
        items = listed_items(table, rules, sold, Fields(texts=dict.fromkeys(more)), {}).table
        super().__init__(items, key, {}, wanted | Fields({IN_STOCK: None}), extra)
        if wanted.vectors:
            raw = Attributes(source, key, aliases, Fields(vectors=wanted.vectors), Fields())
            places = raw.places([*map(str, self._places), ""])
            self.vectors = {name: vectors[places] for name, vectors in raw.vectors.items()}
        self._source, self._stamp, self._seen = source, before, before
