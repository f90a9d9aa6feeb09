import tomllib

import numpy as np
import polars as pl
import pytest
from scipy.special import ndtr

import trimtab
from benchmarks.suites.explore import goals, logged, true_changes
from trimtab import InputError
from trimtab.tuning.exploring.power import requests_needed


@pytest.fixture(scope="module")
def tables():
    rows, users = logged(15_000, 3)
    rows = rows.with_columns(timestamp=1.7e9 + pl.col("request_id") * 8.64)  # 10,000 a day
    return {"candidates": rows, "users": users}


@pytest.fixture(scope="module")
def planned(tables, tmp_path_factory):
    out = tmp_path_factory.mktemp("plan")
    return trimtab.explore(goals(), out, gain=0.1, share=0.2, **tables), out


def test_the_predicted_cost_is_the_marketplaces_true_one(planned):
    plan, _ = planned
    truth = true_changes(logged(12_000, 3, plan)[0], plan)
    predicted = np.array([cost.change for cost in plan.costs.values()])
    assert np.abs(truth).max() > 0.02
    assert predicted.min() >= -0.05
    np.testing.assert_allclose(predicted, truth, rtol=0.25, atol=0.007)


def test_the_requests_give_the_power_after_what_learning_loses():
    requests = requests_needed(0.05, 30, 20, 0.3, 0.8)
    learned = 0.05 - 20 * 30 / (4 * 0.05 * 0.7 * requests)
    assert ndtr(learned / np.sqrt(30 / (0.3 * requests)) - 1.96) == pytest.approx(0.8, abs=1e-4)
    assert requests_needed(0.1, 1, 0, 0.5, 0.8) == pytest.approx(2 * 2.8016**2 / 0.01, rel=1e-4)


def test_days_follow_from_the_logs_traffic_and_a_smaller_gain_takes_more(planned, tables):
    plan, _ = planned
    assert plan.days == pytest.approx(plan.requests / 2000, abs=1)
    assert trimtab.explore(goals(), gain=0.03, **tables).requests > 2 * plan.requests


def test_the_arm_can_be_pasted_into_a_serving_file(planned, tmp_path):
    (plan, out), state = planned, tmp_path / "state"
    settings = tomllib.loads((out / "arm.toml").read_text())
    sent = {"item_id": ["a"], "pctr": [0.1], "pcvr": [0.1], "is_new_category": [1]}
    with trimtab.Engine(settings | {"scenes": {"feed": {"score": "pctr"}}}, state) as engine:
        for user in range(500):
            engine.rank(user, sent, user_id=user)
    trimtab.log(state, out=tmp_path / "tables")
    drawn = pl.read_parquet(tmp_path / "tables/candidates.parquet").drop_nulls("weight_density")
    assert 70 < len(drawn) < 130
    for name, (low, high) in plan.ranges.items():
        assert low < plan.weights[name] < high
        assert drawn[f"weight_{name}"].is_between(low, high).all()


@pytest.mark.parametrize(
    ("options", "changes", "message"),
    [
        ({"share": 20}, {}, "share: must be"),
        ({"deploy": True}, {}, "state folder"),
        ({}, {"personalize": {"ranges": {"weight_click": [0, 1]}}}, "weight_clicks"),
        ({}, {"goal": goals()["goal"] | {"keep": []}}, "no trade-off"),
    ],
)
def test_what_cannot_be_planned_is_refused(tables, options, changes, message):
    with pytest.raises(InputError, match=message):
        trimtab.explore(goals() | changes, **options, **tables)
