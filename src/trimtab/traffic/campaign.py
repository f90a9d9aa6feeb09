"""A campaign, as TOML, the command line and HTTP all spell it."""

import re
from datetime import datetime
from functools import cached_property, reduce
from typing import Annotated, Literal
from zoneinfo import ZoneInfo

from msgspec import Meta

from trimtab.data import names
from trimtab.data.config import Section
from trimtab.data.times import parse_duration
from trimtab.errors import InputError, located, suggestion
from trimtab.evaluation.rules import Rule
from trimtab.figures import change, number, percent
from trimtab.formula import Column, Formula, call, column_names, fields, parse
from trimtab.traffic.allotment import Allotment
from trimtab.traffic.conditions import flags_in, strict
from trimtab.traffic.moments import Moment, epoch_seconds, zone_named

MAX_CAMPAIGNS = 1_000
MAX_DAYS = 366
TARGET_BAND = 0.05
NAME = re.compile(r"\w[\w .-]{0,99}")

VALUE = "value"
"""The metric that is the policy's own score."""
EXPECTED = {"clicks": "pctr", "orders": "pctr * pcvr", "gmv": "pctr * pcvr * price"}
"""Rates at exposure 1, unless the campaign or a term of the policy says otherwise."""
EVENT_TYPES = {"impressions": "impression", "clicks": "click", "orders": "order", "gmv": "order"}
UNITS = {"impressions": "impressions", "clicks": "clicks", "orders": "orders", "gmv": "in sales"}
DEFAULT_KEEP = (f"{VALUE} >= 0.98 * baseline",)

_NEVER_FLAGS = (names.ITEM, names.USER, names.REQUEST, names.TIMESTAMP, names.SCENE)
_Amount = Annotated[float, Meta(ge=0, le=1e15)]
_Label = Annotated[str, Meta(min_length=1, max_length=200)]
_Setting = Annotated[float, Meta(ge=-1e15, le=1e15)] | Annotated[str, Meta(max_length=10_000)]


class Goal(Section, frozen=True, omit_defaults=True):
    metric: Literal["impressions", "clicks", "orders", "gmv"]
    total: _Amount | None = None
    lift: Annotated[float, Meta(ge=-1, le=1e6)] | None = None
    """Over what the items would get with no campaign: 0.2 is 20% more."""
    share: Annotated[float, Meta(ge=0, le=1)] | None = None
    """Of the metric over all items, in the requests that the campaign covers."""
    per: Literal["set", "item"] = "set"
    kind: Literal["floor", "target", "cap"] = "floor"
    """A floor never demotes and a cap never promotes; a target does either."""

    def __post_init__(self) -> None:
        if [self.total, self.lift, self.share].count(None) != 2:
            raise InputError("give one of `total`, `lift` and `share`")

    @property
    def words(self) -> str:
        """'At least 50,000 impressions for each item'."""
        bound = {"floor": "At least", "target": "About", "cap": "At most"}[self.kind]
        if self.total is not None:
            amount = f"{number(self.total, 1)} {UNITS[self.metric]}"
        elif self.lift is not None:
            amount = f"{change(self.lift)} {UNITS[self.metric]} over unboosted traffic"
        else:
            amount = f"{percent(self.share)} of all {UNITS[self.metric].removeprefix('in ')}"
        return f"{bound} {amount}{' for each item' if self.per == 'item' else ''}"

    def is_kept(self, lacking: float, amount: float) -> bool:
        """When the goal comes to `amount`, and delivery is `lacking` below it."""
        if self.kind == "target":
            return abs(lacking) <= TARGET_BAND * amount
        return (lacking if self.kind == "floor" else -lacking) <= 1e-9 * amount


class Counting(Section, frozen=True, omit_defaults=True):
    """What counts as delivered."""

    per_user: Annotated[int, Meta(ge=1, le=10**9)] | None = None
    exclude: str | None = None
    """A condition. Such traffic is neither boosted nor counted."""
    window: _Label = "7d"
    """How long after its ranking an event still counts."""
    cancelled: _Label = "cancel"
    """The event type that takes an order back."""
    impressions: Literal["shown", "seen"] = "shown"
    """Whether every slot gives an impression, or only as often as its exposure says."""
    patience: _Label = "2h"
    """How long boosts hold while no events arrive, before they fade."""


class Campaign(Section, frozen=True, omit_defaults=True, dict=True):
    items: str
    goal: Goal
    start: Moment
    end: Moment
    """The first moment that no longer counts."""
    timezone: _Label = "UTC"
    audience: str | None = None
    scenes: Annotated[list[_Label], Meta(min_length=1, max_length=1_000)] | None = None
    queries: str | None = None
    priority: Annotated[int, Meta(ge=-(10**9), le=10**9)] = 0
    """Where promises conflict, the higher is kept first."""
    keep: Annotated[list[str], Meta(max_length=100)] | None = None
    """Guardrails on the site. Left out, the campaign may cost 2% of the predicted value."""
    controller: _Label = "price"
    tuning: dict[str, _Setting] = {}
    """The controller's own settings."""
    holdout: Annotated[float, Meta(ge=0, le=0.5)] = 0.05
    """The share of users who are never boosted, against whom lift and harm are measured."""
    stop_loss: bool = True
    counts: Counting = Counting()
    expected: dict[str, str] = {}
    allotment: Allotment | None = None
    """Where it may be boosted. What it gets elsewhere still counts."""

    def __post_init__(self) -> None:
        start, end = self.period
        if not 0 < end - start <= MAX_DAYS * 86_400:
            raise InputError(f"end: must be after the start, by at most {MAX_DAYS} days")
        if self.goal.lift is not None and not self.holdout:
            raise InputError("holdout: a lift is measured against one, so it must be above 0")
        for name, source in self.expected.items():
            if name not in EXPECTED:
                raise InputError(f"expected: no metric '{name}'. {suggestion(name, EXPECTED)}")
            _formula(source, f"expected.{name}")
        if self.counts.cancelled.strip().lower() in ("", *EVENT_TYPES.values()):
            raise InputError("counts.cancelled: name an event type of its own, such as 'cancel'")
        for flag, place in self.flags.items():
            if isinstance(flag, Column) and flag.name in _NEVER_FLAGS:
                raise InputError(f"{place}: '{flag}' is not a condition. Compare it with a value.")
        _ = self.selector, self.guardrails, self.window, self.patience

    @cached_property
    def zone(self) -> ZoneInfo:
        return zone_named(self.timezone)

    @cached_property
    def period(self) -> tuple[float, float]:
        """In epoch seconds. A time with no offset is in the campaign's zone."""
        zone = self.zone
        return epoch_seconds(self.start, zone, "start"), epoch_seconds(self.end, zone, "end")

    def local(self, moment: float) -> str:
        """Epoch seconds, as a time in its zone."""
        return f"{datetime.fromtimestamp(moment, self.zone):%Y-%m-%d %H:%M}"

    @cached_property
    def window(self) -> float:
        return _duration(self.counts.window, "counts.window")

    @cached_property
    def patience(self) -> float:
        return _duration(self.counts.patience, "counts.patience")

    @cached_property
    def is_flat(self) -> bool:
        """Whether every slot delivers alike."""
        return self.goal.metric == "impressions" and self.counts.impressions == "shown"

    @cached_property
    def guardrails(self) -> list[Rule]:
        with located("keep"):
            return [Rule.parse(text) for text in (DEFAULT_KEEP if self.keep is None else self.keep)]

    @cached_property
    def flags(self) -> dict[Formula, str]:
        """What its conditions take to be 0 or 1, each with its key."""
        given = {"items": self.items, "audience": self.audience, "queries": self.queries}
        return {
            flag: place
            for place, text in (given | {"counts.exclude": self.counts.exclude}).items()
            if text is not None
            for flag in flags_in(_formula(text, place))
        }

    @cached_property
    def item_test(self) -> Formula:
        test = _formula(self.items, "items")
        if not column_names(test):
            raise InputError('items: the condition names no column. For all, write item_id != "".')
        return strict(test)

    @cached_property
    def coverage(self) -> Formula | None:
        """Holds for the traffic that the campaign covers, whatever the item. None is all."""
        given = {"audience": self.audience, "queries": self.queries}
        tests = [strict(_formula(text, key)) for key, text in given.items() if text is not None]
        if self.scenes:
            tests.append(call("in", Column(names.SCENE), *self.scenes))
        if self.counts.exclude is not None:
            excluded = _formula(self.counts.exclude, "counts.exclude")
            tests.append(call("not", call("coalesce", excluded, 0)))
        return reduce(lambda a, b: call("and", a, b), tests) if tests else None

    @cached_property
    def selector(self) -> Formula:
        """Holds for the candidates that count, and may be boosted."""
        return call("and", self.item_test, self.coverage) if self.coverage else self.item_test


def _duration(text: str, place: str) -> float:
    with located(place):
        if (seconds := parse_duration(text)) > MAX_DAYS * 86_400:
            raise InputError(f"must be at most {MAX_DAYS} days")
    return seconds


def _formula(source: str, place: str) -> Formula:
    with located(place):
        formula = parse(source)
        fields([formula])  # refuses text in place of numbers
    return formula
