"""A shop's file: a recall file, and how to learn, rank and judge on top of it."""

from typing import Annotated, Any

import msgspec

from trimtab.data.config import Section
from trimtab.data.times import parse_duration
from trimtab.errors import InputError
from trimtab.prediction.settings import NetworkSpec, Training
from trimtab.ranking.page import Page
from trimtab.recall.settings import Plan, RecallFile, ReportSettings
from trimtab.tuning.goals_file import PolicySpec

_Requests = Annotated[int, msgspec.Meta(ge=50, le=1_000_000)]


class Examples(Section, frozen=True):
    requests: _Requests = 12_000
    """At most this many are learnt from."""
    negatives: Annotated[int, msgspec.Meta(ge=1, le=10_000)] = 30
    """About this many of a request's candidates that were not chosen are learnt from."""
    tuning: Annotated[int, msgspec.Meta(ge=50, le=50_000)] = 1_500
    """At most this many requests, with all their candidates, are tuned on."""
    visit: str = "30m"
    """A longer pause ends a visit."""
    window: str = "1d"
    """How long after a click its order may come."""
    early: str | None = None
    """The first of two windows of conversion."""

    def __post_init__(self) -> None:
        parse_duration(self.visit)
        if parse_duration(self.early or "0s") >= parse_duration(self.window):
            raise InputError("window must be above zero, and longer than early")


class ShopGoal(Section, frozen=True):
    maximize: str | None = None
    keep: list[str] | None = None
    baseline: str | None = None
    margin: Annotated[float, msgspec.Meta(ge=0, le=10)] | None = None


class ShopReport(ReportSettings, frozen=True):
    cases: Annotated[int, msgspec.Meta(ge=1, le=50_000)] = 4_000


class ShopFile(RecallFile, frozen=True):
    report: ShopReport = ShopReport()
    examples: Examples = Examples()
    training: Training = Training()
    network: NetworkSpec = NetworkSpec()
    page: Page = Page()
    metrics: dict[str, Any] = {}
    goal: ShopGoal = ShopGoal()
    policy: PolicySpec | None = None

    def plans(self) -> dict[str, Plan]:
        """With popularity, since an unknown user beside an unknown anchor needs a page too."""
        plans = super().plans()
        if not any(plan.kind == "popular" and plan.settings.quota for plan in plans.values()):
            raise InputError(
                "channels: a request that no other channel can serve needs one of the kind "
                "'popular'. Add [channels.popular], with a quota above 0."
            )
        return plans
