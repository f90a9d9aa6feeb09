"""Turn a family's dial to the best goal that keeps the guardrails."""

import math
from collections.abc import Callable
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
        self._tried: dict[tuple[float, ...], tuple[Floats, Floats]] = {}
        size = len(family.start)
        for dial in (family.start, *(qmc.Sobol(size, rng=0).random(_STARTS) if size else ())):
            self._try(dial)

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
        values = [abs(objective.of(totals)) for totals, _ in self._tried.values()]
        scale = float(np.nanmax([*values, 0])) or 1.0

        def spare(dial: Floats) -> Floats:
            return (self._try(dial)[1] - reserves)[kept] - _CUSHION

        def miss(dial: Floats) -> float:
            return -min([0, *spare(dial) + _CUSHION / 2])

        def loss(dial: Floats) -> float:
            value = objective.of(self._try(dial)[0])
            return -value / scale if math.isfinite(value) else 0

        def best() -> Floats:
            return min(map(np.array, self._tried), key=lambda dial: (miss(dial), loss(dial)))

        if len(dial := best()) and miss(dial):
            # First the least miss, as one more variable: a solver flails on limits it cannot meet.
            start = np.append(dial, min(miss(dial) + _CUSHION, 1))
            _solve(lambda both: both[-1], lambda both: spare(both[:-1]) + both[-1], start)
        if len(dial := best()) and not miss(dial):
            prices[kept] = _solve(loss, spare, dial) * scale
        return self.at(best(), prices)

    def at(self, dial: Floats, prices: Floats) -> Dialled:
        same = {part.name: getattr(self.template, part.name) for part in fields(Policy)}
        policy = Steered(**same, steering=self.family.steering(dial))
        return Dialled(self._try(dial)[0], prices, policy, dial=dial)

    def _try(self, dial: Floats) -> tuple[Floats, Floats]:
        """Its totals and slacks."""
        if (key := tuple(dial)) not in self._tried:
            today = self.problem.baseline
            totals = today + np.append(self.family.added(dial)[: len(today) - 1], 0)
            self._tried[key] = totals, self.problem.slacks(totals)
        return self._tried[key]


def _solve(
    loss: Callable[[Floats], float], spare: Callable[[Floats], Floats], start: Floats
) -> Floats:
    """Minimise in the unit cube, with nothing in `spare` negative. Gives the multipliers."""
    solved = minimize(
        loss,
        start,
        method="SLSQP",
        bounds=[(0, 1)] * len(start),
        constraints=[{"type": "ineq", "fun": spare}] if len(spare(start)) else [],
        options={"eps": 1e-3, "ftol": 1e-5, "maxiter": 25},
    )
    return np.asarray(np.nan_to_num(solved.multipliers).clip(0))
