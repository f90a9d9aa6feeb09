"""Impressions promised for a term: granted and planned daily, and paced at every step."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from trimtab.arrays import Floats, Ints
from trimtab.data import names
from trimtab.traffic.programme.queries import Queries
from trimtab.traffic.programme.roster import Flag, Roster, Stage
from trimtab.traffic.programme.settings import DAY, Settings
from trimtab.traffic.programme.tiers import points
from trimtab.traffic.situation import Outlook

_SAFE = 0.6
"""No more is promised than this share of a low forecast of the item's recalls."""
_RESERVE = 0.3
"""The last part of a term, by which the plan means to be done."""
_LEAST = 5
WON, _HOPELESS = 0.75, 1.5
"""The share of its recalls that a boosted item is shown in, and the most that `delay` takes."""
_MOST_ENDED = 1_000_000
_ENDED = pl.Schema(
    {names.ITEM: pl.String}
    | dict.fromkeys(("end", "promised", "delivered"), pl.Float64)
    | {"status": pl.String}
)
_TAKES = {"node": pl.UInt64, names.SCENE: pl.String, "query": pl.String, "take": pl.Float64}


@dataclass(frozen=True)
class Traffic:
    now: float
    outlook: Outlook
    recent: float
    """Requests, in a sum that fades like the items'."""


@dataclass(frozen=True)
class Claims:
    """Of the guarantees that still lack something."""

    rows: Ints
    rates: Floats
    """Extra impressions needed per request of the site."""
    takes: Floats
    """Of all their openings, where the plan by query is not enough."""


class Guarantees:
    def __init__(self) -> None:
        self.ended = _ENDED.to_frame()
        self.takes = pl.DataFrame(schema=_TAKES | {"row": pl.Int64})

    def close(self, roster: Roster, settings: Settings, now: float) -> None:
        """Graduation and demotion leave a promise standing. A breaker or an operator voids it."""
        stopped = np.isin(roster.stages(), (Stage.SUSPENDED, Stage.REMOVED, Stage.OUTSIDE))
        stopped |= (roster["stage"] == Stage.RETIRED) & (
            roster["strikes"] > settings.breakers.retrials
        )
        rows = np.flatnonzero(
            (roster["promised"] > 0) & (stopped | (now >= roster["promise_ends"]))
        )
        if len(rows):
            promised, got = roster["promised"][rows], delivered(roster)[rows]
            status = np.where(got >= promised, "met", np.where(stopped[rows], "void", "missed"))
            columns = roster[names.ITEM][rows].tolist(), np.full(len(rows), now), promised, got
            ended = pl.DataFrame(dict(zip(_ENDED, (*columns, status), strict=True)), _ENDED)
            self.ended = pl.concat([self.ended, ended]).tail(_MOST_ENDED)
            roster["promised"][rows] = 0

    def grant(
        self,
        roster: Roster,
        settings: Settings,
        queries: Queries,
        traffic: Traffic,
        allowance: float,
    ) -> None:
        """Running ones are planned again first, and then new ones as far as there is room.
        `allowance` is the budget, in extra impressions per request."""
        rule, tiers, now = settings.guarantees, settings.tiers, traffic.now
        running = claims(roster, settings, traffic)
        rows = np.flatnonzero(roster.at(Stage.NURTURING) & (roster["promised"] == 0))
        own = points(roster["merit"][rows], roster["investment"][rows], tiers)
        own = np.log(own) - delay(roster, settings, traffic)[rows]
        rows = rows[np.lexsort((-own, ~roster.has(Flag.PRIORITISED)[rows]))]

        ends = now + rule.days * DAY
        requests = max(traffic.outlook.requests(now, ends), 1.0)
        recalls = roster["covered"][rows]
        reach = _SAFE * (recalls - 2 * np.sqrt(recalls)) / traffic.recent * requests
        asked = np.array([0, tiers.b.guarantee, tiers.a.guarantee])[roster["tier"][rows]]
        promised = np.floor(np.minimum(asked, reach))
        is_worth = promised >= np.minimum(asked, _LEAST).clip(1)
        rows, promised = rows[is_worth], promised[is_worth]
        needs = (promised / requests - roster["natural"][rows] / traffic.recent).clip(0)
        room = rule.share * allowance - running.rates.sum()
        places = max(rule.places - int((roster["promised"] > 0).sum()), 0)
        count = min(int(needs.cumsum().searchsorted(room)), places)
        rows, promised, needs = rows[:count], promised[:count], needs[:count]

        everyone, wanted = np.r_[running.rows, rows], np.r_[running.rates, needs]
        openings = roster["openings"][everyone] / traffic.recent
        wanted = np.maximum(wanted, 0.05 * openings)  # a plan to scale up, should one be needed
        priority = np.r_[np.ones(len(running.rows), int), -np.arange(count)]
        given, self.takes = queries.allocate(
            everyone, wanted, openings, priority, settings.boosts.slots
        )
        roster["planned"][everyone] = given
        shortfall = np.floor((needs - given[len(running.rows) :]).clip(0) * requests)
        roster["promised"][rows] = (promised - shortfall).clip(0)
        roster["promise_from"][rows], roster["promise_ends"][rows] = (
            roster["impressions"][rows],
            ends,
        )


def delay(roster: Roster, settings: Settings, traffic: Traffic) -> Floats:
    """Taken off the logarithm of an item's points, so that traffic goes where it can soon lead to
    graduation: not to one that has had its impressions, or cannot have them within its stay."""
    lacking = settings.graduation.impressions - roster["impressions"]
    rates = WON * roster["covered"] / traffic.recent + roster["placing"]
    daily = traffic.outlook.requests(traffic.now, traffic.now + DAY)
    days = lacking / np.maximum(rates * daily, 1e-9)
    left = settings.days - (traffic.now - roster["joined"]) / DAY
    return np.where((lacking > 0) & (days < left), days / settings.days, _HOPELESS)


def delivered(roster: Roster) -> Floats:
    """In any scene, natural or boosted."""
    return (roster["impressions"] - roster["promise_from"]) * (roster["promised"] > 0)


def claims(roster: Roster, settings: Settings, traffic: Traffic, is_funded: bool = True) -> Claims:
    """None is served beyond the budget."""
    lacking = roster["promised"] - delivered(roster)
    rows = np.flatnonzero((lacking > 0) & is_funded)
    ends, owners = np.unique(roster["promise_ends"][rows], return_inverse=True)
    aims = ends - _RESERVE * settings.guarantees.days * DAY
    requests = np.array([traffic.outlook.requests(traffic.now, aim) for aim in aims])[owners]
    openings = roster["openings"][rows] / traffic.recent
    rates = lacking[rows] / np.maximum(requests, 1e-9) - roster["natural"][rows] / traffic.recent
    rates = rates.clip(0, openings)
    takes = np.where(requests > 0, (3 * rates / np.maximum(openings, 1e-12) - 1.5).clip(0, 1), 1)
    return Claims(rows, rates, takes)
