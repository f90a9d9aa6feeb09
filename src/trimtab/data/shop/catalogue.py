"""The items that can be recommended. An item's code is its place here."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl

from trimtab.arrays import Floats, Ints, Labels, Mask
from trimtab.data import names
from trimtab.data.codes import factorize
from trimtab.data.shop.spec import STOCK
from trimtab.formula import Text

OWN_COLUMNS = (names.ITEM, names.PRICE, names.CATEGORY, STOCK[0])


@dataclass(frozen=True)
class Catalogue:
    table: pl.DataFrame
    """A row an item: `item_id`, `price` (null if unknown), `category` (empty if unknown),
    `in_stock`, and any attributes that were asked for."""

    @classmethod
    def of(cls, table: pl.DataFrame) -> Self:
        """From a frame with distinct `item_id`s, whose other columns are optional."""
        defaults = {
            names.PRICE: pl.lit(None, pl.Float64),
            names.CATEGORY: pl.lit(""),
            STOCK[0]: pl.lit(True),
        }
        table = table.with_columns(**{n: value for n, value in defaults.items() if n not in table})
        return cls(table.select(*OWN_COLUMNS, pl.exclude(OWN_COLUMNS)))

    def followed_by(self, other: "Catalogue") -> "Catalogue":
        """With the items that only `other` has at its end, so items and categories keep codes."""
        newer = other.table.join(self.table, on=names.ITEM, how="anti", maintain_order="left")
        both = [self.table, newer.select(OWN_COLUMNS)]
        return Catalogue(pl.concat(both, how="diagonal_relaxed")) if len(newer) else self

    def __len__(self) -> int:
        return len(self.table)

    @cached_property
    def ids(self) -> Labels:
        return self.table[names.ITEM].to_numpy()

    @cached_property
    def price(self) -> Floats:
        """Above zero, or NaN."""
        return self.table[names.PRICE].cast(pl.Float64).to_numpy()

    @cached_property
    def category(self) -> Text:
        return factorize(self.table[names.CATEGORY])

    @cached_property
    def in_stock(self) -> Mask:
        return self.table[STOCK[0]].to_numpy()

    @cached_property
    def code_of(self) -> dict[str, int]:
        return {item: code for code, item in enumerate(self.ids)}

    def codes(self, ids: Iterable[str]) -> Ints:
        """-1 for an ID that it lacks."""
        code_of = self.code_of
        return np.array([code_of.get(item, -1) for item in ids], np.int32)
