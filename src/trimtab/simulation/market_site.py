"""The marketplace as a site for campaigns. It also tells what they truly cost."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from trimtab.data import names
from trimtab.data.batch import Batch
from trimtab.errors import located
from trimtab.formula import Column, Formula, column_names
from trimtab.ranking.boosts import Boosts
from trimtab.ranking.page import Pages
from trimtab.ranking.policy import Policy
from trimtab.simulation import draws
from trimtab.simulation.market import TODAY, Arm, Market, Period
from trimtab.simulation.offer import START, Offer
from trimtab.simulation.settings import DAY
from trimtab.simulation.site import Part, Stretch, counts_seen, events_of
from trimtab.traffic.auction import Auction
from trimtab.traffic.campaign import Campaign
from trimtab.traffic.claims import formulas_of
from trimtab.traffic.lever import Lever

_ALWAYS = [Column(name) for name in (names.TIMESTAMP, names.CATEGORY, names.PRICE, "pctr", "pcvr")]


@dataclass
class _Booster:
    campaigns: Mapping[str, Campaign]
    levers: Mapping[str, Lever]
    columns: list[Formula]
    shift: float
    cells: list[tuple[Auction, Batch, slice]] = field(default_factory=list)

    def formulas(self, policy: Policy) -> list[Formula]:
        return self.columns

    def boosts(self, policy: Policy, batch: Batch, requests: slice) -> Boosts | None:
        moving = {n: self.campaigns[n] for n, lever in self.levers.items() if not lever.is_idle}
        starts = np.minimum(batch.offsets[:-1], len(batch.columns) - 1)
        times = (
            batch.columns.number(names.TIMESTAMP)[starts] + self.shift
            if len(batch.columns)
            else None
        )
        auction = Auction(policy, batch, moving, times)
        self.cells.append((auction, batch, requests))
        return auction.boosts_as_given(self.levers)


class MarketSite:
    end = np.inf

    def __init__(
        self,
        market: Market,
        arms: Sequence[Arm] = TODAY,
        columns: Sequence[str] = (),
        origin: float = START,
    ) -> None:
        """`columns` are read from the first, for campaigns that will be booked later. `origin` is
        when the marketplace opens, on the campaigns' calendar."""
        self.market, self.arms, self.origin = market, arms, origin
        self.step = DAY / market.scenario.periods_per_day
        self.period: Period | None = None
        """The last one served."""
        self._columns = dict.fromkeys([*_ALWAYS, *map(Column, columns)])
        self._known: Mapping[str, Campaign] = {}

    @property
    def now(self) -> float:
        return self.origin + self.market.now

    @property
    def shared(self) -> list[object]:
        ids = self.market.world.user_ids, self.market.world.item_ids
        return [*ids, *(part.labels for part in ids), *self._policies]

    def check(self, campaigns: Mapping[str, Campaign]) -> None:
        counts_seen(campaigns)
        for name, campaign in campaigns.items():
            with located(f"campaign {name}"):
                for policy in self._policies:
                    formulas = [*formulas_of({name: campaign}, policy), *policy.formulas]
                    batch = Offer.empty(self.market.world).batch(formulas, policy.page.vectors)
                    batch.columns.finite(campaign.selector)

    def serve(self, campaigns: Mapping[str, Campaign], levers: Mapping[str, Lever]) -> Stretch:
        if campaigns != self._known:
            formulas = [f for policy in self._policies for f in formulas_of(campaigns, policy)]
            self._columns |= {Column(n): None for f in formulas for n in column_names(f)}
            self._known = dict(campaigns)
        booster = _Booster(campaigns, levers, list(self._columns), self.origin - START)
        self.period = period = self.market.step(self.arms, booster)
        parts, sums = [], np.zeros(4)
        for auction, batch, requests in booster.cells:
            first = period.offer.offsets[requests.start]
            pages = pages_of(period, requests)
            times = self.origin + period.offer.requests["time"][requests]
            parts.append(Part(auction.policy, batch, times, pages))
            sums += _values(auction, levers, period, first, len(batch.columns))
        return Stretch(parts, self._events(period, counts_seen(campaigns)), *sums.tolist())

    def responses(self, period: Period) -> pl.DataFrame:
        """The clicks and orders that a period leads to, however far ahead."""
        return self._events(period, False).filter(pl.col(names.TYPE) != "impression")

    @property
    def _policies(self) -> list[Policy]:
        return [*self.market.today.values(), *(p for a in self.arms for p in a.policies.values())]

    def _events(self, period: Period, only_seen: bool) -> pl.DataFrame:
        offer, clicks = period.offer, period.clicks
        places, slots = np.nonzero(period.pages >= 0)
        rows, requests = period.pages[places, slots], offer.requests[places]
        showing_of = np.empty(len(offer.items), np.int64)
        showing_of[rows] = np.arange(len(rows))
        seen = np.arange(len(rows))
        if only_seen:  # by the draw that decides the click, so that what is clicked was seen
            keys = draws.mix(draws.mix(requests["key"], draws.SLOT), offer.items[rows])
            exposure = np.log2(slots + 2.0) ** -self.market.scenario.behaviour.position_bias
            seen = np.flatnonzero(draws.unit(keys, draws.CLICK) < exposure)
        orders = clicks.compress(clicks["ordered"])
        kinds = {
            "impression": (seen, self.origin + requests["time"][seen], None),
            "click": (showing_of[clicks["row"]], self.origin + clicks["time"], None),
            "order": (
                showing_of[orders["row"]],
                self.origin + orders["order_time"],
                orders["order_value"],
            ),
        }
        ids = {
            names.REQUEST: requests["id"],
            names.USER: requests["user"],
            names.ITEM: offer.items[rows],
        }
        texts = {
            name: pl.Series(np.ascontiguousarray(v)).cast(pl.String) for name, v in ids.items()
        }
        return events_of(kinds, {**texts, names.POSITION: pl.Series(slots + 1)})


def pages_of(period: Period, requests: slice) -> Pages:
    """With the rows of the batch that holds these requests."""
    rows, first = period.pages[requests], period.offer.offsets[requests.start]
    offsets = np.r_[0, np.cumsum((rows >= 0).sum(axis=1))]
    return Pages(offsets, rows[rows >= 0] - first, np.nonzero(rows >= 0)[1] + 1)


def _values(
    auction: Auction, levers: Mapping[str, Lever], period: Period, first: int, size: int
) -> list[float]:
    """The value with no campaign and what was lost of it: as predicted, and by the true rates."""
    rows = first + (np.arange(size) if auction.given_rows is None else auction.given_rows)
    truth = zip(("pctr", "pcvr", "pdwell"), period.truth, strict=True)
    true = auction.batch.with_numbers({name: rate[rows].astype(float) for name, rate in truth})
    boosted, found = auction.run(levers), []
    for scores in (auction.scores, auction.policy.scores(true)):
        usual = float(auction.natural.per_request(scores).sum())
        found += [usual, usual - float(boosted.per_request(scores).sum())]
    return found
