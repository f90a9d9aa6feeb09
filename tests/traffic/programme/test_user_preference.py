import numpy as np
import polars as pl
import pytest

from trimtab.traffic.programme.keyed import keys_of
from trimtab.traffic.programme.preference import Likings, Preference
from trimtab.traffic.programme.preference_traffic import ExtraTraffic

COUNT = 2_000
RANDOM = np.random.default_rng(0)
TASTE, HABIT = RANDOM.normal(0, 0.5, (2, COUNT))
USERS = pl.DataFrame({"user_id": range(COUNT), "hint": TASTE + RANDOM.normal(0, 0.4, COUNT)})
KEYS = keys_of(USERS, "user_id")


def learnt(expected_new, taste=TASTE, users=None):
    random, preference = np.random.default_rng(1), Preference(users)
    for is_new, expected, rate in (False, 40.0, HABIT), (True, expected_new, HABIT + taste):
        preference.shown(KEYS, np.zeros(COUNT), np.full(COUNT, is_new), np.full(COUNT, expected))
        clicks = np.repeat(KEYS, random.poisson(expected * np.exp(rate)))
        preference.clicked(clicks, np.zeros(len(clicks)), np.full(len(clicks), is_new))
    return preference.learn(0.0)


def test_liking_follows_the_taste_for_new_items_and_not_the_habit_of_clicking():
    factors = learnt(10.0).factors(KEYS)
    assert np.corrcoef(np.log(factors), TASTE)[0, 1] > 0.75
    assert abs(np.corrcoef(np.log(factors), HABIT)[0, 1]) < 0.15
    assert factors.mean() == pytest.approx(1, abs=0.02)


def test_luck_is_not_taken_for_taste():
    assert np.log(learnt(3.0, taste=0).factors(KEYS)).std() < 0.08


def test_attributes_help_where_clicks_are_few():
    alone, helped = (learnt(0.3, users=users).factors(KEYS) for users in (None, USERS))
    assert np.corrcoef(alone, TASTE)[0, 1] < 0.4
    assert np.corrcoef(helped, TASTE)[0, 1] > 0.7


def test_workers_read_the_same_factors_and_strangers_get_one():
    likings = Likings.from_bytes(Likings.of(KEYS[:3], np.array([0.5, 1, 50])).to_bytes())
    assert likings.factors(KEYS[:4]) == pytest.approx([0.5, 1, 3, 1], rel=0.011)
    assert Preference().learn(0.0).factors(KEYS[:1]) == 1


def test_the_table_of_extra_traffic():
    traffic = ExtraTraffic()
    assert traffic.table()[0].share_of_extra is None
    traffic.served(np.array([0, 0, 0, 4]), np.array([0, 1.0, 0, 3]), np.array([1, 1, 1, 40.0]))
    traffic.clicked(np.array([0] + [4] * 10))
    low, *_, high = traffic.table()
    assert (high.share_of_requests, high.share_of_extra, high.click_rate) == (0.25, 0.75, 0.25)
    assert low.click_rate is None
