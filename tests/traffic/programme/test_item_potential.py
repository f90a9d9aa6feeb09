from datetime import date, time

import numpy as np
import polars as pl
import pytest

from trimtab.errors import InputError
from trimtab.traffic.programme.insights import Insights
from trimtab.traffic.programme.keyed import keys_of
from trimtab.traffic.programme.potential import Results, potential
from trimtab.traffic.programme.preference import Preference

COUNT, OLD = 2_000, 1_600


def predicted(items, truth, random, exposure=20.0):
    """For the items with no history."""
    expected = exposure * (np.arange(COUNT) < OLD)
    found = potential(pl.DataFrame(items), Results(random.poisson(expected * truth), expected))
    return found[OLD:], truth[OLD:]


def columns_and_effects(random):
    number, label = random.normal(size=COUNT), random.integers(100, size=COUNT)
    vector, is_silk = random.normal(size=(COUNT, 6)), random.random(COUNT) < 0.5
    titles = [f"{'Silk' if silk else 'nylon'} shirt no{n}" for n, silk in enumerate(is_silk)]
    near = np.abs(vector[:, 0]) / np.linalg.norm(vector, axis=1)
    return {
        "number": (np.exp(3 * number), number),
        "numbers as text": (number.astype(str), number),
        "seller_id": (label, random.normal(size=100)[label]),
        "title": (titles, 2.0 * is_silk),
        "vector": (vector, near / near.std()),
        "vector as text": ([str(v.round(3).tolist()) for v in vector], near / near.std()),
    }


@pytest.mark.parametrize("name", list(columns_and_effects(np.random.default_rng(0))))
def test_each_kind_of_column_predicts_unseen_items(name):
    random = np.random.default_rng(1)
    column, effect = columns_and_effects(random)[name]
    items = {name: column, "noise": random.normal(size=COUNT), "empty": [None] * COUNT}
    prior, truth = predicted(items, np.exp(0.4 * effect), random)
    assert np.corrcoef(np.log(prior.mean), np.log(truth))[0, 1] > 0.85


def test_the_spread_covers_the_truth_and_gaps_get_the_average():
    random = np.random.default_rng(2)
    signal, missing = random.normal(size=COUNT), random.random(COUNT) < 0.2
    truth = 0.05 * np.exp(0.5 * signal * ~missing + 0.4 * random.normal(size=COUNT))
    prior, truth = predicted({"x": np.where(missing, np.nan, signal)}, truth, random, 200)
    errors = (np.log(truth / prior.mean) + prior.spread**2 / 2) / prior.spread
    assert errors.std() == pytest.approx(1, abs=0.12)
    assert prior.mean.mean() == pytest.approx(truth.mean(), rel=0.08)
    assert prior.mean[missing[OLD:]] == pytest.approx(0.054, rel=0.1)


def test_an_items_own_luck_is_not_in_its_prior():
    random = np.random.default_rng(3)
    pairs, expected = np.arange(COUNT) // 2, np.full(COUNT, 30.0)
    shared, own = random.normal(0, 0.5, COUNT // 2)[pairs], random.normal(0, 0.3, COUNT)
    results = Results(random.poisson(expected * np.exp(shared + own)), expected)
    logs = np.log(potential(pl.DataFrame({"brand_id": pairs}), results).mean)
    assert np.corrcoef(logs, shared)[0, 1] > 0.6
    assert abs(np.corrcoef(logs, own)[0, 1]) < 0.1


def test_with_no_history_all_items_are_alike():
    none = Results(np.zeros(3), np.zeros(3))
    found = potential(pl.DataFrame({"item_id": [1, 2, 3], "price": [1.0, None, 9.0]}), none, none)
    assert found.mean.tolist() == [1, 1, 1]
    assert found.scores().tolist() == [0.5] * 3
    assert found.spread == pytest.approx(0.5 * 2**0.5)


def test_results_must_fit_the_items():
    with pytest.raises(InputError, match="observed: expected a number"):
        potential(pl.DataFrame({"price": [1.0]}), Results(np.array([np.nan]), np.ones(1)))


@pytest.mark.parametrize("rows", [0, 1, 60])
def test_odd_columns_stop_nothing(rows):
    odd = {
        "sizes": [[38, 39], [40], None],
        "ragged": [[0.5], [0.5, np.nan], []],
        "ragged text": ["[1, 2]", "[3]", ""],
        "tags": [["warm", "wool"], [], None],
        "nested": [{"a": 1}] * 3,
        "bytes": [b"\xff"] * 3,
        "huge": [np.inf, -1e308, 1e308],
        "launched": [date(2026, 1, 1), None, date(2026, 1, 2)],
        "opens": [time(9), time(10), None],
        "flag": [True, False, None],
        "category": [None] * 3,
        "title": ["丝绸衬衫", "<b>", "a b c"],
    }
    table = pl.concat([pl.DataFrame(odd)] * 20).head(rows).with_row_index("item_id")
    found = potential(table, Results(np.arange(rows) % 3 * 1e6, np.full(rows, 1e-3)))
    assert (np.isfinite(found.mean) & (found.spread > 0)).all()
    users = table.rename({"item_id": "user_id"})
    assert Preference(users).learn(0.0).keys.size == 0
    insights = Insights(table, users)
    insights.shown(keys_of(table, "item_id"), np.ones(rows), np.ones(rows))
    assert not insights.of("0", 1.0).attributes
