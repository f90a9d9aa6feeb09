"""Each candidate's rates for this user, learned from the outcome of every item that was shown.

rate = prediction × exp(Σ coefficient × trait of the item × feature of the state). A metric that
builds on another, as pctr × pcvr does on pctr, starts from the other's correction. So plentiful
clicks teach most of what rare orders would.
"""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from trimtab.arrays import Floats, Ints, Mask
from trimtab.data.batch import Batch
from trimtab.data.columns import Columns
from trimtab.formula import Column, Formula, evaluate, factors, fields
from trimtab.learning.personal.plan import Plan
from trimtab.learning.personal.shrinkage import shrunk
from trimtab.learning.personal.traffic import Traffic
from trimtab.ranking.policy import LOGGED_EXPOSURE
from trimtab.tuning.calibration.metrics import LEAST_OUTCOMES
from trimtab.tuning.sample import Sample
from trimtab.tuning.segments import named_flags

MOST_TRAITS = 12
_BLANKS_PER_OUTCOME = 3
_LEAST_BLANKS = 10_000
_MOST_CELLS = 60_000_000
_STEPS = 4
_FARTHEST = 4.0


@dataclass(frozen=True)
class _Trait:
    formula: Formula
    is_positive: bool = False
    centre: float = 0.0
    spread: float = 1.0

    @classmethod
    def of(cls, formula: Formula, values: Floats) -> "_Trait":
        values = values[np.isfinite(values)]
        if np.isin(values, (0, 1)).all():
            return cls(formula)
        is_positive = bool((values > 0).mean() > 0.5 and values.min() >= 0)
        values = np.log(values[values > 0]) if is_positive else values
        return cls(formula, is_positive, float(values.mean()), float(values.std()) or 1.0)

    def values(self, columns: Columns) -> np.ndarray:
        values = evaluate(self.formula, columns).astype(np.float32)
        values = np.log(np.maximum(values, 1e-30)) if self.is_positive else values
        values = np.clip((values - self.centre) / self.spread, -_FARTHEST, _FARTHEST)
        return np.where(np.isnan(values), 0, values)


@dataclass(frozen=True)
class OutcomeModel:
    predictions: dict[str, Formula]
    traits: list[_Trait]
    curved: Mask
    """The features whose squares count too."""
    corrections: dict[str, np.ndarray]
    """By metric, [feature, trait], where the first of each is the constant 1."""

    def rates(self, batch: Batch, features: np.ndarray) -> dict[str, Floats]:
        traits, basis = self.traits_of(batch.columns), self.basis(features)
        found = {name: batch.columns.finite(rate) for name, rate in self.predictions.items()}
        for name, coefficients in self.corrections.items():
            slopes = np.repeat(basis @ coefficients, batch.sizes, axis=0)
            found[name] = found[name] * _multiplier(np.einsum("ij,ij->i", slopes, traits))
        return found

    def traits_of(self, columns: Columns) -> np.ndarray:
        ones = np.ones(len(columns), np.float32)
        return np.column_stack([ones, *(trait.values(columns) for trait in self.traits)])

    def basis(self, features: np.ndarray) -> np.ndarray:
        squares = (np.minimum(np.square(features[:, self.curved]), 9) - 1) / 2
        return np.column_stack([np.ones(len(features), np.float32), features, squares])


def fit_outcomes(plan: Plan, sample: Sample, traffic: Traffic) -> OutcomeModel:
    goals, sums = plan.goals, plan.goals.metrics.sums
    curved = np.array([len(np.unique(values[:5000])) > 2 for values in traffic.features.T])
    predictions = {name: metric.expected for name, metric in sums.items()}
    model = OutcomeModel(predictions, _traits(plan, sample, traffic), curved, {})
    if not goals.file.goal.calibrate or not goals.metrics.observed:
        return model

    def shown(batch: Batch, requests: Ints) -> list[np.ndarray]:
        exposure = sample.outcomes.exposure(batch.columns)
        rows = np.flatnonzero(exposure > 0)
        columns, exposure = batch.columns[rows], exposure[rows]
        pairs = [
            (evaluate(predictions[name], columns) * exposure, evaluate(observed, columns))
            for name, observed in goals.metrics.observed.items()
        ]
        return [
            batch.per_row(requests)[rows],
            model.traits_of(columns),
            np.transpose(pairs, (2, 0, 1)),
        ]

    parts = traffic.map(shown, np.arange(len(traffic)))
    requests, traits, pairs = map(np.concatenate, zip(*parts, strict=True))
    basis, random = model.basis(traffic.features), np.random.default_rng(goals.seed)
    weights = (traffic.weights / traffic.weights.mean())[requests]
    built_of = {name: Counter(factors(rate)) for name, rate in predictions.items()}
    for name in sorted(sums, key=lambda n: (built_of[n].total(), sums[n].observed is None)):
        parents = [other for other in model.corrections if built_of[other] <= built_of[name]]
        start = np.zeros((basis.shape[1], traits.shape[1]), np.float32)
        if parents:
            start = model.corrections[name] = model.corrections[parents[-1]]
        if sums[name].observed is None:
            continue
        expected, outcome = pairs[:, list(goals.metrics.observed).index(name)].T
        expected, outcome = (values * np.sign(expected.sum()) for values in (expected, outcome))
        usable = np.isfinite(outcome) & (expected > 0)
        if (outcome[usable] != 0).sum() >= LEAST_OUTCOMES and not (outcome < 0).any():
            rows, stands_for = _thinned(usable, outcome > 0, _MOST_CELLS // start.size, random)
            design = basis[requests[rows], :, None] * traits[rows, None, :]
            model.corrections[name] = _poisson(
                design, expected[rows], outcome[rows], weights[rows] * stands_for, start
            )
    return model


def _traits(plan: Plan, sample: Sample, traffic: Traffic) -> list[_Trait]:
    """The conditions and numbers that the predictions and the score read."""
    score, columns = plan.template.formula(), traffic.batches[0].columns
    read = fields([*(metric.expected for metric in plan.goals.metrics.sums.values()), score])
    numbers = [Column(n) for n in read.numbers if n not in (*plan.weights, LOGGED_EXPOSURE)]
    formulas = list(dict.fromkeys([*named_flags(plan.goals, None, sample.tuning), *numbers]))
    return [_Trait.of(formula, evaluate(formula, columns)) for formula in formulas[:MOST_TRAITS]]


def _thinned(
    usable: Mask, happened: Mask, most: int, random: np.random.Generator
) -> tuple[Ints, Floats]:
    """Rows on which nothing happened say little each, so a few stand for the rest."""
    hits, blanks = (usable & happened).sum(), (usable & ~happened).sum()
    kept = min(hits, most / 2)
    others = min(max(_BLANKS_PER_OUTCOME * kept, _LEAST_BLANKS), most - kept, blanks)
    chances = np.where(happened, kept / hits, others / max(blanks, 1))
    rows = np.flatnonzero(usable & (random.random(len(usable)) < chances))
    return rows, 1 / chances[rows]


def _poisson(
    design: np.ndarray, expected: Floats, outcome: Floats, weights: Floats, start: np.ndarray
) -> np.ndarray:
    """Newton's steps from `start`, whose personal part may also be scaled as a whole."""
    design, personal = design.reshape(len(design), -1), start.copy()
    personal[0] = 0
    expected = expected * _multiplier(design @ start.ravel())
    design = np.column_stack([design, design @ personal.ravel()])
    spreads = np.full(design.shape[1], np.nan)
    spreads[: start.shape[1]], spreads[0], spreads[-1] = 0.3, 10, 0.5
    found = np.zeros(design.shape[1])
    level = np.log(weights @ outcome / (weights @ expected))
    # Outcomes such as revenue come in lumps, and each lump is one piece of evidence.
    weights = weights * (weights @ outcome) / (weights**2 @ np.square(outcome))
    expected = expected * np.exp(level)
    for _ in range(_STEPS):
        rates = expected * _multiplier(design @ found.astype(np.float32))
        rooted = design * np.sqrt(weights * rates, dtype=np.float32)[:, None]
        information = (rooted.T @ rooted).astype(float)
        slope = (weights * (outcome - rates)).astype(np.float32) @ design
        found = shrunk(information, information @ found + slope, spreads)[0]
    found[0] += level
    return (start + found[:-1].reshape(start.shape) + found[-1] * personal).astype(np.float32)


def _multiplier(logarithm: np.ndarray) -> np.ndarray:
    return np.exp(np.clip(logarithm, -20, 20))
