from collections import Counter

import msgspec
import numpy as np
import polars as pl
import pytest

from trimtab.formula import Text
from trimtab.traffic.programme.insights import DAY, Insights
from trimtab.traffic.programme.insights.category import compare
from trimtab.traffic.programme.insights.queries import TopQueries
from trimtab.traffic.programme.keyed import LAPSES_AFTER, Keyed, keys_of

START, DAYS, COUNT = 1e9, 10, 400


@pytest.fixture(scope="module")
def insights():
    """Red shoes and cheap shoes sell. Item 0 gets 100 clicks a day, mostly from the north."""
    random, numbers = np.random.default_rng(0), np.arange(COUNT)
    items = pl.DataFrame(
        {
            "item_id": numbers,
            "category": np.where(numbers % 2, "hats", "shoes"),
            "colour": random.choice(["red", "blue", "green"], COUNT),
            "size": random.choice(["S", "M"], COUNT),
            "price": random.uniform(10, 50, COUNT),
            "stock": np.where(numbers == 4, 0, 200),
        }
    )
    users = pl.DataFrame({"user_id": range(100), "region": ["north"] * 20 + ["south"] * 80})
    found, keys, people = (
        Insights(items, users),
        keys_of(items, "item_id"),
        keys_of(users, "user_id"),
    )
    shoe, red, cheap = numbers % 2 == 0, items["colour"] == "red", items["price"] < 20
    conversion = np.where(numbers, 0.1 * (1 + shoe * red.to_numpy() + shoe * cheap.to_numpy()), 0.1)
    rates = np.select([numbers == 0, numbers == 2], [100, 0.2], 10)
    for day in range(DAYS):
        found.shown(keys, np.full(COUNT, START + day * DAY), 20 * rates)
        clicked = np.repeat(numbers, random.poisson(rates))
        times = START + DAY * (day + random.random(len(clicked)))
        who = random.integers(np.where(clicked == 0, 30, 100))
        queries = np.select([clicked == 0, shoe[clicked]], [" Red  Boots", "shoes"], "hats")
        bands = np.full(len(clicked), 2)
        found.clicked(
            keys[clicked], people[who], times, clicked < 10, bands, queries.astype(object)
        )
        buys = random.random(len(clicked)) < conversion[clicked]
        found.ordered(keys[clicked[buys]], times[buys])
    return lambda item: found.of(item, START + DAYS * DAY)


def test_the_audience_and_the_queries(insights):
    page = insights("0")
    (segment,) = [s for s in page.audience if s.stands_out]
    assert (segment.attribute, segment.group) == ("region", "north")
    assert segment.low < 2 / 3 < segment.high
    assert [(q.query, q.source) for q in page.queries] == [
        ("red boots", "item"),
        ("shoes", "category"),
    ]
    assert msgspec.json.decode(msgspec.json.encode(page), type=type(page)) == page


def test_days_of_stock(insights):
    cover = insights("0").stock
    assert cover.days == pytest.approx(200 / (100 * 0.1), rel=0.2)
    assert cover.low < 20 < cover.high
    assert insights("4").stock.days == 0


def test_what_does_well_is_found_only_where_it_does(insights):
    shoes, hats = insights("0"), insights("1")
    assert [(g.attribute, g.group) for g in shoes.attributes] == [("colour", "red")]
    assert [g.stands_out for g in shoes.price_bands] == [True, False, False, False]
    assert hats.notes == {"attributes": "None does clearly better."}


def test_thin_data_is_said_to_be_thin(insights):
    assert insights("2").notes.keys() == {"audience", "stock"}
    for page in insights("never heard of"), Insights().of("1", START):
        assert page.notes.keys() == {"audience", "queries", "stock", "price_bands", "attributes"}


def test_best_sellers_seldom_make_a_group_stand_out():
    random, alarms = np.random.default_rng(1), 0
    for _ in range(200):
        exposure = np.exp(random.normal(5, 1.2, 80))
        events = random.poisson(0.05 * exposure * np.exp(random.normal(0, 0.6, 80))).astype(float)
        traits = {"price": random.random(80), "brand": Text.of(random.choice(list("abcd"), 80))}
        alarms += any(group.stands_out for group in compare(traits, events, exposure))
    assert alarms <= 20


def test_query_counts_are_bounded_in_size_and_in_error():
    random, top, exact = np.random.default_rng(2), TopQueries(8), Counter()
    owner = np.full(30_000, 2**63 + 5, np.uint64)
    for _ in range(4):
        queries = random.zipf(1.3, len(owner)).astype(str).astype(object)
        top.add(owner, queries)
        exact.update(queries)
    kept = top.of(owner)
    assert len(top) <= 8
    assert next(iter(kept)) == "1"
    assert all(0 <= n - kept.get(q, 0) <= exact.total() / 9 for q, n in exact.items())


def test_records_lapse_so_that_memory_follows_the_living():
    table, keys = Keyed(("n", float)), keys_of(pl.DataFrame({"id": range(20_000)}), "id")
    for age, lot in enumerate(keys.reshape(20, -1)):
        lot = np.r_[lot, keys[:1]]
        places = table.touch(lot, np.full(len(lot), age * LAPSES_AFTER * 0.6))
        np.add.at(table.records["n"], places, 1)
    assert len(table) < 6_000
    assert table.of(keys[[0, 1, -1]])["n"].tolist() == [21, 0, 1]
