"""Compute history features and predictions again, with the training code on the whole log."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from trimtab.arrays import Floats, Mask
from trimtab.data import names
from trimtab.data.columns import Columns
from trimtab.data.events import Events
from trimtab.data.log import LogReader
from trimtab.data.table import Table
from trimtab.engine.features.definition import Definition
from trimtab.engine.parity.behaviours import trails_of
from trimtab.engine.parity.findings import NETWORK_TOLERANCE, TOLERANCE, Kind, ParityResult, same
from trimtab.engine.parity.lag import Arrivals
from trimtab.engine.parity.logged import Part, Releases, numbers_of, with_empty
from trimtab.prediction.behaviour.logged import listed_in
from trimtab.prediction.behaviour.spec import FEATURES
from trimtab.prediction.behaviour.trails import Trails
from trimtab.prediction.candidates import Candidates
from trimtab.prediction.history import History
from trimtab.prediction.model import load_increments
from trimtab.prediction.past import concatenated, increments_of, pages_of, without

_OWN = (names.REQUEST, names.USER, names.ITEM, names.TIMESTAMP, names.POSITION, names.SCENE)


class Histories:
    """The check of all that one model, or the default history, supplied."""

    def __init__(self, definition: Definition, releases: Releases, log: pl.LazyFrame) -> None:
        self._definition, self._releases = definition, releases
        self._read = [*_OWN, *definition.needs.names]
        kept = pl.col(names.POSITION).is_not_null() | pl.col(names.REQUEST).is_first_distinct()
        columns = {*self._read, names.RELEASE, names.POLICY} & set(log.collect_schema())
        shown = log.select(sorted(columns)).filter(kept).collect()
        newest = shown[names.RELEASE][shown[names.TIMESTAMP].arg_max() or 0]
        items = releases.tables(newest).get(names.ITEM)
        self._log, self._events = self._candidates(shown), releases.store.events()
        self._listed = listed_in(items if definition.behaviour else None, definition.recipe)
        self._increments = self._past(shown, items)

    def check(
        self, parts: Sequence[tuple[Part, list[str]]], arrivals: Arrivals, result: ParityResult
    ) -> None:
        """Each part comes with the columns to check."""
        empty, increments = History(tuple(self._definition.recipe.targets)), self._increments
        requests = pl.concat(part.rows.select(names.REQUEST, names.TIMESTAMP) for part, _ in parts)
        whole, sure = empty.plus(increments), empty.plus(arrivals.delayed(increments, requests))
        trails, sure_trails = (
            trails_of(self._definition, events, self._log, self._listed)
            for events in (self._events, arrivals.delayed_events(self._events, requests))
        )
        for part, columns in parts:
            rows = part.uncalibrated
            candidates = self._candidates(rows)
            order = candidates.columns.source_rows
            later = replace(candidates, starts=arrivals.latest_starts(rows)[order])
            views = (
                (candidates, whole, trails),
                (candidates, sure, sure_trails),
                (later, whole, trails),
            )
            offline, *others = (self._computed(*view, columns) for view in views)
            moved = [~same(offline[n], other[n]) for other in others for n in offline]
            for name in columns:
                served = numbers_of(with_empty(rows, [name]), name)[order]
                bounds = np.array([offline[name], *(other[name] for other in others)])
                is_predicted = name in self._definition.predicted
                if is_predicted and self._definition.recipe.is_neural:
                    is_equal = same(served, offline[name], NETWORK_TOLERANCE)
                    served = np.where(is_equal, offline[name], served)
                is_sum = not (is_predicted or name.endswith("_rate") or name in FEATURES)
                excused = _between(served, bounds) if is_sum else _near(served, bounds, moved)
                kind: Kind = "prediction" if is_predicted else "history"
                result.compare(name, kind, rows[order], served, offline[name], excused)

    def _computed(
        self, rows: Candidates, history: History, trails: Trails | None, wanted: list[str]
    ) -> dict[str, Floats]:
        behaviour, predictors = self._definition.behaviour, self._definition.predictors
        described = behaviour and trails and rows.described(behaviour, trails, self._listed)
        inputs = rows.inputs(history, described or None)
        found = inputs.features.numbers | (predictors.predict(inputs, wanted) if predictors else {})
        unlearnt = [name for name in wanted if name not in found]
        return found | history.features(rows.subjects, rows.starts, unlearnt)

    def _candidates(self, rows: pl.DataFrame) -> Candidates:
        """Outcomes come from the events later; here they only need to exist."""
        recipe = self._definition.recipe
        rows = with_empty(rows, self._read).select(dict.fromkeys(self._read).keys())
        rows = rows.with_columns(**dict.fromkeys(recipe.live, 0.0))
        reader = LogReader(recipe.data.overridden(candidates=rows))
        return Candidates.read(reader, recipe, with_outcomes=False)

    def _past(self, shown: pl.DataFrame, items: Table | None) -> Columns:
        definition, candidates = self._definition, self._log
        exposures = self._exposures(shown)[candidates.columns.source_rows]
        events = Events(Table(self._events, "events")) if len(self._events) else None
        own = increments_of(candidates, exposures, definition.counter, events, items)
        if definition.folder is None:
            return own
        return concatenated([without(load_increments(definition.folder), pages_of(own)), own])

    def _exposures(self, shown: pl.DataFrame) -> Floats:
        positions = numbers_of(shown, names.POSITION)
        if page := self._definition.page:
            return page.exposure_at(positions)
        found = np.full(len(shown), np.nan)
        groups = shown.with_row_index().group_by(names.RELEASE, names.POLICY).agg("index")
        for number, version, rows in groups.iter_rows():
            found[rows] = self._releases.policies(number)[version].page.exposure_at(positions[rows])
        return found


def _between(served: Floats, bounds: Floats) -> Mask:
    """A sum that lacks some of the late records lies between lacking all and lacking none."""
    slack = TOLERANCE * np.abs(served)
    return (bounds.min(axis=0) - slack <= served) & (served <= bounds.max(axis=0) + slack)


def _near(served: Floats, bounds: Floats, moved: list[Mask]) -> Mask:
    """Rates and predictions have no such order. A gap counts as lag if late records touch the
    row's history, and it is within twice the most that they change any row."""
    reach = 2 * np.nan_to_num(np.abs(bounds - bounds[0])).max()
    is_undefined = np.isnan(bounds).any(axis=0)  # as a rate is before anything has been seen
    return np.any(moved, axis=0) & (is_undefined | (np.abs(served - bounds[0]) <= reach))
