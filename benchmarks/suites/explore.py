"""Does the plan of `trimtab explore` come true in the marketplace? Every figure is simulated.

For each seed a plan is made from an ordinary log. Other days then explore as it says, for as many
requests as it says, and `personalize` learns from them.

`cost_error` is the mean gap between a metric's predicted change in exploring requests and that
by the true rates, and `cost_size` the mean size of that change. `confirmed_share` is how often the
gain was confirmed, beside `planned_power`; the two should agree only if `gain_found` is near
`planned_gain`. `error_ratio` is the standard error of the gain over the planned one.
"""

import math
import sys

import numpy as np
import polars as pl

import trimtab
from benchmarks.goals import first_order_goals
from trimtab.learning.personal.learner import Study, learn
from trimtab.learning.training import Training
from trimtab.simulation.drawn_weights import exploring
from trimtab.simulation.market import Arm, Market
from trimtab.simulation.scenarios import load_scenario
from trimtab.simulation.tables import Tables
from trimtab.tuning.goals import Goals

GAIN, POWER, KEPT = 0.15, 0.8, 0.97
ORDINARY_REQUESTS, DAYS = 60_000, 4
COLUMNS = "request_id", "user_id", "item_id", "position", "pctr", "pcvr", "is_new_category"


def logged(requests, seed, plan=None):
    """A feed's rows with their true rates, and its users."""
    settings = {
        "periods_per_day": 1,
        "users": {"count": math.ceil(requests / (1.6 * DAYS))},
        "feed": {"candidates": 25},
        "search": {"share": 0},
        "related": {"share": 0},
        "logging": {"shuffled": 0, "weights": plan.ranges if plan else {}},
    }
    market = Market(load_scenario("default", settings), seed)
    tables = Tables(market)
    arm = Arm("explore", {"feed": exploring(plan.policy, plan.ranges)} if plan else {})
    days = [
        tables.candidates(day)
        .select(*COLUMNS, "clicked", "ordered", "^weight_.*$")
        .with_columns(clicks=day.truth.click, orders=day.truth.click * day.truth.order)
        for day in market.run(DAYS, [arm])
    ]
    return pl.concat(days).filter(pl.col("request_id") < requests), tables.users()


def goals():
    settings = first_order_goals(observed=True, holdout=0.5)
    settings["goal"]["keep"] = [f"{name} >= {KEPT} * baseline" for name in ("clicks", "orders")]
    return settings | {"report": {"segments": []}}


def true_changes(rows, plan):
    """Of the logged pages against the fixed weights' pages, for the same requests."""
    rows = rows.head(2_000_000).with_columns(
        first_orders=pl.col("orders") * pl.col("is_new_category")
    )
    keys, metrics = ["request_id", "item_id"], list(plan.costs)
    fixed = trimtab.rank(plan.policy, rows.select(COLUMNS).drop("position"))
    fixed = fixed.cast({key: rows[key].dtype for key in keys}).join(rows.drop("position"), keys)
    seen = (pl.col(metrics) / (pl.col("position") + 1).log(2)).sum()
    return np.divide(rows.select(seen).row(0), fixed.select(seen).row(0)) - 1


def trial(seed, gain=GAIN):
    rows, users = logged(ORDINARY_REQUESTS, seed)
    plan = trimtab.explore(goals(), gain=gain, power=POWER, candidates=rows, users=users, seed=seed)
    rows, users = logged(plan.requests, seed, plan)
    truth = true_changes(rows, plan)
    read = Goals.read(goals(), seed, candidates=rows.drop("clicks", "orders"), users=users)
    learned = learn(Study.of(read, [(None, plan.policy)]), "replay", Training(seed=seed, epochs=15))
    return {
        "planned_requests": plan.requests,
        "cost_size": np.abs(truth).mean(),
        "cost_error": np.abs(truth - [cost.change for cost in plan.costs.values()]).mean(),
        "gain_found": learned.gain.value,
        "error_ratio": learned.gain.error / plan.standard_error,
        "confirmed_share": learned.gain.interval()[0] > 0,
    }


def run(seed, quick):
    trials = []
    for own in range(20 * seed, 20 * seed + (3 if quick else 14)):
        trials.append(trial(own))
        print(own, {n: round(float(v), 4) for n, v in trials[-1].items()}, file=sys.stderr)
    means = {name: float(np.mean([each[name] for each in trials])) for name in trials[0]}
    return {"seeds": len(trials), "planned_gain": GAIN, "planned_power": POWER} | means
