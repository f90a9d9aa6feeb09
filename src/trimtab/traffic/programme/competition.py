"""From the budget's allowance to a plan: guarantees first, and then by efficiency."""

import numpy as np
import polars as pl

from trimtab.arrays import Floats, Ints, Mask
from trimtab.traffic.books.index import filled, paired
from trimtab.traffic.programme.guarantees import Claims, Traffic, delay
from trimtab.traffic.programme.plan import BID, VALUE
from trimtab.traffic.programme.probing import probes
from trimtab.traffic.programme.roster import Flag, Roster, Stage
from trimtab.traffic.programme.settings import Settings
from trimtab.traffic.programme.tiers import points

_FIRST = 1e3
"""Added to the index of a prioritised item."""


def winners(index: Floats, costs: Floats, allowance: float) -> Mask:
    """The highest, until the allowance is spent."""
    order, won = np.argsort(-index), np.zeros(len(index), bool)
    won[order] = costs[order].cumsum() - costs[order] < allowance
    return won


def compete(
    roster: Roster,
    settings: Settings,
    claims: Claims,
    traffic: Traffic,
    allowance: float,
    random: np.random.Generator,
) -> tuple[Floats, Floats, float]:
    """Every item's bid and spread, and the extra impressions that these and the guarantees are
    expected to bring. Amounts are per request. What either side leaves goes to the other."""
    costs = roster["openings"] / traffic.recent + roster["placing"]
    costs[claims.rows] -= claims.rates
    left = allowance - claims.rates.sum()
    testing, nurtured = (np.flatnonzero(roster.at(s)) for s in (Stage.TESTING, Stage.NURTURING))
    is_first = roster.has(Flag.PRIORITISED)
    favour = _FIRST * is_first - delay(roster, settings, traffic)
    bids, spreads = np.zeros((2, roster.size))

    probe, share = probes(roster, testing, settings, random), settings.probing.share
    share *= settings.probing.method != "off"
    urgent = costs[testing] @ is_first[testing]
    for_probes = max(share * left, left - costs[nurtured].sum(), min(urgent, left))
    won = winners(probe.index + favour[testing], costs[testing], for_probes)
    bids[testing], spreads[testing] = won * probe.bids, probe.spreads
    left -= costs[testing] @ won

    index = np.log(points(roster["merit"], roster["investment"], settings.tiers)[nurtured])
    won = winners(index + favour[nurtured], costs[nurtured], left)
    bids[nurtured] = won * settings.boosts.push
    return bids * roster["weight"], spreads, float(allowance - left + costs[nurtured] @ won)


def packed_bids(
    roster: Roster, bids: Floats, spreads: Floats, claims: Claims
) -> tuple[bytes, Ints]:
    takes, listed = np.zeros(roster.size), bids > 0
    takes[claims.rows], listed[claims.rows] = claims.takes, True
    rows = roster.in_order(listed)
    columns = {"key": roster["key"], "bid": bids, "spread": spreads, "take": takes}
    return filled(BID, len(rows), **{n: c[rows] for n, c in columns.items()}).tobytes(), rows


def packed_takes(roster: Roster, takes: pl.DataFrame, claims: Claims) -> bytes:
    """The day's plan by query, scaled to what each guarantee lacks by now."""
    haste, rows = np.zeros(roster.size), takes["row"].to_numpy()
    haste[claims.rows] = claims.rates / np.maximum(roster["planned"][claims.rows], 1e-12)
    values = np.minimum(takes["take"].to_numpy() * haste[rows], 1)
    keys = paired(roster["key"][rows], takes["node"].to_numpy(writable=True))
    order = np.flatnonzero(values)[np.argsort(keys[values > 0])]
    return filled(VALUE, len(order), key=keys[order], value=values[order]).tobytes()
