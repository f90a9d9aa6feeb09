"""The columns of logged requests, completed from the tables for those ranked before a booking."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from trimtab.arrays import Floats, Ints, Mask
from trimtab.data import names
from trimtab.data.cells import to_array, to_labels
from trimtab.data.codes import factorize
from trimtab.data.columns import Columns
from trimtab.data.vectors import Vectors
from trimtab.engine import cells
from trimtab.engine.attributes import Attributes
from trimtab.engine.campaigns.columns import ALWAYS_THERE, numbers
from trimtab.engine.needs import Needs
from trimtab.engine.release import Plan
from trimtab.formula import Fields, Text
from trimtab.formula.text import plain_label
from trimtab.state.layout import Layout
from trimtab.state.requests import CONSTANTS, SERVED, SIZE, keys


class Joiner:
    def __init__(
        self, plan: Plan, given: Mapping[str, Any], wanted: Fields, state: Path | None
    ) -> None:
        """`given` stand in for the plan's tables."""
        needs = [Needs(plan, name) for name in plan.scenes]
        self.aliases = {name: own for each in needs for name, own in each.aliases.items()}
        embedded = (name for each in needs for p in each.policies for name in p.page.vectors)
        how = self.aliases, Fields(vectors=dict.fromkeys(embedded)), wanted
        self.tables: dict[str, Attributes] = {}
        for role, key in (("items", names.ITEM), ("users", names.USER)):
            if (source := given.get(role, getattr(plan, role))) is None:
                continue
            if key == names.ITEM and plan.shop:
                from trimtab.engine.recommending.stock import ShopItems, rules_of

                self.tables[key] = ShopItems(source, key, *how, *rules_of(plan.shop, state))
            else:
                self.tables[key] = Attributes(source, key, *how)

    @property
    def is_stale(self) -> bool:
        return any(table.is_stale for table in self.tables.values())

    def columns(
        self, requests: pl.DataFrame, wanted: Fields, rows: Ints | None
    ) -> tuple[Columns, dict[str, Mask]]:
        """Of these rows, or all; and by column, the requests that have it."""
        layout, owners = Layout(keys(requests.columns)), np.arange(len(requests))
        sources = {name: self._sources(name, layout) for name in wanted.names}
        read = {names.ITEM, *(name for each in sources.values() for name in each)}
        table, owners = layout.table(requests, read), np.repeat(owners, requests[SIZE].to_numpy())
        if rows is not None:
            table, owners = table[rows], owners[rows]
        ids = {names.ITEM: as_text(table[names.ITEM], names.ITEM)}
        ids[names.USER] = factorize(requests[names.USER])[owners]
        found, present = Columns({}, {}, np.arange(len(table))), {}
        for name, own in sources.items():
            column = table.select(pl.coalesce(*own)).to_series() if own else _empty(len(table))
            present[name] = _have(requests, own) | (name in ALWAYS_THERE)
            if name in wanted.numbers:
                found.numbers[name] = as_numbers(column)
            if name in wanted.texts:
                found.texts[name] = ids[name] if name in ids else as_text(column, name)
            if name in wanted.vectors:
                found.vectors[name] = self._vectors(name, column, ids[names.ITEM])
            for key, attributes in self.tables.items():
                if name in attributes and not present[name].all():
                    _fill(found, name, present[name][owners], attributes, ids[key])
                    present[name] = np.ones(len(requests), bool)
        return found, present

    def _sources(self, name: str, layout: Layout) -> list[str]:
        return [own for own in {name: 0, self.aliases.get(name, name): 0} if own in layout.schema]

    def _vectors(self, name: str, column: pl.Series, items: Text) -> Vectors:
        """Those of the items table are not logged."""
        table = self.tables.get(names.ITEM)
        if column.count() or not table or name not in table.vectors:
            return Vectors.of_cells(column)
        return table.vectors[name][table.places(items.labels.tolist())[items.codes]]


def constant(requests: pl.DataFrame, name: str) -> pl.Series:
    """Per request, as text."""
    own = [key for key in keys(requests.columns) if (key.part, key.name) == (CONSTANTS, name)]
    texts = [pl.col(str(key)).cast(pl.String) for key in own]
    found = requests.select(pl.coalesce(texts)).to_series() if own else _empty(len(requests))
    return found.alias(name)


def _have(requests: pl.DataFrame, own: Sequence[str]) -> Mask:
    found = np.zeros(len(requests), bool)
    for key in keys(requests.columns):
        if key.name in own and key.part != SERVED:
            found |= requests[str(key)].is_not_null().to_numpy()
    return found


def _fill(found: Columns, name: str, known: Mask, table: Attributes, ids: Text) -> None:
    listed = table.cells(name, table.places(ids.labels.tolist()))
    if name in found.numbers:
        found.numbers[name] = np.where(known, found.numbers[name], numbers(listed)[ids.codes])
    if name in found.texts:
        found.texts[name] = found.texts[name].where(known, cells.text(listed, name)[ids.codes])


def as_numbers(column: pl.Series) -> Floats:
    if column.dtype.is_numeric() or column.dtype == pl.Boolean:
        return to_array(column, pl.Float64)
    if column.dtype.is_nested() or not column.count():
        return np.full(len(column), np.nan)
    text = factorize(column)
    return numbers([label or None for label in text.labels])[text.codes]


def as_text(column: pl.Series, name: str) -> Text:
    text = factorize(to_labels(column))
    return text if name in names.IDS else text.relabel(plain_label)


def _empty(size: int) -> pl.Series:
    return pl.repeat(None, size, dtype=pl.String, eager=True)
