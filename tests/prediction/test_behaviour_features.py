"""The kernel against the features' definitions, written out plainly."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from trimtab.data.columns import Columns
from trimtab.data.shop import Catalogue
from trimtab.data.table import Table
from trimtab.formula import Text
from trimtab.prediction.behaviour.features import Behaviour
from trimtab.prediction.behaviour.logged import actions_of_events
from trimtab.prediction.behaviour.shelves import Shelves, unlisted
from trimtab.prediction.behaviour.spec import ACTIVITIES, BehaviourSpec
from trimtab.prediction.behaviour.trails import Trails

DAY, NOW = 86_400, 1_700_000_000
PRICES = dict(zip("abcdefg", [1.0, 2, 2, 8, 100, 300, None], strict=True))
CATEGORIES = dict(zip("abcdefg", "xxxxyyy", strict=True))
SCHEMA = {"user_id": str, "type": str, "item_id": str, "timestamp": float, "scene": str}
seeded = settings(derandomize=True, deadline=None, max_examples=20)
event_lists = st.lists(
    st.tuples(
        st.sampled_from(["u", "u", "v", None]),
        st.sampled_from(["click", "order", "search", "impression"]),
        st.sampled_from([*PRICES, "unlisted"]),
        st.integers(1, 82).map(lambda halves: NOW + (halves - 80) * DAY / 2),
        st.sampled_from(["related", "feed"]),
    ),
    min_size=1,
    max_size=30,
    unique_by=lambda event: (event[0], event[3]),
)


def behaviour_of(prices=PRICES, **spec):
    table = {"item_id": list(prices), "price": prices.values(), "category": CATEGORIES.values()}
    shelves = Shelves(Catalogue.of(pl.DataFrame({n: list(c) for n, c in table.items()})))
    return Behaviour.unfitted(BehaviourSpec(inputs=["scene"], **spec), shelves)


def actions_of(behaviour, events):
    table = Table(pl.DataFrame(events, SCHEMA, orient="row"), "events")
    return actions_of_events(behaviour, table, None, unlisted)


def describe(behaviour, trails, anchor="d"):
    same = {"user_id": "u", "scene": "related", "anchor_id": anchor}
    rows = {name: Text.of([label] * len(PRICES)) for name, label in same.items()}
    rows = Columns.of(rows | {"item_id": Text.of(PRICES)})
    offsets, starts = np.array([0, len(PRICES)]), np.array([NOW], float)
    return behaviour.describe(trails, rows, offsets, starts, unlisted, with_histories=True)


def percentile(item):
    if (price := PRICES.get(item)) is None:
        return np.nan
    rivals = [p for i, p in PRICES.items() if CATEGORIES[i] == CATEGORIES[item] and p]
    return np.mean([(rival < price) + (rival == price) / 2 for rival in rivals])


def bucket(share):
    return np.minimum(np.floor(share * 10) + 1, 10)


def plainly(events, item, memory):
    past = [e for e in events if e[0] == "u" and e[3] < NOW and e[1] != "impression"]
    past = sorted(past, key=lambda event: -event[3])[:memory]
    priced = [e[2] for e in past if e[1] != "search" and PRICES.get(e[2])]
    alike = [e for e in past if CATEGORIES.get(e[2]) == CATEGORIES[item]]
    own = [e for e in past if e[2] == item and e[1] != "search"]
    usual = np.mean([*map(percentile, priced)]) if priced else np.nan
    shares = [percentile(each) for each in priced if CATEGORIES[each] == CATEGORIES[item]]
    level, price = (sum(shares) + 5 * usual) / (len(shares) + 5), PRICES[item] or np.nan
    recent = np.mean([np.log(PRICES[each]) for each in priced[:5]]) if priced else np.nan
    found = {
        "price_percentile": percentile(item),
        "user_spending_level": usual,
        "spending_level": level,
        "price_over_spending": percentile(item) - level,
        "recent_price_gap": np.log(price) - recent,
        "anchor_price_gap": np.log(price / 8),
        "is_anchor_category": CATEGORIES[item] == "x",
        "anchor_price_cross": 80 + bucket(percentile(item)) - 1,
        "user_price_cross": 10 * (bucket(level) - 1) + bucket(percentile(item)) - 1,
        "own_item_clicks": sum(e[1] == "click" for e in own),
        "own_item_orders": sum(e[1] == "order" for e in own),
        "own_item_days": (NOW - own[0][3]) / DAY if own else np.nan,
        "own_category_orders": sum(e[1] == "order" for e in alike),
    }
    for back, each in enumerate([*priced, *[None] * 5][:5], start=1):
        found[f"recent_price_bucket_{back}"] = bucket(percentile(each))
    for days in (1, 7, 30):
        within = [e for e in past if NOW - e[3] <= days * DAY]
        found[f"activity_{days}d"] = len(within)
        found[f"module_activity_{days}d"] = sum(e[4] == "related" for e in within)
        for kind, plural in (("click", "clicks"), ("search", "searches")):
            found[f"category_{plural}_{days}d"] = sum(e[1] == kind for e in within if e in alike)
    return found


@seeded
@given(event_lists, st.sampled_from([3, 1000]))
def test_features_equal_their_definitions(events, memory):
    behaviour = behaviour_of(memory=memory)
    features = describe(behaviour, Trails(actions_of(behaviour, events + events[:2]))).features
    for row, item in enumerate(PRICES):
        expected = plainly(events, item, memory)
        assert {name: features[name][row] for name in expected} == pytest.approx(
            {name: float(value) for name, value in expected.items()}, nan_ok=True
        )


@seeded
@given(event_lists, st.randoms(use_true_random=False))
def test_events_that_come_one_by_one_in_any_order_give_the_same(events, random):
    behaviour = behaviour_of()
    whole = describe(behaviour, Trails(actions_of(behaviour, events)))
    trails = Trails(actions_of(behaviour, events[:1]))
    for event in random.sample(events[:5], len(events[:5])):
        trails.add(actions_of(behaviour, [event]), 100)
    trails.add(actions_of(behaviour, events[5:] or events), 100)
    np.testing.assert_equal(vars(describe(behaviour, trails)), vars(whole))


def test_rescaling_a_category_keeps_its_percentiles():
    events = [("u", "click", item, NOW - DAY * n, "") for n, item in enumerate("adef", start=1)]
    scaled = {i: p and p * (1000 if CATEGORIES[i] == "x" else 1) for i, p in PRICES.items()}
    before, after = (
        describe(b, Trails(actions_of(b, events))).features
        for b in map(behaviour_of, (PRICES, scaled))
    )
    for name in ("price_percentile", "spending_level", "user_price_cross", "anchor_price_cross"):
        np.testing.assert_array_equal(before[name], after[name])


def test_a_history_has_the_latest_first_and_a_bot_is_bounded():
    behaviour = behaviour_of(length=3, memory=50)
    events = [("u", "click", "ad"[n % 2], NOW - n, "") for n in range(20_000)]
    found = describe(behaviour, Trails(actions_of(behaviour, events)), anchor="unknown")
    assert found.histories[0, :, :3].tolist() == [[4, 1, 9], [1, 1, 2], [4, 1, 9]]
    assert found.features["activity_30d"][0] == 50
    assert np.isnan(found.features["anchor_price_gap"]).all()


def test_levels_hold_equal_shares_of_the_fitted_rows_and_ties_share_one():
    counts = np.r_[np.zeros(300), np.arange(1, 701), 10**6]
    features = Columns.of(dict.fromkeys(ACTIVITIES, counts))
    levels = behaviour_of().fitted(features, np.arange(1000))[1]["activity_7d_level"]
    assert np.bincount(levels[:1000].astype(int)).tolist() == [0, 300, 0, 0, *[100] * 7]
    assert levels[-1] == 10
