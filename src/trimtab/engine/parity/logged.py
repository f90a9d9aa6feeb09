"""The decision log, cut into parts whose requests were all served in one way."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import polars as pl

from trimtab.arrays import Floats
from trimtab.data import names
from trimtab.data.table import Table, TableSource
from trimtab.engine.needs import Needs
from trimtab.engine.release import Plan
from trimtab.engine.settings import DEFAULT_SCENE
from trimtab.errors import InputError
from trimtab.formula import Fields
from trimtab.ranking.policy import Policy
from trimtab.state.store import Store


@dataclass(frozen=True)
class Part:
    rows: pl.DataFrame
    needs: Needs
    policy: Policy
    filled: list[str]
    """The columns that the server supplied."""
    tables: dict[str, Table]
    """The items and the users, by their key."""

    @property
    def uncalibrated(self) -> pl.DataFrame:
        """The columns as they were sent, joined or computed."""
        raw = {name: f"raw_{name}" for name in self.needs.calibration}
        return self.rows.with_columns(**{n: r for n, r in raw.items() if r in self.rows})


class Releases:
    """`tables` stand in for those that the releases name."""

    def __init__(self, state: Path, store: Store, tables: Mapping[str, TableSource]) -> None:
        self.state, self.store, self._given = state, store, tables
        self.plan, self.tables = cache(self._plan), cache(self._tables)
        self.needs = cache(lambda number, scene: Needs(self.plan(number), scene))
        self.policies = cache(lambda number: self.plan(number).policies())

    def parts(self, rows: pl.DataFrame) -> Iterator[Part]:
        rows = with_empty(rows, [names.FILLED])
        for (number,), own in rows.group_by(names.RELEASE, maintain_order=True):
            scene = pl.col(names.SCENE)
            scene = pl.when(scene.is_in(list(self.plan(number).scenes))).then(scene)
            keys = scene.fill_null(DEFAULT_SCENE), names.POLICY, names.FILLED
            for (name, version, filled), part in own.group_by(*keys, maintain_order=True):
                needs, policy = self.needs(number, name), self.policies(number)[version]
                supplied = filled.split(",") if filled else []
                yield Part(part, needs, policy, supplied, self.tables(number))

    def _plan(self, number: int) -> Plan:
        if (release := self.store.release(number)) is None:
            raise InputError(
                f"{self.state}: the log names release {number}, but the store has none"
            )
        return Plan.load(release.content)

    def _tables(self, number: int) -> dict[str, Table]:
        plan = self.plan(number)
        aliases = {n: own for s in plan.scenes for n, own in self.needs(number, s).aliases.items()}
        tables = {
            key: Table(source, role, aliases)
            for role, key in (("items", names.ITEM), ("users", names.USER))
            if (source := self._given.get(role, getattr(plan, role))) is not None
        }
        embeds = any(policy.page.vectors for policy in self.policies(number).values())
        if plan.shop and names.ITEM in tables and not embeds:
            from trimtab.engine.recommending.stock import rules_of, without_variants

            rules = rules_of(plan.shop, self.state)
            tables[names.ITEM] = without_variants(tables[names.ITEM], aliases, *rules)
        return tables


def with_empty(rows: pl.DataFrame, wanted: Iterable[str]) -> pl.DataFrame:
    """A column that no request brought is not in the log."""
    return rows.with_columns(pl.lit(None, pl.String).alias(n) for n in wanted if n not in rows)


def numbers_of(rows: pl.DataFrame, name: str) -> Floats:
    return Table(rows).read(Fields({name: None}, {names.ITEM: None})).number(name)
