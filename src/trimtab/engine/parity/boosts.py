"""The boosts that logged requests were served with, from the levers that the log names."""

from dataclasses import replace

import numpy as np
import polars as pl

from trimtab.data import names
from trimtab.data.batch import Batch
from trimtab.engine.campaigns import stored
from trimtab.engine.campaigns.columns import fields_of, selecting
from trimtab.engine.campaigns.joining import as_numbers, as_text
from trimtab.engine.campaigns.logged import guarded, guards, user_keys
from trimtab.engine.parity.logged import with_empty
from trimtab.engine.programme.directives import InForce
from trimtab.errors import InputError
from trimtab.ranking.boosts import Boosts
from trimtab.ranking.policy import Policy
from trimtab.state.store import Store
from trimtab.traffic.auction import Auction
from trimtab.traffic.campaign import Campaign
from trimtab.traffic.claims import with_suspended
from trimtab.traffic.lever import Lever


def logged_boosts(store: Store, policy: Policy, batch: Batch, rows: pl.DataFrame) -> Boosts | None:
    """`rows` are those that the batch was read from."""
    boosts = _of_campaigns(store, policy, batch, rows)
    for part, name in (("entry", names.PROGRAMME), ("added", names.PROGRAMME_ADDED)):
        if name in rows and rows[name].count():
            own = np.nan_to_num(as_numbers(rows[name]))[batch.columns.source_rows]
            others = getattr(boosts := boosts or Boosts(), part)
            boosts = replace(boosts, **{part: own if others is None else others + own})
    return boosts


def _of_campaigns(store: Store, policy: Policy, batch: Batch, rows: pl.DataFrame) -> Boosts | None:
    if names.LEVERS not in rows or not rows[names.LEVERS].count():
        return None
    rows = with_empty(rows[batch.columns.source_rows], [names.LEVER_SCALE])
    parts = np.zeros((4, len(rows)))
    marks = rows.select(names.LEVERS, names.LEVER_SCALE)[batch.offsets[:-1]].with_row_index()
    for (label, scale), own in marks.drop_nulls(names.LEVERS).group_by(marks.columns[1:]):
        campaigns, levers, suspended = _in_force(store, label, scale or 1.0)
        keep = np.isin(np.arange(len(batch)), own["index"].to_numpy())
        places = np.flatnonzero(batch.per_row(keep))
        own_batch = with_suspended(batch.keep_requests(keep), suspended)
        found = _boosts(policy, own_batch, rows[places], campaigns, levers)
        for part, amounts in zip(parts, vars(found or Boosts()).values(), strict=True):
            part[places] = 0 if amounts is None else amounts
    return Boosts(*parts)


def boosts_by_campaign(
    store: Store, policy: Policy, batch: Batch, rows: pl.DataFrame
) -> dict[str, Boosts]:
    """Their parts in the boosts of a single request."""
    rows = with_empty(rows[batch.columns.source_rows], [names.LEVERS, names.LEVER_SCALE])
    if (label := rows[names.LEVERS][0]) is None:
        return {}
    campaigns, levers, suspended = _in_force(store, label, rows[names.LEVER_SCALE][0] or 1.0)
    batch = with_suspended(batch, suspended)
    found = {n: _boosts(policy, batch, rows, {n: own}, levers) for n, own in campaigns.items()}
    return {name: boosts for name, boosts in found.items() if boosts}


def _in_force(
    store: Store, label: str, scale: float
) -> tuple[dict[str, Campaign], dict[str, Lever], frozenset[str]]:
    label, _, directives = label.partition(" d")
    version, *withdrawn = map(int, label.split("-"))
    given = (step := stored.levers(store, version)).by_revision
    suspended = InForce().updated(store, int(directives or 0)).barred(store, step.directives)
    bookings = [store.campaigns.booking(number) for number in given if number not in withdrawn]
    if not given or None in bookings:
        raise InputError(f"version {version} of the campaigns' levers has expired")
    booked = sorted((stored.opened(own) for own in bookings if own), key=lambda own: own.account)
    levers = {own.name: given[own.revision].scaled(scale) for own in booked}
    return {own.name: own.campaign for own in booked}, levers, suspended


def _boosts(
    policy: Policy,
    batch: Batch,
    rows: pl.DataFrame,
    campaigns: dict[str, Campaign],
    levers: dict[str, Lever],
) -> Boosts | None:
    wanted = fields_of(campaigns.values(), [policy])
    rows = with_empty(rows, wanted.names)
    numbers = {name: as_numbers(rows[name]) for name in wanted.numbers} | batch.columns.numbers
    texts = {name: as_text(rows[name], name) for name in wanted.texts} | batch.columns.texts
    present = {
        name: np.logical_or.reduceat(rows[name].is_not_null().to_numpy(), batch.offsets[:-1])
        for campaign in campaigns.values()
        for name in selecting(campaign)
    }
    numbers |= guards(campaigns.values(), present, batch.sizes)
    firsts = rows[batch.offsets[:-1]]
    columns = replace(batch.columns, numbers=numbers, texts=texts)
    batch = replace(batch, columns=columns, user_keys=user_keys(firsts))
    running = {name: guarded(campaign) for name, campaign in campaigns.items()}
    auction = Auction(policy, batch, running, firsts[names.TIMESTAMP].to_numpy())
    return auction.boosts_as_given(levers)
