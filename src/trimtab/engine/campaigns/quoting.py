"""Quotes and dangers from a state folder's own recent traffic."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from trimtab.data import names
from trimtab.engine.campaigns import stored
from trimtab.engine.campaigns.joining import constant
from trimtab.engine.campaigns.logged import LogBatches, guarded, weights_of
from trimtab.engine.programme.directives import InForce
from trimtab.engine.release import Plan
from trimtab.engine.settings import DEFAULT_SCENE
from trimtab.engine.treatments import treatments_of
from trimtab.errors import InputError
from trimtab.state.folder import StateFolder
from trimtab.state.following import LogFollower
from trimtab.state.reading import recent_requests
from trimtab.state.store import Store
from trimtab.traffic.books.sample import Sample
from trimtab.traffic.campaign import Campaign
from trimtab.traffic.forecasting import TrafficOutlook
from trimtab.traffic.forecasting.calendar import DAY
from trimtab.traffic.quoting.quote import Danger, Prospect, endangered

SOLID_DAYS, SOLID_REQUESTS = 3, 1_000
_READ_REQUESTS, _SAMPLED_REQUESTS = 5_000, 2_000


class Traffic:
    def __init__(
        self, store: Store, folder: StateFolder, tables: Mapping[str, Any], timezone: str
    ) -> None:
        self._store, self._tables = store, tables
        self._recent = recent_requests(folder, _READ_REQUESTS)
        self._outlook, self.requests, days = TrafficOutlook(timezone), 0, set[float]()
        for lot in LogFollower(folder, since=np.inf).news():
            times = lot[names.TIMESTAMP].to_numpy()
            self._outlook.observe(times, weights_of(lot))
            self.requests += len(lot)
            days.update(np.unique(times // DAY).tolist())
        self.is_solid = len(days) > SOLID_DAYS and self.requests >= SOLID_REQUESTS
        """Whether there is enough of it to refuse a booking on."""

    def prospect(self, plan: Plan, campaigns: Mapping[str, Campaign], now: float) -> Prospect:
        """With each request under its scene's own policy. The finished campaigns are left out."""
        campaigns = {name: own for name, own in campaigns.items() if own.period[1] > now}
        batches = LogBatches(self._store, campaigns, self._tables, plan)
        policies = {scene: treatments_of(plan, scene)[()].policy for scene in plan.scenes}
        sample = Sample(size=_SAMPLED_REQUESTS)
        sample.suspend(InForce().updated(self._store).suspended)
        for lot in self._recent:
            lot = lot.filter(pl.col(names.REQUEST).is_first_distinct())
            for (scene,), own in lot.group_by(constant(lot, names.SCENE)):
                if policy := policies.get(scene) or policies.get(DEFAULT_SCENE):
                    logged = batches.whole(own, policy, weights_of(own))
                    sample.add(policy, logged.batch, logged.times)
        running = {name: guarded(campaign) for name, campaign in campaigns.items()}
        progress = stored.progress(self._store, campaigns)
        return Prospect(sample.auctions({}), self._outlook, running, progress, now)


def dangers(store: Store, folder: StateFolder, before: Plan, after: Plan) -> list[Danger]:
    """The promises that a new release puts out of reach, as far as recent traffic can tell."""
    now = stored.now(store, stored.clock_of(store)) or 0.0
    campaigns = {
        n: b.campaign for n, b in stored.booked(store).items() if b.campaign.period[1] > now
    }
    if not campaigns:
        return []
    try:
        traffic = Traffic(store, folder, {}, next(iter(campaigns.values())).timezone)
        return endangered(*(traffic.prospect(plan, campaigns, now) for plan in (before, after)))
    except InputError:  # no traffic yet, or none that both can rank
        return []
