"""The programme, as TOML, the command line and HTTP all spell it."""

from functools import cached_property
from typing import Annotated, Literal
from zoneinfo import ZoneInfo

from msgspec import Meta
from msgspec.structs import replace

from trimtab.data import names
from trimtab.data.config import ConfigSource, Section, read_config
from trimtab.data.spec import resolved
from trimtab.data.times import parse_duration
from trimtab.errors import InputError, located, suggestion
from trimtab.formula import Column, Formula, fields, parse
from trimtab.ranking.policy import Policy
from trimtab.traffic.campaign import EXPECTED
from trimtab.traffic.conditions import strict
from trimtab.traffic.moments import zone_named

DAY = 86_400.0
TIERS = ("", "B", "A")

_Amount = Annotated[float, Meta(ge=0, le=1e15)]
_Factor = Annotated[float, Meta(ge=0, le=100)]
_Share = Annotated[float, Meta(ge=0, le=1)]
_Days = Annotated[float, Meta(ge=1, le=366)]
_Label = Annotated[str, Meta(min_length=1, max_length=200)]


class Budget(Section, frozen=True):
    """For a calendar month. Whichever runs out first ends the boosts."""

    impressions: _Amount | None = None
    """That natural ranking would not have given."""
    sales: _Amount | None = None
    """Predicted, of the items that boosts push down or off the page."""

    def __post_init__(self) -> None:
        if self.impressions is None and self.sales is None:
            raise InputError("give `impressions`, `sales` or both")


class Admission(Section, frozen=True):
    potential: _Share = 0.3
    """The share of new items admitted at once, by their potential."""
    feedback: _Factor = 1.0
    """The merit at which natural traffic admits the others. 0 is off."""


class Probing(Section, frozen=True):
    method: Literal["thompson", "cem", "cem_no_prior", "off"] = "thompson"
    share: _Share = 0.2
    """Of what guarantees leave."""
    impressions: _Amount = 50
    """An item's test, after which it can earn a tier."""


class Tier(Section, frozen=True):
    points: _Factor
    guarantee: _Amount
    """Impressions in a term, natural ones included."""


class Tiers(Section, frozen=True):
    b: Tier = Tier(1.6, 100)
    a: Tier = Tier(2.4, 200)
    hysteresis: _Share = 0.2
    investment: _Factor = 0.2
    """Points are merit × (1 + this × the seller's investment)."""

    def __post_init__(self) -> None:
        if self.a.points < self.b.points or self.a.guarantee < self.b.guarantee:
            raise InputError("tier a must ask at least b's points, and guarantee at least as much")


class Guarantees(Section, frozen=True):
    days: _Days = 3
    share: Annotated[float, Meta(ge=0, le=0.9)] = 0.1
    """The most that they may take of the budget."""
    places: Annotated[int, Meta(ge=0, le=10_000)] = 500
    """How many run at once."""
    by: _Label = "query"


class Recall(Section, frozen=True):
    places: Annotated[int, Meta(ge=0, le=100)] = 3
    """The most candidates that are added to one request. 0 is off."""
    days: _Days = 3
    """In which an item with places should have the impressions that graduation asks."""


class Graduation(Section, frozen=True):
    impressions: _Amount = 500
    natural: _Factor = 1.0
    """How often natural ranking must show it, against the average candidate."""


class Breakers(Section, frozen=True):
    lookalike: bool = True
    probabilistic: bool = True
    down_weighting: bool = True
    threshold: _Share = 0.5
    confidence: Annotated[float, Meta(ge=0.5, lt=1)] = 0.95
    cool_down: _Label = "3d"
    retrials: Annotated[int, Meta(ge=0, le=100)] = 1


class Boosting(Section, frozen=True):
    push: Annotated[float, Meta(gt=0, le=1)] = 0.9
    """Of the way from a request's lowest score up to its page."""
    slots: Annotated[int, Meta(ge=1, le=1_000)] = 3
    """The most items that boosts bring on to one page."""
    scenes: Annotated[list[_Label], Meta(min_length=1, max_length=1_000)] | None = None
    preference: bool = True
    dqn: Annotated[str, Meta(min_length=1, max_length=4_096)] | None = None
    """The folder of a model from `trimtab programme train`, which then targets the boosts."""
    calibrate: bool = True


class Settings(Section, frozen=True, dict=True):
    budget: Budget
    items: str = "is_new == 1"
    """A condition on the items table."""
    investment: str | None = None
    """A formula on the items table, cut to [0, 1]. Left out, the column of that name if any."""
    days: _Days = 30
    """The longest stay, counted from the column `launched_at` where the items have it."""
    timezone: _Label = "UTC"
    window: _Label = "7d"
    """How long after its click an order may come."""
    expected: dict[str, str] = {}
    admission: Admission = Admission()
    probing: Probing = Probing()
    tiers: Tiers = Tiers()
    guarantees: Guarantees = Guarantees()
    recall: Recall = Recall()
    graduation: Graduation = Graduation()
    breakers: Breakers = Breakers()
    boosts: Boosting = Boosting()

    def __post_init__(self) -> None:
        for name, source in self.expected.items():
            if name not in EXPECTED:
                raise InputError(f"expected: no metric '{name}'. {suggestion(name, EXPECTED)}")
            _formula(source, f"expected.{name}")
        _ = self.selector, self.effort, self.zone, self.order_window, self.cool_down

    @cached_property
    def selector(self) -> Formula:
        return strict(_formula(self.items, "items"))

    @cached_property
    def effort(self) -> Formula:
        return _formula(self.investment or "investment", "investment")

    @cached_property
    def zone(self) -> ZoneInfo:
        return zone_named(self.timezone)

    @cached_property
    def order_window(self) -> float:
        return _duration(self.window, "window")

    @cached_property
    def cool_down(self) -> float:
        return _duration(self.breakers.cool_down, "breakers.cool_down")

    def rates(self, policy: Policy) -> list[Formula]:
        """Clicks, orders and sales at exposure 1. A tuned policy's terms are calibrated."""
        given = {name: parse(source) for name, source in (EXPECTED | self.expected).items()}
        tuned = {n: term for n, term in policy.fixed.terms.items() if n not in self.expected}
        return [tuned.get(name, given[name]) for name in EXPECTED]

    @property
    def labels(self) -> list[Formula]:
        """The columns of text that are read where requests have them."""
        return [Column(names.SCENE), Column(self.guarantees.by)]


def read_settings(source: ConfigSource) -> Settings:
    """A model's folder is named as seen from the file's."""
    settings, folder = read_config(source, Settings)
    dqn = resolved(settings.boosts.dqn, folder.absolute())
    return replace(settings, boosts=replace(settings.boosts, dqn=dqn))


def _formula(source: str, place: str) -> Formula:
    with located(place):
        formula = parse(source)
        fields([formula])  # refuses text in place of numbers
    return formula


def _duration(text: str, place: str) -> float:
    with located(place):
        if not 60 <= (seconds := parse_duration(text)) <= 90 * DAY:
            raise InputError("must be from a minute to 90 days")
    return seconds
