"""A state folder as a source of tables: its decisions are candidates, and its store has events."""

from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import polars as pl

from trimtab.data import names
from trimtab.data.sources import ROW, Source
from trimtab.errors import InputError, Unavailable
from trimtab.state.folder import StateFolder, StatePath, open_store
from trimtab.state.reading import Snapshot
from trimtab.state.store import EVENT_SCHEMA, Store

USUAL_TYPES = ("impression", "click", "order")


def open_state(folder: Path, role: str) -> Source:
    if role in ("items", "users"):
        raise InputError(f"{folder}: a state folder holds candidates and events, not {role}")
    if role == "events":
        return _Events(f"the events of {folder}", pl.LazyFrame(schema=EVENT_SCHEMA), state=folder)
    snapshot = beside_events(folder)
    if not snapshot.rows:
        lacking = f"{folder}: no request with candidates has been logged yet."
        raise InputError(" ".join([lacking, *snapshot.notes]))
    frame = pl.LazyFrame(schema=snapshot.layout.schema)
    return _Candidates(str(folder), frame, state=folder, snapshot=snapshot)


def beside_events(state: StatePath) -> Snapshot:
    """The decisions, with no column that would hide those that events give."""
    types = event_types(StateFolder.existing(state).path)
    return Snapshot(state, [*types, *(f"{kind}_{names.VALUE}" for kind in types)])


def read_events(folder: Path) -> pl.DataFrame:
    with _opened(folder) as store:
        return store.events()


def live_content(folder: Path) -> bytes | None:
    """That of the live release, if there is one."""
    with _opened(folder) as store:
        release = store.release(store.live_number() or 0)
        return release.content if release else None


def release_contents(folder: Path) -> dict[int, bytes]:
    with _opened(folder) as store:
        return {release.number: release.content for release in store.releases()}


def event_types(folder: Path) -> list[str]:
    """The usual ones, and any that were declared or have come."""
    with _opened(folder) as store:
        return list(dict.fromkeys([*USUAL_TYPES, *store.event_counts()]))


@contextmanager
def _opened(folder: Path) -> Iterator[Store]:
    try:
        with closing(open_store(folder, create=False)) as store:
            yield store
    except Unavailable as error:
        raise InputError(f"{folder}: {error}") from None


@dataclass(frozen=True, kw_only=True)
class _Candidates(Source):
    snapshot: Snapshot

    @property
    def notes(self) -> list[str]:
        return self.snapshot.notes

    def collect(
        self, columns: Collection[str], ids: Collection[str] = (), limit: int | None = None
    ) -> pl.DataFrame:
        columns = columns or [names.POSITION]
        tables = [self.snapshot.layout.schema.to_frame().select(pl.selectors.by_name(columns))]
        for table in self.snapshot.tables(tables[0].columns):
            tables.append(table)
            if limit is not None and sum(map(len, tables)) >= limit:
                break
        return pl.concat(tables).slice(0, limit).with_row_index(ROW)


@dataclass(frozen=True, kw_only=True)
class _Events(Source):
    """They are read when first used, and once."""

    state: Path

    @cached_property
    def _stored(self) -> pl.DataFrame:
        return read_events(self.state)

    @cached_property
    def columns(self) -> list[str]:
        """Without `request_id` if no event has one, so that they are attributed by user.

        Likewise without `category`, which is then the item's.
        """
        events = self._stored
        unnamed = len(events) and not events[names.REQUEST].count()
        absent = {names.REQUEST: unnamed, names.CATEGORY: not events[names.CATEGORY].count()}
        return [name for name in events.columns if not absent.get(name)]

    @cached_property
    def event_types(self) -> list[str]:
        return event_types(self.state)

    @property
    def notes(self) -> list[str]:
        counts = self._stored.filter(_LACKS_VALUE)[names.TYPE].value_counts(sort=True)
        return [f"{n:,} {kind} events have no value, and add 0 to it." for kind, n in counts.rows()]

    def collect(
        self, columns: Collection[str], ids: Collection[str] = (), limit: int | None = None
    ) -> pl.DataFrame:
        value = pl.when(_LACKS_VALUE).then(0.0).otherwise(names.VALUE).alias(names.VALUE)
        events = self._stored.with_columns(value).with_row_index(ROW)
        return events.select(*columns, ROW).slice(0, limit)


_LACKS_VALUE = pl.col(names.VALUE).is_null() & (pl.col(names.VALUE).count().over(names.TYPE) > 0)
"""Unlike a file, the store cannot be corrected, so one such event must not bar `order_value`."""
