"""Multiplying a negative score by a boost demotes what it was meant to promote. Catch that."""

from collections.abc import Mapping

from trimtab.data.batch import Batch
from trimtab.errors import located
from trimtab.formula import (
    Call,
    Formula,
    Number,
    column_names,
    evaluate,
    factors,
    is_condition,
    product,
    substitute,
    walk,
)
from trimtab.tuning.gates import refuse_leaky_gates
from trimtab.tuning.goals import Goals
from trimtab.tuning.sample import Sample


def refuse_unsound_scores(goals: Goals, sample: Sample) -> None:
    if goals.shape is None or sample.score is None:
        return
    middles = {name: Number((low + high) / 2) for name, (low, high) in goals.shape.bounds.items()}
    metrics = {name: m.expected for name, m in goals.metrics.sums.items() if name not in middles}
    with located(f"{goals.name}: policy.score"):
        refuse_leaky_gates(substitute(sample.score, metrics), goals.shape.bounds)
    for side in sample.sides:
        side.map(_check, substitute(sample.score, metrics), middles)


def _check(batch: Batch, score: Formula, parameters: Mapping[str, Formula]) -> None:
    if isinstance(score, Call) and score.name == "where":  # where(new, score * 1.2, score)
        base, boosted = sorted(map(factors, score.args[1:]), key=len)
        boosts = [part for part in boosted if part not in base] if set(base) < set(boosted) else []
    else:
        boosts = [part for part in factors(score) if _is_boost(part, batch, parameters)]
        base = [part for part in factors(score) if part not in boosts]
    if boosts and set(column_names(product(base))) - set(parameters):
        values = evaluate(substitute(product(base), parameters), batch.columns)
        batch.columns.require(
            ~(values < 0),
            f"{product(base)} is negative here, so the boost {product(boosts)} would push the "
            "item down. Add the boost instead, or first make the score positive with exp() or "
            "sigmoid().",
        )


def _is_boost(part: Formula, batch: Batch, parameters: Mapping[str, Formula]) -> bool:
    """A factor, never negative, that a parameter, constant or condition varies by row."""
    names = set(column_names(part))
    if not isinstance(part, Call) or part.name == "/" or not names - set(parameters):
        return False
    tuned = any(is_condition(inner) or isinstance(inner, Number) for inner in walk(part))
    if not tuned and not names & set(parameters):
        return False
    return not (evaluate(substitute(part, parameters), batch.columns) < 0).any()
