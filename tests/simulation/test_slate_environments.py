import numpy as np
import polars as pl
import pytest
from gymnasium.utils.env_checker import check_env

from trimtab.data.episodes.reading import read_episodes
from trimtab.data.episodes.settings import EpisodeSpec, FeatureSpec
from trimtab.data.spec import DataSpec
from trimtab.errors import InputError
from trimtab.ranking.page import Page
from trimtab.ranking.policy import Policy
from trimtab.simulation.market import Arm, Market
from trimtab.simulation.scenarios import load_scenario
from trimtab.simulation.settings import SCENES
from trimtab.simulation.slates.actors import Actor, RandomActor, top_slates
from trimtab.simulation.slates.environment import OneUser
from trimtab.simulation.slates.interest_evolution import (
    MEAN_QUALITY,
    InterestEvolution,
    InterestSettings,
)
from trimtab.simulation.slates.marketplace import Marketplace, MarketplaceSettings
from trimtab.simulation.slates.ratings import Ratings, RatingsSettings
from trimtab.simulation.slates.rollouts import rollouts

SMALL = {"days": 3, "users": {"count": 300}, "catalogue": {"items": 300, "categories": 6}}


def rated(*rows):
    events = pl.DataFrame(list(rows), ["user_id", "item_id", "stars"], orient="row")
    data = DataSpec(events=events.with_row_index("timestamp"))
    return read_episodes(data, EpisodeSpec(reward="stars"), FeatureSpec())


def one_critic(**settings):
    stars = [("a", 1), ("a", 5), ("b", 4), ("c", 1), ("d", 2), ("e", 5)]
    return Ratings(rated(*(("u", *pair) for pair in stars)), RatingsSettings(users=1, **settings))


def played(environment, items):
    environment.reset(seed=0)
    steps = [environment.step([[environment.world.item_ids.index(item) + 1]]) for item in items]
    return [step[1].item() for step in steps], [step[2].item() for step in steps]


@pytest.mark.parametrize(
    "make",
    [
        lambda: InterestEvolution(InterestSettings(users=1)),
        lambda: Marketplace(MarketplaceSettings(users=1, scenario=SMALL)),
        one_critic,
    ],
)
def test_gymnasiums_checker_passes(make):
    check_env(OneUser(make()), skip_render_check=True)
    many = make()
    assert many.reset(seed=0)[0] in many.observation_space


def test_random_slates_return_what_the_paper_reports():
    environment = InterestEvolution(InterestSettings(users=2_000))
    episodes = rollouts(environment, RandomActor(environment.world), 2_000, seed=0)
    assert episodes.ended.all()
    assert episodes.totals.mean() == pytest.approx(160, abs=1.2)
    assert episodes.totals.std() == pytest.approx(11.6, abs=0.6)
    quality = episodes.extras["quality"].sum() / episodes.steps.taken.sum()
    assert quality == pytest.approx(-0.593, abs=0.03)


def test_one_step_follows_the_description():
    environment = InterestEvolution(InterestSettings(users=30_000, candidates=2, slots=2))
    environment.reset(seed=0)
    environment.interests[:] = 0.5
    environment.seen.features[:] = 0.5
    environment.seen.items[:] = [1, 20]
    _, reward, _, _, infos = environment.step(np.tile([1, -1], (30_000, 1)))
    took = infos["taken"][:, 0]
    assert not infos["taken"][:, 1].any()
    assert took.mean() == pytest.approx(1.5 / 3.5, abs=0.01)
    assert (reward == 4 * took).all()
    assert (environment.budgets[~took] == 199.5).all()
    refund = 0.9 / 3.4 * MEAN_QUALITY[19]
    assert environment.budgets[took].mean() == pytest.approx(200 + 4 * (refund - 1), abs=0.01)
    moved, counts = np.unique(environment.interests[took, 19], return_counts=True)
    assert moved == pytest.approx([0.425, 0.575])
    assert counts[1] / took.sum() == pytest.approx(0.75, abs=0.015)
    assert (environment.interests[:, :19] == 0.5).all()


def test_agents_see_neither_the_budget_nor_any_quality():
    environment = InterestEvolution(InterestSettings(users=5))
    environment.reset(seed=0)
    for _ in range(10):
        environment.step(np.tile([0, 1, 2], (5, 1)))
    seen = environment.seen
    assert (seen.user == environment.interests).all()
    assert (seen.features[..., 0] == np.take_along_axis(seen.user, seen.items - 1, 1)).all()
    assert not environment.world.traits.any()


class ByFirstFeature(Actor):
    def act(self, seen, random=None):
        return top_slates(np.where(seen.offered, seen.features[..., 0], -np.inf), 10)


def test_the_environments_users_behave_as_the_marketplaces_do():
    steady = {
        "days": 5,
        "periods_per_day": 4,
        "users": {"count": 2_000},
        "traffic": {"weekly_rhythm": 0, "noise": 0, "shock_chance": 0},
        "catalogue": {"items": 500, "stock": 0, "discounted": 0},
        "new_items": {"per_day": 0},
    }
    arm = Arm("pctr", dict.fromkeys(SCENES, Policy.of("pctr", Page(10))))
    periods = list(Market(load_scenario(steady)).run(5, [arm]))
    users = np.concatenate([period.offer.requests["user"] for period in periods])
    clicks = np.concatenate([period.clicks for period in periods])
    own = MarketplaceSettings(users=600, scenario=steady, candidates=50, slots=10, item=("pctr",))
    episodes = rollouts(Marketplace(own), ByFirstFeature(), 600, seed=0)
    assert episodes.lengths.mean() == pytest.approx(len(users) / len(set(users)), rel=0.12)
    assert episodes.reward.mean() == pytest.approx(len(clicks) / len(users), rel=0.08)
    orders = episodes.extras["order"].mean()
    assert orders == pytest.approx(clicks["ordered"].sum() / len(users), rel=0.2)


def test_a_reward_goes_to_the_slot_that_was_clicked_even_past_a_hole():
    own = MarketplaceSettings(users=2_000, scenario=SMALL, slots=3, reward="1 + 2 * order")
    environment = Marketplace(own)
    environment.reset(seed=0)
    infos = environment.step(np.tile([-1, 4, 4], (2_000, 1)))[4]
    assert infos["taken"][:, 1].any()
    assert not infos["taken"][:, [0, 2]].any()
    assert (infos["rewards"][:, 1] == infos["click"] + 2 * infos["order"]).all()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"reward": "orders"}, "reward: a click has no 'orders'"),
        ({"item": ("quality",)}, "has no column 'quality'"),
        ({"scenario": {"users": {"visits_per_day": 1e-6}}}, "hardly any user comes"),
    ],
)
def test_a_bad_marketplace_is_refused(settings, message):
    with pytest.raises(InputError, match=message):
        Marketplace(MarketplaceSettings(**{"scenario": SMALL} | settings))


def test_ratings_are_scaled_and_the_latest_counts_once():
    assert played(one_critic(steps=4), "abca") == ([1, 0.5, -1, 0], [False, False, False, True])
    assert played(one_critic(scale=(0, 10)), "ac")[0] == pytest.approx([0, -0.8])


def test_a_streak_adds_to_the_next_reward():
    rewards, _ = played(one_critic(streak=0.1), "abcde")
    assert rewards == pytest.approx([1, 0.5 + 0.1, -1 + 0.2, -0.5 - 0.1, 1 - 0.2])


def test_in_a_log_of_purchases_what_a_user_bought_is_liked_and_the_rest_unrated():
    log = rated(("u", "a", 1), ("u", "b", 1), ("v", "b", 1), ("v", "c", 1))
    environment = Ratings(log, RatingsSettings(users=200))
    environment.reset(seed=0)
    a, b, c = (environment.step(np.full((200, 1), code))[1] for code in (1, 2, 3))
    assert (b == 1).all()
    assert (a + c == 1).all()
    assert 0.35 < a.mean() < 0.65


def test_ratings_need_events():
    with pytest.raises(InputError, match="name events"):
        Ratings.of(RatingsSettings(), None)
