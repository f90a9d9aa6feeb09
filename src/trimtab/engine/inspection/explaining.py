"""Why each item of a logged page is where it is: rank it again, with and without each cause."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from trimtab.arrays import Floats
from trimtab.data import names
from trimtab.data.batch import Batch
from trimtab.engine.inspection.messages import Explanation, Placement, Push
from trimtab.engine.parity.boosts import boosts_by_campaign, logged_boosts
from trimtab.engine.parity.logged import Releases, numbers_of
from trimtab.engine.parity.pages import batch_of, were_drawn
from trimtab.errors import InputError, NotFound
from trimtab.formula import holds
from trimtab.ranking.boosts import Boosts
from trimtab.ranking.filling import placeable_rows
from trimtab.ranking.policy import Policy
from trimtab.state.layout import Layout
from trimtab.state.requests import keys

_ARM = f"{names.ARM}_"


def explain(request: pl.DataFrame, releases: Releases, item_id: str | None) -> Explanation:
    """`request` is one row of the log."""
    layout = Layout(keys(request.columns))
    (part,) = releases.parts(layout.table(request, layout.schema.names()))
    rows, policy, batch, notes = part.rows, part.policy, batch_of(part), []
    ids, first = batch.items.strings().tolist(), rows.row(0, named=True)
    if item_id is not None and item_id not in ids:
        raise NotFound("item_id", f"'{item_id[:100]}' was not among this request's candidates")
    try:
        boosts = logged_boosts(releases.store, policy, batch, rows)
        pushes = _pushes(boosts, boosts_by_campaign(releases.store, policy, batch, rows), len(ids))
    except InputError as error:
        boosts, pushes = None, {}
        notes.append(f"Its boosts cannot be shown: {error}.")
    served = np.nan_to_num(numbers_of(rows, names.POSITION))[batch.columns.source_rows]
    again, unboosted = _positions(policy, batch, boosts), _positions(policy, batch, None)
    freed = {
        rule.name: _positions(replace(policy, page=policy.page.without(rule.name)), batch, boosts)
        for rule in policy.page.ordering_rules
    }
    if policy.shift_limit:
        freed["largest move"] = _positions(replace(policy, shift_limit=None), batch, boosts)
    if (served != again).any():
        notes.append(_why_different(rows, first))
    terms, ranks = _scores(policy, batch)
    filters = _filters(policy, batch)

    def placement(row: int) -> Placement:
        own = {name: float(values[row]) for name, values in terms.items()} if ranks[row] else {}
        given = ((who, amounts[:, row].tolist()) for who, amounts in pushes.items())
        return Placement(
            ids[row],
            _place(served[row]),
            _place(ranks[row]),
            sum(own.values()) if own else None,
            own,
            [Push(*who, *amounts) for who, amounts in given if any(amounts)],
            _place(unboosted[row]),
            {name: _place(at[row]) for name, at in freed.items() if at[row] != again[row]},
            [name for name, passed in filters.items() if not passed[row]],
        )

    is_asked = np.array([own == item_id for own in ids])
    told = np.any([served, unboosted, *freed.values(), is_asked], axis=0)
    order = np.lexsort((np.where(ranks, ranks, np.inf), np.where(served, served, np.inf)))
    arms = {f"{_ARM}{layer}": layer for layer in releases.plan(first[names.RELEASE]).layers}
    return Explanation(
        *(first[names.REQUEST], first[names.USER], first[names.TIMESTAMP], len(ids)),
        *(first[names.SCENE], first[names.RELEASE], first[names.POLICY]),
        {layer: first[column] for column, layer in arms.items() if first.get(column)},
        [placement(row) for row in order[told[order]]],
        notes,
    )


def _positions(policy: Policy, batch: Batch, boosts: Boosts | None) -> Floats:
    """Per row; 0 off the page."""
    pages, found = policy.rank(batch, boosts).pages, np.zeros(len(batch.columns))
    found[pages.rows] = pages.positions
    return found


def _place(position: float) -> int | None:
    return int(position) or None


def _scores(policy: Policy, batch: Batch) -> tuple[dict[str, Floats], Floats]:
    """Per row, the terms and the rank by their sum. Both are 0 where it may take no slot."""
    placeable, kept = placeable_rows(batch, policy.page)
    size, parts = len(batch.columns), policy.contributions(placeable)
    rows = np.arange(size) if kept is None else kept
    scores = np.sum(list(parts.values()), axis=0)
    ranks = 1 + np.searchsorted(np.sort(-scores), -scores)
    terms = {name: np.bincount(rows, values, size) for name, values in parts.items()}
    return terms, np.bincount(rows, ranks, size)  # type: ignore[return-value]


def _filters(policy: Policy, batch: Batch) -> dict[str, Any]:
    """By name, the rows that pass."""
    page = policy.page
    places = {"eligible": "page.eligible"} | {name: f"page.filters.{name}" for name in page.filters}
    tests = {name: page.formulas[place] for name, place in places.items() if place in page.formulas}
    return {name: holds(test, batch.columns) for name, test in tests.items()}


def _pushes(
    total: Boosts | None, campaigns: dict[str, Boosts], size: int
) -> dict[tuple[Any, str], Floats]:
    """What no campaign accounts for is the programme's."""

    def amounts(boosts: Boosts) -> Floats:
        parts = (np.zeros(size) if part is None else part for part in vars(boosts).values())
        added, entry, shifts, offsets = parts
        return np.array([added, entry, shifts + offsets])

    found = {("campaign", name): amounts(boosts) for name, boosts in campaigns.items()}
    whole, known = amounts(total or Boosts()), sum(found.values(), np.zeros((3, size)))
    rest = np.where(np.isclose(whole, known, atol=0), 0.0, whole - known)
    return {**found, ("programme", "new products"): rest}


def _why_different(rows: pl.DataFrame, first: dict[str, Any]) -> str:
    if first.get(names.STANDS_FOR) is not None:
        return "Another ranker served this page. The scores and causes are of the policy here."
    if were_drawn(rows).any():
        return "This page was shuffled at random for an experiment, so scores did not order it."
    return "Ranking it again gives another order than was served, so the causes may be incomplete."
