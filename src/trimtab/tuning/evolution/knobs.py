"""What evolves in a policy: a factor exp(θ) on each of some weights, fixed or from a network."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from trimtab.errors import InputError, suggestion
from trimtab.formula import Column, Formula, Number, call, product, substitute
from trimtab.ranking.policy import Policy

MOST_PARAMETERS = 32
_FARTHEST = 3.0


@dataclass(frozen=True)
class Knobs:
    start: Policy
    weights: tuple[str, ...]
    """Terms, or outputs of a network."""
    by: Mapping[str, Formula]
    """Each adds its value, times a parameter of its own, to every weight's θ."""

    @classmethod
    def of(cls, start: Policy, named: Sequence[str] | None, by: Mapping[str, Formula]) -> "Knobs":
        outputs = [n for net in start.networks if net.scope == "request" for n in net.outputs]
        terms = [n for n in start.terms if any(v.weights[n] != Number(0) for v in start.variants)]
        known = [*outputs, *(terms if terms[1:] else [])]
        if not known:
            raise InputError(
                "the policy has one term, and so no weight to change. Start from one that "
                "`trimtab tune` wrote, or from a personalised one."
            )
        for name in named or ():
            if name not in known:
                raise InputError(f"evolve.weights: no weight '{name}'. {suggestion(name, known)}")
        # Only ratios of weights matter, so by default the last term stays as it is.
        knobs = cls(start, tuple(dict.fromkeys(named or outputs or terms[:-1])), by)
        if len(knobs.names) > MOST_PARAMETERS:
            raise InputError(
                f"evolve: `weights` and `by` make {len(knobs.names)} parameters; the limit is "
                f"{MOST_PARAMETERS}"
            )
        return knobs

    @property
    def names(self) -> list[str]:
        return [name + by for name in self.weights for by in ("", *(f" by {b}" for b in self.by))]

    def policy(self, theta: Sequence[float] | np.ndarray) -> Policy:
        start, rows = self.start, np.reshape(theta, (len(self.weights), -1)).round(9)
        factors = {n: self._factor(r) for n, r in zip(self.weights, rows, strict=True) if r.any()}
        outputs = {n: product([f, Column(n)]) for n, f in factors.items() if n not in start.terms}

        def scaled(name: str, weight: Formula) -> Formula:
            factor, weight = factors.get(name, Number(1)), substitute(weight, outputs)
            if isinstance(factor, Number) and isinstance(weight, Number):
                return Number(factor.value * weight.value)
            return product([factor, weight])

        return replace(
            start,
            terms={name: substitute(term, outputs) for name, term in start.terms.items()},
            variants=tuple(
                replace(variant, weights={n: scaled(n, w) for n, w in variant.weights.items()})
                for variant in start.variants
            ),
        )

    def _factor(self, row: np.ndarray) -> Formula:
        level, *tilts = row.tolist()
        if not tilts:
            return Number(float(f"{np.exp(level):.9g}"))
        exponent: Formula = Number(level)
        for tilt, by in zip(tilts, self.by.values(), strict=True):
            bounded = call("clip", call("coalesce", by, 0), -_FARTHEST, _FARTHEST)
            exponent = call("+", exponent, call("*", tilt, bounded))
        return call("exp", exponent)
