"""Exploration logs from the marketplace, and what weights truly do for its held-out users."""

from dataclasses import replace

import numpy as np
import polars as pl

from benchmarks.goals import first_order_goals
from trimtab.evaluation.outcomes import Outcomes
from trimtab.formula import parse
from trimtab.learning.personal import families
from trimtab.learning.personal.judge import Steered, judge_of
from trimtab.learning.personal.learner import Study
from trimtab.simulation.market import Market
from trimtab.simulation.scenarios import load_scenario
from trimtab.simulation.tables import Tables
from trimtab.tuning.calibration.metrics import calibrate
from trimtab.tuning.choice import calibration_segments
from trimtab.tuning.goals import Goals
from trimtab.tuning.problem import Problem

SCORE = "pctr * (weight_clicks + pcvr * (1 + weight_new * is_new_category))"
RANGES = {"clicks": (0.0, 0.4), "new": (-0.5, 4.0)}
KEPT = 0.97
_DAYS = 4
_REQUESTS_PER_USER = 1.8 * 0.95 * _DAYS
_COLUMNS = (
    *("request_id", "user_id", "item_id", "position", "clicked", "ordered"),
    *("pctr", "pcvr", "is_new_category", "weight_clicks", "weight_new", "weight_density"),
)


class Log:
    """A feed in which every request draws its weights. The true rates are columns too."""

    def __init__(self, scenario, requests, seed):
        settings = {
            "periods_per_day": 1,
            "users": {"count": round(requests / _REQUESTS_PER_USER)},
            "feed": {"policy": SCORE, "candidates": 25},
            "search": {"share": 0},
            "related": {"share": 0},
            "logging": {"shuffled": 0, "weights": RANGES},
        }
        market = Market(load_scenario(scenario, settings), seed)
        tables = Tables(market)
        days = [
            tables.candidates(day)
            .select(_COLUMNS)
            .with_columns(true_click=day.truth.click, true_order=day.truth.order)
            for day in market.run(_DAYS)
        ]
        self.rows = pl.concat(days).filter(pl.col("request_id") < requests)
        self.users, self.seed = tables.users(), seed

    def study(self, share=1, oracle=False):
        """Of a share of the users. The oracle's predictions are true, and its state is the same."""
        settings = first_order_goals(observed=True, holdout=0.5)
        settings["goal"]["keep"] = [f"{name} >= {KEPT} * baseline" for name in ("clicks", "orders")]
        rates = {name: metric["expected"] for name, metric in settings["metrics"].items()}
        summaries = {"mean": [*rates.values()], "max": [*rates.values()]}
        settings |= {"personalize": {"score": SCORE, "summaries": summaries}}
        settings |= {"report": {"segments": []}}
        if oracle:
            settings["metrics"] = {
                name: rate.replace("pctr", "true_click").replace("pcvr", "true_order")
                for name, rate in rates.items()
            }
        rows = self.rows.filter(pl.col("user_id") < share * len(self.users))
        return Study.of(Goals.read(settings, self.seed, candidates=rows, users=self.users))

    def holds(self, study, policy):
        """Whether the policy truly keeps both guardrails, for the study's held-out users."""
        new, old = (self._totals(study, each) for each in (policy, study.plan.goals.today))
        return bool((new >= KEPT * old).all())

    def _totals(self, study, policy):
        traffic, totals = study.holdout.traffic, np.zeros(2)
        if isinstance(policy, Steered):
            traffic = traffic.changed(study.log.box.steered, policy.steering(traffic))
        for batch in traffic.batches:
            pages = policy.rank(batch).pages
            true = self.rows.select("true_click", "true_order")[
                batch.columns.source_rows[pages.rows]
            ]
            click, order = true.to_numpy().T
            totals += np.array([click, click * order]) @ (1 / np.log2(pages.positions + 1))
        return totals


class Truth:
    """Sets any family's dial so that the guardrails truly bind, for users whom no learner saw."""

    def __init__(self, oracle):
        goals, judge = oracle.plan.goals, oracle.holdout
        groupings = {guard.rule: guard.grouping for guard in oracle.problem.guards}
        problem = Problem(goals, judge.metrics, judge.shards, groupings)
        self._study = replace(oracle, problem=problem, tuning=judge)

    def fixed(self):
        return _lift(self._study, families.fixed(self._study.tuning))

    def recalibrated(self, study):
        """Fixed weights on the predictions as `tune` calibrates them, on this study's log."""
        goals, sample, true = study.plan.goals, study.log.sample, self._study
        segments = calibration_segments(goals, sample)
        sums = calibrate(goals.metrics, sample.tuning, sample.outcomes, segments)[0].sums
        clicks, orders, first = (f"({metric.expected})" for metric in sums.values())
        score = parse(f"weight_clicks * {clicks} + {orders} + weight_new * {first}")
        plan = replace(true.plan, template=goals.ranking_by(score))
        box = replace(true.log.box, high=true.log.box.high * [1, 2])
        judge = judge_of(
            plan, true.tuning.traffic, box, true.tuning.heads, Outcomes(goals.page), {}
        )
        return _lift(replace(true, plan=plan, tuning=judge), families.fixed(judge))

    def of(self, learned):
        log, judge = learned.study.log, self._study.tuning
        state = judge.traffic.gather(log.inputs.per_request)
        traffic = replace(judge.traffic, state=state, features=log.encoder.features(state))
        judge, start = replace(judge, traffic=traffic), learned.search.family.start
        family = families.personalised(judge, learned.actor, start, learned.study.rival.dial)
        return _lift(replace(self._study, tuning=judge), family)


def _lift(study, family):
    """The goal's true rise over today, by really ranking. NaN if no dial keeps the guardrails."""
    problem, search = study.problem, study.search(family)
    reserves = np.zeros(len(problem.guards))
    for _ in range(3):
        found = search.nearest(problem.objective, reserves)
        totals = problem.baseline + np.append(study.tuning.moved(found.policy).sum(axis=0), 0)
        slacks = problem.slacks(totals)
        reserves = problem.slacks(found.totals) - slacks
    if slacks.min() < -2e-3:
        return np.nan
    gain = problem.gain(totals) + found.prices @ slacks  # for the last sliver of a mismatch
    return gain / problem.objective.of(problem.baseline)
