"""Draft the goals file that tunes on a scored table."""

from collections.abc import Mapping

from trimtab.data.toml_text import toml_text
from trimtab.formula import Column, Formula, call, parse, product
from trimtab.prediction.history import IS_NEW_CATEGORY
from trimtab.prediction.recipe import WEIGHT, Recipe

_Metric = tuple[Formula, Formula]
"""What is expected, and what is observed."""


def draft_goals(recipe: Recipe, table: str, page: Mapping[str, object]) -> str | None:
    """More of the last target while the first holds. None if no target is a rate per showing."""
    metrics = _metrics(recipe)
    if not metrics:
        return None
    first, last = next(iter(metrics)), next(reversed(metrics))
    if recipe.features.user and recipe.features.category and recipe.features.history is not False:
        expected, observed = (product([part, Column(IS_NEW_CATEGORY)]) for part in metrics[last])
        metrics[f"{last}_in_new_category"] = expected, observed
    is_sampled = any(target.negatives < 1 for target in recipe.full_targets.values())
    data = {"candidates": table, "outcomes": recipe.data.outcomes, "split": "time"}
    sections: dict[str, Mapping[str, object]] = {
        "data": data | {"weight": WEIGHT if recipe.data.weight else None},
        "page": page,
        "metrics": {
            name: {"expected": str(expected), "observed": None if is_sampled else str(observed)}
            for name, (expected, observed) in metrics.items()
        },
        "goal": {
            "baseline": str(metrics[first][0]),
            "maximize": last,
            "keep": [f"{first} >= 0.99 * baseline"] if first != last else [],
        },
    }
    title = "A draft, which the next training overwrites: copy it, and state your own [goal]."
    return toml_text(title, sections)


def _metrics(recipe: Recipe) -> dict[str, _Metric]:
    """A target given an earlier target's outcome multiplies with it, as in pclick * pcvr."""
    metrics: dict[str, _Metric] = {}
    by_outcome: dict[Formula, _Metric] = {}
    for name, target in recipe.full_targets.items():
        outcome = parse(target.outcome)
        metric: _Metric = Column(name), outcome
        if target.given is not None:
            if (parent := by_outcome.get(parse(target.given))) is None:
                continue
            happened = call(">", parent[1], 0)
            # While the second window is open the whole row is unknown, and not just its clicks.
            whole = product([happened, outcome])
            observed = whole if target.early else call("where", happened, outcome, 0)
            metric = product([parent[0], Column(name)]), observed
        plain = str(outcome).isidentifier() and str(outcome).isascii()
        by_outcome[outcome] = metric
        metrics[str(outcome) if plain and str(outcome) not in metrics else f"{name}_sum"] = metric
    return metrics
