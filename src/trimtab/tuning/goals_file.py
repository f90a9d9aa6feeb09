"""The schema of a goals file."""

from typing import Annotated, Any, Literal

import msgspec

from trimtab.data.config import Section
from trimtab.data.spec import DataSpec
from trimtab.evaluation.kinds import KindTable
from trimtab.evaluation.metrics import MetricSpec
from trimtab.ranking.page import MAX_SLOTS, Page

MAX_METRICS = 100


class GoalSpec(Section, frozen=True):
    baseline: str | KindTable
    baseline_lacks: list[str] | Literal["all"] = []
    maximize: str | None = None
    keep: Annotated[list[str], msgspec.Meta(max_length=2 * MAX_METRICS)] = []
    calibrate: bool = True
    margin: Annotated[float, msgspec.Meta(ge=0, le=10)] | None = None
    networks: list[Any] = []


class PolicySpec(Section, frozen=True):
    score: str
    parameters: dict[str, float | tuple[float, float]] = {}
    max_shift: Annotated[int, msgspec.Meta(ge=0, le=MAX_SLOTS)] | None = None


class CalibrationSpec(Section, frozen=True):
    segments: list[str] = []
    negative_sampling: dict[str, Annotated[float, msgspec.Meta(gt=0, le=1)]] = {}
    includes_position: list[str] = []


class ReportSpec(Section, frozen=True):
    segments: list[str] | None = None
    rule_costs: bool = True


class PersonalizeSpec(Section, frozen=True):
    score: str | None = None
    policy: str | None = None
    weights: list[str] | None = None
    ranges: dict[str, tuple[float, float]] = {}
    density: str = "weight_density"
    state: list[str] | None = None
    labels: list[str] = []
    summaries: dict[Literal["mean", "sum", "max", "min"], list[str]] | None = None
    computed_at: dict[str, str] = {}
    platform: dict[str, str] = {}
    learner: Literal["replay", "ddpg"] = "replay"


class EvolveSpec(Section, frozen=True):
    weights: list[str] | None = None
    by: list[str] = []
    share: Annotated[float, msgspec.Meta(ge=1e-4, le=1)] = 0.2
    pairs: Annotated[int, msgspec.Meta(ge=1, le=9)] = 4
    generations: Annotated[int, msgspec.Meta(ge=1, le=1000)] = 10
    days: Annotated[float, msgspec.Meta(gt=0, le=365)] = 1
    users: Annotated[int, msgspec.Meta(ge=20)] = 200
    spread: Annotated[float, msgspec.Meta(ge=1e-3, le=2)] = 0.3
    rate: Annotated[float, msgspec.Meta(gt=0, le=1e3)] = 1
    step: Annotated[float, msgspec.Meta(gt=0, le=2)] = 0.3
    reach: Annotated[float, msgspec.Meta(gt=1, le=1e3)] = 5
    stop_loss: Annotated[float, msgspec.Meta(ge=0, le=1)] = 0.02


class GoalsFile(Section, frozen=True):
    goal: GoalSpec
    metrics: Annotated[
        dict[str, str | MetricSpec], msgspec.Meta(min_length=1, max_length=MAX_METRICS)
    ]
    data: DataSpec = DataSpec()
    page: Page | None = None
    policy: PolicySpec | None = None
    calibration: CalibrationSpec = CalibrationSpec()
    report: ReportSpec = ReportSpec()
    personalize: PersonalizeSpec = PersonalizeSpec()
    evolve: EvolveSpec = EvolveSpec()

    def entries(self) -> dict[str, object]:
        """What may be a table of kinds, by its place in the file."""
        entries: dict[str, object] = {"goal.baseline": self.goal.baseline}
        for name, spec in self.metrics.items():
            if isinstance(spec, MetricSpec):
                entries[f"metrics.{name}.expected"] = spec.expected
                entries[f"metrics.{name}.observed"] = spec.observed
        return entries
