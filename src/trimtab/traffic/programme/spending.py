"""The month's two budgets, and the pace that spreads them over its traffic."""

from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
from msgspec import Struct

from trimtab.arrays import Floats, dot
from trimtab.traffic.programme.settings import DAY, Settings
from trimtab.traffic.programme.showings import Showings

_MEMORY = DAY / 2
_TRUST = 20.0


class Statement(Struct, frozen=True):
    """One month. Sales are predicted. A limit is cut to the part of the month that was run."""

    start: float = 0.0
    end: float = 0.0
    impressions: float = 0.0
    sales: float = 0.0
    impressions_limit: float | None = None
    sales_limit: float | None = None

    @property
    def used(self) -> float:
        """Of whichever budget is further gone."""
        pairs = (self.impressions, self.impressions_limit), (self.sales, self.sales_limit)
        shares = (spent / limit if limit else 1.0 for spent, limit in pairs if limit is not None)
        return max(shares, default=0.0)


class Spending(Struct):
    start: float = 0.0
    end: float = 0.0
    share: float = 1.0
    impressions: float = 0.0
    sales: float = 0.0
    months: list[Statement] = []
    """Those that have ended."""
    rate: float = 0.0
    """The extra impressions per request that the plan in force expects."""
    reach: float = 0.0
    """Those that its places in recall would bring, if each were given and won a slot."""
    recent: dict[str, float] = {}
    """Sums that fade."""

    def charge(self, shown: Showings, extra: Floats, cost: Floats) -> None:
        """`extra` impressions and their `cost` have a value for each candidate."""
        impressions, sales = dot(extra, shown.weights), dot(cost, shown.weights)
        self.impressions += impressions
        self.sales += sales
        natural, requests = shown.natural, float(shown.batch.weights.sum())
        last = natural.pages.rows[natural.pages.offsets[1:][shown.batch.sizes > 0] - 1]
        last_slots = dot(natural.exposure[last] * shown.sales[last], shown.weights[last])
        amounts = {"requests": requests, "won": impressions, "sales": sales}
        amounts |= {"planned": requests * self.rate, "last_slots": last_slots}
        amounts |= {"reach": requests * self.reach}
        amounts |= {"placed": dot(extra * shown.reserved, shown.weights)}
        self.recent = {name: self.recent.get(name, 0.0) + a for name, a in amounts.items()}

    def advance(self, settings: Settings, now: float, elapsed: float) -> None:
        self.recent = {name: a * 0.5 ** (elapsed / _MEMORY) for name, a in self.recent.items()}
        if now < self.end:
            return
        first, end = month_of(now, settings.zone)
        if self.end:
            self.months = [*self.months, self.statement(settings)]
            self.impressions = self.sales = 0.0
        self.start, self.end = first if self.end == first else now, end
        self.share = (end - self.start) / (end - first)

    def statement(self, settings: Settings) -> Statement:
        limits = settings.budget.impressions, settings.budget.sales
        own = (None if limit is None else limit * self.share for limit in limits)
        return Statement(self.start, self.end, self.impressions, self.sales, *own)

    def left(self, settings: Settings) -> float:
        """The extra impressions that both budgets still allow, at today's cost of one."""
        month, recent = self.statement(settings), self.recent
        if not recent.get("requests"):
            return 0.0
        guess = recent["last_slots"] / recent["requests"]
        each = (recent["sales"] + _TRUST * guess) / (recent["won"] + _TRUST)
        left = (
            np.inf
            if month.impressions_limit is None
            else month.impressions_limit - self.impressions
        )
        if month.sales_limit is not None:
            left = min(left, (month.sales_limit - self.sales) / max(each, 1e-12))
        return max(left, 0.0)

    @property
    def fulfilment(self) -> float:
        """Extra impressions per one planned: not every bid wins."""
        won, planned = self.recent.get("won", 0.0), self.recent.get("planned", 0.0)
        return min(max((won + _TRUST) / (planned + _TRUST), 0.1), 3.0)

    @property
    def uptake(self) -> float:
        """Impressions per place in recall. It is near 0 where the site's recall gives none."""
        placed, reach = self.recent.get("placed", 0.0), self.recent.get("reach", 0.0)
        return (placed + _TRUST) / (reach + _TRUST)


def month_of(now: float, zone: ZoneInfo) -> tuple[float, float]:
    local = datetime.fromtimestamp(now, zone)
    first = datetime(local.year, local.month, 1, tzinfo=zone)
    return first.timestamp(), (first + timedelta(32)).replace(day=1).timestamp()
