import itertools

import numpy as np
import polars as pl
import pytest

import trimtab
from benchmarks.logs import EXPOSURE, generate
from trimtab import InputError

REQUESTS = 300
LOG = generate(REQUESTS, 24, seed=1).frame.with_columns(
    anchor_price=pl.col("price").first().over("request_id")
)
SCORE = "pctr * pcvr * price^e * gate(price / anchor_price, low, high, k)"
RANGES = {"e": [0, 1.5], "low": [0.05, 0.9], "high": [1.2, 10], "k": [2, 20]}
METRICS = {
    "orders": "pctr * pcvr",
    "gmv": "pctr * pcvr * price",
    "distance": "abs(log(price / anchor_price))",
}


def tune(score, parameters):
    keep = ["orders >= 0.9 * baseline", "distance <= 0.97 * baseline"]
    goals = {
        "data": {"holdout": 0},
        "metrics": METRICS,
        "goal": {"baseline": "pctr * pcvr", "maximize": "gmv", "keep": keep},
        "policy": {"score": score, "parameters": parameters},
    }
    return trimtab.tune(goals, candidates=LOG)


def test_the_gate_is_found_under_guardrails_as_well_as_by_a_grid():
    columns = "pctr", "pcvr", "price", "anchor_price"
    pctr, pcvr, price, anchor = (LOG[c].to_numpy().reshape(REQUESTS, -1) for c in columns)
    orders, ratio = pctr * pcvr, price / anchor

    def metrics(scores):
        page, effects = np.argsort(-scores)[:, :10], (orders, orders * price, abs(np.log(ratio)))
        return np.array([(np.take_along_axis(e, page, 1) @ EXPOSURE).mean() for e in effects])

    def gated(e, high, low=0.3, k=4):
        return metrics(orders * price**e / (1 + (low / ratio) ** k) / (1 + (ratio / high) ** k))

    def is_allowed(found):
        return found[0] >= 0.9 * today[0] and found[2] <= 0.97 * today[2]

    free = {name: RANGES[name] for name in ("e", "high")}
    today, result = metrics(orders), tune(SCORE, free | {"low": 0.3, "k": 4})
    grid = itertools.product(*(np.linspace(*ends, 15) for ends in free.values()))
    best = max(found[1] for found in itertools.starmap(gated, grid) if is_allowed(found))
    ours = gated(**result.parameters)
    assert result.status == "met"
    assert is_allowed(ours)
    assert ours[1] >= 0.998 * best > 1.02 * today[1]


@pytest.mark.parametrize(
    ("score", "parameters", "message"),
    [
        (SCORE, RANGES | {"k": [1.5, 20]}, "policy.score.*steepness.*reaches 1.5"),
        (SCORE, RANGES | {"low": [0.1, 2]}, "first bound"),
        ("gmv * coalesce(gate(price / anchor_price, 0.5, 2, k), 1)", {"k": [1, 9]}, "steepness"),
        ("gmv * sqrt(price) * gate(price / anchor_price, 0.5, 2, 1.2)", {}, "reaches 1.5"),
        ("gmv * max(gate(price / anchor_price, 0.5, 2), f)", {"f": [0, 1]}, "Remove the floor"),
    ],
)
def test_a_gate_that_would_let_the_dearest_win_is_refused(score, parameters, message):
    with pytest.raises(InputError, match=message):
        tune(score, parameters)
