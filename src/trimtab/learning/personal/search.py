"""Turn a family's dial to the best goal that keeps the guardrails."""

from dataclasses import dataclass, field, fields

import numpy as np
from scipy.optimize import minimize
from scipy.stats import qmc

from trimtab.arrays import Floats
from trimtab.learning.personal.families import Family
from trimtab.learning.personal.judge import Steered
from trimtab.ranking.policy import Policy
from trimtab.tuning.problem import Found, Problem
from trimtab.tuning.totals import Quantity

_STARTS = 8
_CUSHION = 1e-4
"""Slack beyond the reserve, so that a solver's rounding never ends just outside a limit."""


@dataclass(frozen=True)
class Dialled(Found):
    dial: Floats = field(kw_only=True)


class DialSearch:
    """A `Search`, so tuning's margin and its account of conflicts work on it."""

    def __init__(self, problem: Problem, template: Policy, family: Family) -> None:
        self.problem, self.template, self.family = problem, template, family
        self._tried: dict[tuple[float, ...], Floats] = {}
        size = len(family.start)
        for dial in (family.start, *(qmc.Sobol(size, rng=0).random(_STARTS) if size else ())):
            self._totals(dial)

    def optimum(self, objective: Quantity, reserves: Floats) -> Dialled | None:
        found = self.nearest(objective, reserves)
        return found if (self.problem.slacks(found.totals) >= reserves).all() else None

    def policy(self, reserves: Floats, tolerance: float = 0) -> Dialled | None:
        return self.optimum(self.problem.objective, reserves)

    def resumed(self, problem: Problem) -> "DialSearch":
        return DialSearch(problem, self.template, self.family)

    def nearest(self, objective: Quantity, reserves: Floats) -> Dialled:
        """The optimum or, if no dial keeps the reserves, the one that misses them least."""
        kept, prices = np.isfinite(reserves), np.zeros(len(reserves))
        values = [abs(objective.of(totals)) for totals in self._tried.values()]
        scale = float(np.nanmax([*values, 0])) or 1.0

        def spare(dial: Floats) -> Floats:
            return (self.problem.slacks(self._totals(dial)) - reserves)[kept] - _CUSHION

        def loss(dial: Floats) -> float:
            return -float(np.nan_to_num(objective.of(self._totals(dial)))) / scale

        def best() -> Floats:
            tried = map(np.array, self._tried)
            return min(tried, key=lambda d: (-min([0, *spare(d) + _CUSHION / 2]), loss(d)))

        if len(self.family.start):
            solved = minimize(
                loss,
                best(),
                method="SLSQP",
                bounds=[(0, 1)] * len(self.family.start),
                constraints=[{"type": "ineq", "fun": spare}] if kept.any() else [],
                options={"eps": 1e-3, "ftol": 2e-5, "maxiter": 20},
            )
            prices[kept] = np.nan_to_num(solved.multipliers).clip(0) * scale
        return self.at(best(), prices)

    def at(self, dial: Floats, prices: Floats) -> Dialled:
        same = {part.name: getattr(self.template, part.name) for part in fields(Policy)}
        policy = Steered(**same, steering=self.family.steering(dial))
        return Dialled(self._totals(dial), prices, policy, dial=dial)

    def _totals(self, dial: Floats) -> Floats:
        if (key := tuple(dial)) not in self._tried:
            today = self.problem.baseline
            self._tried[key] = today + np.append(self.family.added(dial)[: len(today) - 1], 0)
        return self._tried[key]
