"""Read a generation's arms against the control, as an experiment would, and find any harm."""

from dataclasses import dataclass, replace
from functools import cached_property

import msgspec
import numpy as np

from trimtab.data import names
from trimtab.data.spec import DataSpec
from trimtab.errors import InputError
from trimtab.evaluation.estimate import Estimate
from trimtab.evaluation.experiments import spec as file
from trimtab.evaluation.experiments.boundary import single_look
from trimtab.evaluation.experiments.comparison import Comparison, compare, spread
from trimtab.evaluation.experiments.guards import Guard
from trimtab.evaluation.experiments.sample import CONTROL, Measure, Sample
from trimtab.evaluation.experiments.study import Study, read_study
from trimtab.figures import change, interval
from trimtab.tuning.evolution.state import Change
from trimtab.tuning.goals import Goals

CONTROL_ARM = "control"
GOAL = "(goal)"


def read_arms(goals: Goals, data: DataSpec, arm: str, window: str) -> "Reading":
    """`arm` is a formula. A user's rows before the first with an arm are the pre-period."""
    kept = "candidates", "events", "items", "users", "explode", "filter", "duplicates"
    tables = file.ExperimentData(
        **{name: getattr(data, name) for name in kept},
        columns={name: own for name, own in data.columns.items() if name != names.ARM},
        derived={**data.derived, names.ARM: arm},
        window=window,
    )
    goal = file.Goal(goals.maximize, goals.file.goal.keep)
    conduct = file.Conduct(control=CONTROL_ARM, two_arms="exclude")
    study = read_study(file.ExperimentSpec(measured_metrics(goals), goal, tables, conduct))
    return Reading(study, study.trial.sample())


def measured_metrics(goals: Goals) -> dict[str, str | file.ExperimentMetric]:
    metrics = goals.metrics
    unobserved = {n for n in metrics.names if set(metrics.parts(n)) - set(metrics.observed)}
    for name in unobserved.intersection(goals.judged):
        raise InputError(f"metrics.{name}: arms are compared by outcomes, so give `observed`")
    return {
        name: file.ExperimentMetric(**msgspec.structs.asdict(entry))
        for name, entry in goals.file.metrics.items()
        if name not in unobserved and not isinstance(entry, str)
    }


@dataclass(frozen=True)
class Reading:
    study: Study
    sample: Sample

    @cached_property
    def users(self) -> dict[str, int]:
        names = self.study.trial.arm_names
        counts = np.bincount(self.sample.arms, minlength=len(names))
        return dict(zip(names, counts.tolist(), strict=True))

    @property
    def goal(self) -> Measure:
        return self.study.questions.measures[str(self.study.questions.goal)]

    def together(self, arms: list[str]) -> Sample:
        """The control, and these as the one arm beside it."""
        codes = [at for at, name in enumerate(self.study.trial.arm_names) if name in arms]
        chosen = np.where(np.isin(self.sample.arms, codes), 1, 2)
        return replace(self.sample, arms=np.where(self.sample.arms == CONTROL, CONTROL, chosen))

    def rewards(self, arms: list[str]) -> dict[str, Estimate]:
        """The goal's rise and each guardrail's slack, in shares of the control's figure."""
        sample = self.together(arms)
        goal = compare(sample, self.goal, 1, single_look())
        found = {GOAL: goal.difference * (1 / self._scale(self.goal))}
        for guard in self.study.guards:
            own = compare(sample, guard.measure, 1, single_look())
            slack = guard.rule.slack(own.treated, own.control)
            found[guard.title] = slack * (1 / self._scale(guard.measure))
        return found

    def room(self, guard: Guard) -> float:
        """The slack that the control itself has."""
        own = compare(self.sample, guard.measure, 1, single_look())
        return guard.rule.slack(own.control.value, own.control.value) / self._scale(guard.measure)

    def changes(self, arms: list[str]) -> dict[str, Change]:
        sample, found = self.together(arms), {}
        for name, measure in self.study.questions.measures.items():
            own = compare(sample, measure, 1, single_look())
            figures = own.change, *own.change_interval
            found[name] = Change(*(float(f) if np.isfinite(f) else None for f in figures))
        return found

    def harm(self, arms: list[str], allowed: float, boundary: float) -> str | None:
        """Why they must end: the goal, or a guardrail's slack, is clearly below −`allowed`."""
        sample = self.together(arms)
        for guard in self.study.guards:
            found = compare(sample, guard.measure, 1, boundary)
            if guard.slack(found)[1] < -allowed * self._scale(guard.measure):
                return f"broke '{guard.title}' ({_told(found)})"
        found = compare(sample, self.goal, 1, boundary)
        if found.interval(found.difference)[1] < -allowed * self._scale(self.goal):
            return f"lowered {self.study.questions.goal} ({_told(found)})"
        return None

    def _scale(self, measure: Measure) -> float:
        """The control's figure or, where that is zero, everyone's."""
        sides = self.sample[self.sample.arms == CONTROL], self.sample
        levels = (abs(spread(side, measure)[0]) for side in sides)
        return next((level for level in levels if level > 0), np.nan)


def _told(found: Comparison) -> str:
    return f"{change(found.change)} against the control, {interval(found.change_interval)}"
