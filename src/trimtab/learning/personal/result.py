"""What personalisation found: a tuning's result for the saved policy, and the case for it.

Changes are relative to today's ranking, and intervals are 95%.
"""

from dataclasses import dataclass, field
from typing import Literal

from trimtab.tuning.result import Interval, SegmentChange, TuneResult

Kind = Literal["fixed", "segment rules", "personalised"]


@dataclass(frozen=True)
class CriticFit:
    """One metric's page totals on held-out users, beside a critic that sees only the state."""

    metric: str
    r2: float
    state_only_r2: float
    auc: float
    """Of pages with an outcome against those without."""
    state_only_auc: float
    action_slope: float
    """Outcomes regressed on what the critic says that the weights add: 1 is right, 0 is noise."""
    action_slope_interval: Interval


@dataclass(frozen=True)
class RewardTrial:
    reward: str
    weights: dict[str, float]
    """The actor's means."""
    changes: dict[str, float]
    """Predicted, on held-out users."""


@dataclass(frozen=True)
class RewardCheck:
    trials: list[RewardTrial]
    sensible: bool


@dataclass(frozen=True)
class Slice:
    condition: str
    share: float
    weights: dict[str, float]


@dataclass(frozen=True)
class Slicing:
    feature: str
    slices: list[Slice]
    words: str


@dataclass(frozen=True)
class FrontierPoint:
    """On held-out users."""

    kind: Kind
    chosen: bool
    """The kind's best under the guardrails as they stand."""
    changes: dict[str, SegmentChange]


@dataclass(frozen=True)
class PersonalizeResult(TuneResult):
    """`weights` are the fixed ones, which a personalised policy falls back on."""

    personalised: bool = False
    learner: str = ""
    ranges: dict[str, Interval] = field(default_factory=dict)
    state: list[str] = field(default_factory=list)
    gain: SegmentChange | None = None
    """Personalised over fixed weights, as a share of today's goal, at the same guardrails."""
    epochs: int = 0
    resumed_epochs: int = 0
    critic: list[CriticFit] = field(default_factory=list)
    single_objective: RewardCheck | None = None
    multi_objective: RewardCheck | None = None
    slicings: list[Slicing] = field(default_factory=list)
    """The features that move the weights most come first."""
    segment_rules: list[Slice] = field(default_factory=list)
    frontier_metric: str | None = None
    frontier: list[FrontierPoint] = field(default_factory=list)
    elsewhere: dict[str, SegmentChange] = field(default_factory=dict)
    """By platform-wide metric, the part of its change that falls outside the page."""
