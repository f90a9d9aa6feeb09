import json

import numpy as np
import polars as pl
import pytest

import trimtab
from benchmarks.made_up_shop import DAY, START, made_up_shop
from trimtab import InputError
from trimtab.data.config import convert
from trimtab.data.shop import ShopSpec, read_shop
from trimtab.evaluation.recall.cases import Cases
from trimtab.evaluation.recall.pages import compare_pages
from trimtab.jobs.building.learning import Lessons
from trimtab.jobs.building.settings import Examples, ShopFile
from trimtab.jobs.building.visits import Visits
from trimtab.recall.blend import Recall
from trimtab.recall.channel import Materials
from trimtab.recall.query import Query

EVENTS, ITEMS = made_up_shop(200, 80, 900, seed=1)
POLICY = {"score": "pctr * pvalue^e", "parameters": {"e": [0, 1]}}
SMALL = {
    "channels": {"swing": {"quota": 20}, "popular": {"quota": 10}},
    "training": {"trees": 15},
    "examples": {"tuning": 60},
    "report": {"cases": 100},
    "goal": {"margin": 0},
}


def test_a_visit_gives_one_request_whose_choices_come_no_earlier():
    rows = [("a", "click", 0), ("b", "click", 60), ("b", "order", 7_200), ("b", "order", 3 * DAY)]
    events = pl.DataFrame(rows, ["item_id", "type", "timestamp"], orient="row")
    events = events.with_columns(pl.col("timestamp") + START, user_id=pl.lit("u"), price=10)
    visits = Visits.of(read_shop(ShopSpec(events)), START + 1, Examples(), seed=0)
    assert visits.requests["timestamp"].to_list() == [START + 60]
    assert visits.outcomes.rows() == [(0, 1, 1, 10.0)]
    credited = visits.events.filter(type="credited_order").select("request_id", "timestamp")
    assert credited.rows() == [("0", START + 7_200)]


def test_later_events_change_no_earlier_candidates():
    file, holdout = convert(SMALL, ShopFile), START + 32 * DAY

    def lessons_of(events):
        shop = read_shop(ShopSpec(events, ITEMS))

        def recall_before(stop):
            return Recall.build(Materials(shop.between(stop=stop)), file.plans())

        return Lessons.of(shop, holdout, file, recall_before, seed=0)

    def mixed_from(start):
        item = pl.col("item_id")
        mixed = pl.when(pl.col("timestamp") >= start).then(item.reverse()).otherwise(item)
        return lessons_of(EVENTS.with_columns(item_id=mixed))

    true = lessons_of(EVENTS)
    asked = pl.DataFrame({"user_id": EVENTS["user_id"].unique().sort(), "timestamp": holdout})
    asked = asked.with_columns(anchor_code=3).with_row_index("request_id")
    first, second = (
        own.past.candidates(own.last_recall, asked) for own in (true, mixed_from(holdout))
    )
    assert first.equals(second)
    both = true.tuning.join(mixed_from(true.tuning_start).tuning, on="item_id")
    assert len(both)
    assert both["item_popularity"].to_list() == both["item_popularity_right"].to_list()


def test_pages_are_judged_as_by_hand():
    queries, prices = [Query(0), Query(0), Query(1)], np.array([1, np.e, np.e**3])
    cases = Cases(queries, np.arange(3), np.array([1, 2, 2]), np.array([1.0, 3, 6]), np.zeros(3))
    pages = {"a": ([0, 1], [1, 1]), "b": ([0, 1, 2], [2, 2, 2])}
    found = compare_pages({n: tuple(map(np.array, p)) for n, p in pages.items()}, cases, prices)
    values = [[rate.value for rate in vars(own).values()] for own in found.figures.values()]
    assert values == [pytest.approx([1 / 3, 0.1, 1]), pytest.approx([2 / 3, 0.9, 8 / 3])]
    assert found.leads["a"].value_hit_rate.value == pytest.approx(0.8)


def test_order_lines_alone_are_enough(tmp_path):
    units = pl.Series(np.random.default_rng(0).integers(1, 5, len(EVENTS)))
    lines = EVENTS.with_columns(quantity=units).filter(type="click").drop("type")
    lines = lines.join(ITEMS.select("item_id", "price"), on="item_id")
    lines = pl.concat([lines, lines.head(3).with_columns(quantity=pl.lit(-1, pl.Int64))])
    result = trimtab.build(SMALL | {"policy": POLICY}, tmp_path, events=lines)

    assert list(result.predictors) == ["pctr", "pvalue"]
    assert result.pages.leads["popularity"].hit_rate.low > 0
    assert json.loads((tmp_path / "build.json").read_text())["counts"]["returns"] == 3
    assert "Item-to-item cosine" in (tmp_path / "report.html").read_text()
    pages = trimtab.recommend(tmp_path, pl.DataFrame({"anchor_id": ["i3"]}))
    assert pages["position"].to_list() == list(range(1, 11))


def test_a_shop_of_clicks_without_prices_gets_pages_under_its_rules(tmp_path):
    items = ITEMS.select("item_id", brand=pl.int_range(pl.len()) % 2)
    settings = SMALL | {"page": {"slots": 4, "eligible": "brand == 1"}}
    result = trimtab.build(settings, tmp_path, events=EVENTS.filter(type="click"), items=items)
    assert list(result.predictors) == ["pctr"]
    pages = trimtab.recommend(tmp_path, pl.DataFrame({"user_id": ["u1"]}))
    assert [int(item[1:]) % 2 for item in pages["item_id"]] == [1] * 4


@pytest.mark.parametrize(("window", "ordered"), [("1d", 0), ("7d", 1)])
def test_a_late_order_belongs_to_its_click_or_to_nothing(window, ordered):
    rows = [("a", "click", 0), ("b", "click", 3_600), ("a", "order", 2 * DAY)]
    events = pl.DataFrame(rows, ["item_id", "type", "timestamp"], orient="row")
    events = events.with_columns(pl.col("timestamp") + START, user_id=pl.lit("u"), price=10)
    visits = Visits.of(read_shop(ShopSpec(events)), START, Examples(window=window), seed=0)
    assert visits.outcomes.sort("request_id")["ordered"].to_list() == [ordered, 0]


def test_two_windows_predict_the_orders_that_come_late_too():
    random = np.random.default_rng(0)
    wait = pl.Series(2.0 * DAY * random.integers(2, size=len(EVENTS)))
    late = EVENTS.with_columns(pl.col("timestamp") + wait * (pl.col("type") == "order"))
    examples = {"tuning": 60, "window": "3d", "early": "1d"}
    settings = SMALL | {"examples": examples, "report": {"holdout": "0d"}}
    result = trimtab.build(settings, events=late, items=ITEMS)
    orders, clicks = (len(EVENTS.filter(type=kind)) for kind in ("order", "click"))
    assert result.predictors["pcvr"].rates.predicted == pytest.approx(orders / clicks, rel=0.25)
    assert not any("shown items only" in note for note in result.tuning.notes)


def test_goals_that_cannot_be_met_leave_nothing_to_serve(tmp_path):
    settings = SMALL | {"goal": {"keep": ["orders >= 5 * baseline"], "margin": 0}}
    result = trimtab.build(settings, tmp_path, events=EVENTS, items=ITEMS)
    assert result.tuning.status == "infeasible"
    assert [path.name for path in tmp_path.iterdir()] == ["infeasible"]


@pytest.mark.parametrize(
    ("change", "events", "message"),
    [
        ({}, EVENTS.head(60), "not enough data"),
        ({}, EVENTS.with_columns(timestamp=START), "not enough data"),
        ({}, EVENTS.drop("timestamp"), "needs a timestamp"),
        ({"channels": {"swing": {}}}, EVENTS, r"\[channels.popular\]"),
        ({"examples": {"early": "2d"}}, EVENTS, "longer than early"),
    ],
)
def test_what_cannot_be_built_is_refused_with_its_cause(tmp_path, change, events, message):
    with pytest.raises(InputError, match=message):
        trimtab.build(SMALL | change, tmp_path / "run", events=events, items=ITEMS)
    assert not (tmp_path / "run").exists()
