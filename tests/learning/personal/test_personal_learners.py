from dataclasses import replace

import numpy as np
import polars as pl
import pytest
import torch

import trimtab
from trimtab.evaluation.groups import EVERYONE
from trimtab.learning.personal import critics, surface
from trimtab.learning.personal.actor import Rewards, fit_actor
from trimtab.learning.personal.learner import Study, learn
from trimtab.learning.personal.shrinkage import shrunk
from trimtab.learning.training import Training
from trimtab.ranking.page import Page
from trimtab.tuning.goals import Goals

BRIEF = Training(epochs=4)


def _study(goals):
    return Study.of(Goals.read(goals))


def _fixed(study, action):
    return study.fixed_search.at(np.array([action]), np.zeros(1)).policy


def _change(study, action, metric):
    new, old = study.measure(_fixed(study, action)), study.today
    return new[EVERYONE][0][metric].change_from(old[EVERYONE][0][metric])


@pytest.fixture(scope="module")
def study(shop):
    return _study(shop.goals())


def test_ddpg_recovers_the_best_action_of_a_quadratic_reward(study):
    traffic = study.tuning.traffic
    best = 0.5 + 0.3 * np.sin(2 * traffic.state[:, 0])
    judge = replace(study.tuning, rewards=-np.square(traffic.actions - best[:, None]))
    critic = critics.regressing(critics.fit_regression(judge, Training(epochs=8)), judge, "cpu")
    only = Rewards(np.ones((1, 1)), np.ones((1, 1)), np.zeros(0))
    actor, _ = fit_actor(critic, only, np.zeros(0), judge, BRIEF, "ddpg")
    assert np.abs(actor.actions(traffic.features, np.ones(1))[:, 0] - best).mean() < 0.04


def test_the_served_network_is_the_judged_actor_and_stays_in_range(study):
    learned, log, traffic = learn(study, "replay", BRIEF), study.log, study.holdout.traffic
    served = learned.served
    judged = log.box.weights(learned.best.policy.steering(traffic))["weight_new"]
    assert np.allclose(served(torch.from_numpy(traffic.state))[:, 0], judged, atol=1e-5)
    wild = served(torch.from_numpy(1e9 * np.random.default_rng(0).normal(size=(99, 6))).float())
    assert 0 <= wild.min() <= wild.max() <= 3


@pytest.mark.parametrize("sloped", [False, True])
def test_estimates_are_right_even_with_a_wrong_model(shop_of, sloped):
    shop = shop_of(16_000, seed=2, sloped=sloped)
    goals = shop.goals(data={"holdout": 0.9})
    goals["goal"]["calibrate"] = False
    goals["metrics"]["orders"]["expected"] = "p * (1 + 2 * is_new)"
    study, batch = _study(goals), shop.batch()
    scores = "p", "p * (1 + 2.1 * is_new)"
    today, bold = (shop.truth(trimtab.Policy.of(score, Page(3)), batch) for score in scores)
    found = _change(study, 0.7, "orders")
    assert found.error < 0.02
    assert found.value == pytest.approx(bold[0] / today[0] - 1, abs=3 * found.error + 0.01)
    assert study.measure(_fixed(study, 0.7))[EVERYONE][0].predicted("orders") > 1.5 * today[0]


def _with_search(shop, replaced):
    """Each request is followed by a search. An order of a new item may replace its order."""
    random = np.random.default_rng(0)
    orders = shop.log.filter(pl.col("ordered") == 1)
    requests = shop.log.group_by("request_id", "user_id", "timestamp", maintain_order=True).agg(
        taken=(pl.col("ordered") * pl.col("is_new")).sum()
    )
    counts = 3 - replaced * requests["taken"].to_numpy() + (random.random(len(requests)) < 0.1)
    searches = requests[np.repeat(np.arange(len(requests)), counts.astype(int))]
    times = pl.col("timestamp") + 1 + pl.int_range(pl.len()).over("request_id")
    parts = [rows.select("user_id", times, type=pl.lit("order")) for rows in (searches, orders)]
    parts[1] = parts[1].with_columns(pl.col("timestamp") + 60)
    return {"events": pl.concat(parts)}


@pytest.mark.parametrize("replaced", [0, 1])
def test_orders_taken_from_search_earn_nothing(shop, replaced):
    study = _study(
        shop.goals(data=_with_search(shop, replaced), platform={"orders": 'type == "order"'})
    )
    scores, batch = ("p", "p * (1 + 1.5 * is_new)"), shop.batch()
    today, bold = (shop.truth(trimtab.Policy.of(score, Page(3)), batch) for score in scores)
    on_page, new = (bold - today) / today[0]
    found = _change(study, 0.5, "orders")
    assert new > 5 * found.error
    assert found.value == pytest.approx(on_page - replaced * new, abs=3 * found.error)
    assert (study.rival.dial[0] < 0.1) == bool(replaced)


def test_scenes_share_one_budget_which_goes_where_it_buys_most(shop_of):
    shop = shop_of(seed=3)
    liking = shop.users["liking"].to_numpy()[shop.log["user_id"]]
    log = shop.log.with_columns(scene=pl.Series(np.where(liking > 0, "feed", "search")))
    study = _study(shop.goals(data={"candidates": log, "users": None}))
    learned, traffic = learn(study, "replay", BRIEF), study.holdout.traffic
    actions = learned.best.policy.steering(traffic)[:, 0]
    in_feed = traffic.state[:, 0] == 1 + study.log.inputs.parts[0].labels.index("feed")
    assert actions[in_feed].mean() > study.rival.dial[0] > actions[~in_feed].mean()


def test_guardrails_by_group_and_on_ratios_hold_in_truth(shop):
    goals = shop.goals(["orders >= 0.95 * baseline by region", "new_share <= 0.31"])
    goals["metrics"]["new_share"] = {"ratio": ["new_orders", "orders"]}
    study = _study(goals)
    learned, traffic = learn(study, "replay", BRIEF), study.holdout.traffic
    assert learned.personal.reason == "tuned"
    (batch,) = traffic.batches
    batch = study.log.box.steered(batch, learned.best.policy.steering(traffic))
    batch = batch.with_numbers({"rate": shop.log["rate"].to_numpy()[batch.columns.source_rows]})
    regions = batch.columns.text("region")[batch.offsets[:-1]].strings()
    for part in (batch.keep_requests(regions == region) for region in ("north", "south")):
        today = shop.truth(trimtab.Policy.of("p", Page(3)), part)
        assert shop.truth(study.plan.template, part)[0] >= 0.95 * today[0]
    orders, new_orders = shop.truth(study.plan.template, batch)
    assert 0.28 < new_orders / orders <= 0.31


@pytest.mark.parametrize("weights", [1, 2, 3, 6])
def test_a_surface_reproduces_a_quadratic_and_its_mean(weights):
    random = np.random.default_rng(weights)
    form, asked = random.normal(size=(weights, weights)), random.random((1, weights))
    actions = surface.replayed_actions(weights)[0]
    values = np.einsum("ki,ij,kj->k", actions, form, actions)
    fitted = surface.interpolated(values[None, :, None], weights)
    assert surface.at(fitted, asked).item() == pytest.approx(
        (asked @ form @ asked.T).item(), abs=1e-4
    )
    mean = form.sum() / 4 + np.trace(form) / 12
    assert surface.averaged(fitted, weights).item() == pytest.approx(mean, abs=1e-4)


def test_shrinkage_keeps_real_effects_and_drops_noise():
    random = np.random.default_rng(0)
    design, truth = random.normal(size=(4000, 60)), np.r_[0.5, -0.3, np.zeros(58)]
    outcome = design @ truth + random.normal(size=4000)
    found = shrunk(design.T @ design, design.T @ outcome, np.full(60, np.nan))[0]
    plain = np.linalg.lstsq(design, outcome)[0]
    assert np.square(found - truth).sum() < np.square(plain - truth).sum() / 4
