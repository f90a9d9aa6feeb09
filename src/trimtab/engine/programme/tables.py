"""The live release's items and users tables, whole, since any attribute may tell something."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import polars as pl

from trimtab.data import names
from trimtab.data.cells import composite, to_labels
from trimtab.data.sources import ROW, Source, open_sources
from trimtab.data.table import Aliases, Table
from trimtab.engine.attributes import stamp
from trimtab.engine.needs import Needs
from trimtab.engine.release import Plan
from trimtab.engine.releasing import live_release
from trimtab.errors import InputError, RowError
from trimtab.state.store import Store

STOCK = "stock"
_KEYS = {"items": names.ITEM, "users": names.USER}


class Tables:
    def __init__(self, store: Store, given: Mapping[str, Any]) -> None:
        """`given` stand in for those that the release names."""
        self._store, self._given = store, given
        self._kept: dict[str, tuple[object, pl.DataFrame]] = {}
        self._number: int | None = None

    @property
    def plan(self) -> Plan:
        if self._number != self._store.live_number():
            release = live_release(self._store)
            plan = self._plan = Plan.load(release.content)
            needs = (Needs(plan, scene) for scene in plan.scenes)
            self.aliases = {name: own for each in needs for name, own in each.aliases.items()}
            self._number = release.number
        return self._plan

    def items(self) -> pl.DataFrame:
        """The same object until the table changes."""
        if (frame := self._frame("items")) is None:
            raise InputError(
                "the programme needs a table of items. Name one under [data] in the serving file."
            )
        return frame

    def unlisted(self, items: list[str]) -> int:
        """With no table that can be read, any ID may be an item's."""
        with suppress(InputError):
            if items:
                return len(items) - int(
                    pl.Series(items).is_in(self.items()[names.ITEM].implode()).sum()
                )
        return 0

    def users(self) -> pl.DataFrame | None:
        return self._frame("users")

    def _frame(self, role: str) -> pl.DataFrame | None:
        if (source := self._given.get(role, getattr(self.plan, role))) is None:
            return None
        mark = None if role in self._given else source, stamp(source), self.aliases
        if role not in self._kept or self._kept[role][0] != mark:
            if (key := _KEYS[role]) not in (table := Table(source, role, self.aliases)):
                raise table.missing(key)
            parts = [_whole(part, key, self.aliases) for part in open_sources(source, role)]
            frame = pl.concat(parts, how="diagonal_relaxed")
            if key == names.ITEM and (shop := self.plan.shop):
                from trimtab.engine.recommending.stock import chosen_rows, rules_of

                frame = chosen_rows(frame, self.aliases, *rules_of(shop, self._store.folder))
            self._kept[role] = mark, frame
        return self._kept[role][1]


def _whole(source: Source, key: str, aliases: Aliases) -> pl.DataFrame:
    """Under Trimtab's names, with the IDs as text."""
    stored = {}
    for name in (key, names.CATEGORY, names.PRICE, STOCK, *aliases):
        alias = aliases.get(name, name)
        own = [source.find(part) for part in ([alias] if isinstance(alias, str) else alias)]
        if found := [part for part in (own if all(own) else [source.find(name)]) if part]:
            stored[name] = found
    frame = source.collect(source.columns, stored.get(key, ())).drop(ROW)
    try:
        columns = {name: _column(frame.select(own), name == key) for name, own in stored.items()}
    except RowError as error:
        raise InputError(f"{source.name}, row {error.row + 1}: {error}") from None
    frame = frame.drop({own[0] for own in stored.values() if not own[1:]}).with_columns(**columns)
    return frame.filter(pl.col(key) != "") if key in stored else frame.clear()


def _column(parts: pl.DataFrame, is_key: bool) -> pl.Series:
    if parts.width == 1 and not is_key:
        return parts.to_series()
    labels = [to_labels(part, is_id=True) for part in parts]
    return composite(labels) if labels[1:] else labels[0].cast(pl.String)
