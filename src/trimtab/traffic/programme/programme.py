"""Runs the programme, alike in the marketplace and the server.

programme = Programme(settings, items)
programme.step(now)                                # at any pace, from a minute to some hours
pages = policy.rank(batch, programme.plan.boosts(policy, batch)).pages
programme.served(policy, batch, times, pages)
programme.events(clicks_and_orders)
"""

from datetime import datetime

import numpy as np
import polars as pl
from msgspec.structs import replace

from trimtab.arrays import Floats, Ints, dot
from trimtab.data import names
from trimtab.data.batch import Batch
from trimtab.ranking.page import Pages
from trimtab.ranking.policy import Policy
from trimtab.traffic.programme import (
    breakers,
    competition,
    counts,
    probing,
    reserving,
    stages,
    tiers,
)
from trimtab.traffic.programme.beliefs import estimate
from trimtab.traffic.programme.directives import Directives, obey
from trimtab.traffic.programme.guarantees import Traffic, claims
from trimtab.traffic.programme.listings import Listings
from trimtab.traffic.programme.memory import Memory
from trimtab.traffic.programme.overview import item_table
from trimtab.traffic.programme.plan import Plan
from trimtab.traffic.programme.roster import Stage
from trimtab.traffic.programme.settings import Settings
from trimtab.traffic.programme.showings import Showings
from trimtab.traffic.programme.spending import Statement

_HOUR = 3_600.0


class Programme(Memory):
    def __init__(
        self,
        settings: Settings,
        items: pl.DataFrame,
        seed: int = 0,
        users: pl.DataFrame | None = None,
    ) -> None:
        """`items` holds established ones too, as the yardstick. Others are ignored."""
        super().__init__(settings, users)
        self.settings, self.seed, self.listings = settings, seed, Listings(settings)
        self.plan = Plan(
            seed, settings.boosts.slots, settings.guarantees.by, settings.boosts.scenes
        )
        """As of the last step."""
        self.add_items(items)

    def add_items(self, frame: pl.DataFrame) -> None:
        """New rows, or newer ones. They are admitted at the next step."""
        self.listings.add(self.roster, frame)

    def direct(self, directives: Directives, now: float | None = None) -> None:
        """The plan follows at the next step."""
        obey(self.roster, directives, self.clock.now if now is None else now)

    def served(self, policy: Policy, batch: Batch, times: Floats, pages: Pages) -> None:
        """Every slot of a page counts as an impression."""
        roster, shown = self.roster, Showings.of(self.settings, policy, batch, pages)
        self.arrivals.add(times, batch.weights)
        self.clock.requests += float(batch.weights.sum())
        if not (roster.size and len(shown.items)):
            return
        rows, (nodes, covered) = roster.find(shown.items), self.plan.nodes(shown.batch)
        listed, covered, entries = rows >= 0, covered[shown.requests], shown.given.pages.rows
        counts.count_standing(roster, shown, rows)
        counts.count_prospects(roster, shown, rows, covered)
        own = entries[listed[entries]]
        expected = shown.given.exposure[own] * shown.clicks[own] * shown.weights[own]
        self.responses.calibration.shown(roster["known"][rows[own]], expected)

        # Pages may have been ranked by an earlier plan.
        boosted = listed & covered & (roster["bid_at"][rows] >= self.clock.now - _HOUR)
        if names.PROGRAMME in shown.batch.columns:  # a campaign or a shuffle also moves items
            boosted &= shown.batch.columns.number(names.PROGRAMME) > 0
        boosted |= listed & shown.reserved
        extra, cost = shown.extra(boosted), shown.cost(boosted, shown.sales)
        counts.add(roster, shown, rows, boosted=extra, cost=cost)
        self.spending.charge(shown, extra, cost)
        self.audience.served(roster, shown, rows, times, extra)
        wanted = listed & covered & ((roster["tier"][rows] > 0) | (roster["promised"][rows] > 0))
        self.queries.add(shown, rows, wanted & ~shown.reserved, nodes, self.settings.guarantees.by)
        if self.settings.probing.method.startswith("cem"):
            self._note_gains(shown, rows, extra, cost)

    def events(self, frame: pl.DataFrame) -> None:
        """Clicks, orders and cancels, with times in epoch seconds. A repeat counts once."""
        if len(frame):
            self.audience.clicked(self.roster, self.responses.add(self.roster, frame))

    def step(self, now: float) -> None:
        roster, settings, clock = self.roster, self.settings, self.clock
        elapsed = max(now - clock.now, 0.0) if clock.now else 0.0
        day = datetime.fromtimestamp(now, settings.zone).date()
        is_new_day = day.toordinal() > clock.day
        clock.now, clock.day = max(now, clock.now), max(day.toordinal(), clock.day)
        random = np.random.default_rng([self.seed, int(now)])
        self.arrivals.catch_up(now)
        self.spending.advance(settings, now, elapsed)
        self._judge(now, is_new_day, random)
        self._decide(Traffic(now, self.outlook, max(clock.requests, 1e-9)), is_new_day, random)
        counts.fade(roster, elapsed)
        clock.requests *= 0.5 ** (elapsed / counts.MEMORY)

    def table(self) -> pl.DataFrame:
        """A row for each item that is or was in the programme."""
        return item_table(self.roster, self.settings)

    @property
    def history(self) -> pl.DataFrame:
        """Each change: `timestamp`, `item_id`, `stage` and `tier` after it, and its `reason`."""
        return self.roster.history

    @property
    def budget(self) -> Statement:
        """This month's. `spending.months` has the earlier ones."""
        return self.spending.statement(self.settings)

    def restore(self, state: bytes) -> None:
        """Then give it the pages and events that came after `state()`, and take a step."""
        super().restore(state)
        listed, self.listings = self.listings.frame, Listings(self.settings)
        self.add_items(listed)

    def _judge(self, now: float, is_new_day: bool, random: np.random.Generator) -> None:
        roster, settings, rule = self.roster, self.settings, self.settings.breakers
        counts.settle(roster)
        roster["known"] = np.where(roster["is_new"] | roster.active, roster["impressions"], np.nan)
        recent = self.responses.ripen(roster, now)
        corrections = self.responses.calibration.corrections(now)
        estimate(roster, settings, corrections)
        if is_new_day or now >= self.clock.scored + _HOUR:
            self.listings.score(roster, self.clock.day if is_new_day else None)
            self.clock.scored = now
        stages.release(roster, settings, now)
        stages.admit(roster, settings, now)
        breakers.retry(roster, settings, now)
        self.is_deaf = breakers.is_deaf(roster, recent)
        if not self.is_deaf:
            if rule.probabilistic:
                breakers.judge_by_chance(roster, settings, corrections, now)
            if rule.lookalike and is_new_day:
                breakers.judge_by_lookalikes(roster, settings, now)
            if rule.down_weighting:
                roster["weight"] = breakers.down_weights(roster, recent)
            tiers.review(roster, settings, now)
        self.guarantees.close(roster, settings, now)
        if is_new_day:
            probing.end_round(roster, self.gains.frame, settings, random)
            self.gains.frame = self.gains.frame.clear()
            self.audience.learn(now)

    def _decide(self, traffic: Traffic, is_new_day: bool, random: np.random.Generator) -> None:
        roster, settings, spending = self.roster, self.settings, self.spending
        to_come = self.outlook.requests(traffic.now, spending.end)
        allowance = spending.left(settings) / to_come if to_come else 0.0
        reach = reserving.reach(roster)
        shares = reserving.shares(roster, settings, traffic, reach * spending.uptake)
        roster["placing"] = shares * reach * spending.uptake
        if is_new_day:
            self.guarantees.grant(roster, settings, self.queries, traffic, allowance)
            self.queries.fade((roster["tier"] > 0) | (roster["promised"] > 0))
        owed = claims(roster, settings, traffic, is_funded=allowance > 0)
        roster["bid"], spreads, spending.rate = competition.compete(
            roster, settings, owed, traffic, allowance / spending.fulfilment, random
        )
        bids, rows = competition.packed_bids(roster, roster["bid"], spreads, owed)
        roster["bid_at"][rows] = traffic.now
        takes = competition.packed_takes(roster, self.guarantees.takes, owed)
        audience = self.audience.for_plan(traffic.now, settings.boosts.preference)
        shares *= roster["bid"] > 0
        reserved, spending.reach = reserving.listed(roster, settings, shares), dot(shares, reach)
        self.plan = replace(self.plan, bids=bids, takes=takes, reserved=reserved, **audience)

    def _note_gains(self, shown: Showings, rows: Ints, extra: Floats, cost: Floats) -> None:
        own = np.flatnonzero((extra > 0) & (self.roster["stage"][rows] == Stage.TESTING))
        slices, _ = self.plan.draws(shown.batch.request_keys[shown.requests[own]], shown.items[own])
        sales = shown.given.exposure[own] * shown.sales[own]
        self.gains.add(row=rows[own], slice=slices, sales=sales, cost=cost[own])
