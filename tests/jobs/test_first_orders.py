import json
import time

import numpy as np
import polars as pl
import pytest
from msgspec.structs import replace
from typer.testing import CliRunner

import trimtab
from benchmarks.agents.first_orders import busy, trial
from trimtab.cli import app
from trimtab.evaluation.first_orders.orders import Orders

DAY, START = 86_400, 1_700_000_000
EFFECTS = np.array([0.5, 1.5])
OPTIONS = {"horizon": "10d", "as_of": "2030-01-01"}


def shop(users=12_000, fleeting=0.0, drawn=False):
    """Each user gets one page of two out of four candidates, two of them in new categories.

    Keen users order more, on the page and off it. A `fleeting` keenness begins with the page.
    """
    random = np.random.default_rng(0)
    keen, weight = random.integers(2, size=users), random.random(users)
    scores = random.random((users, 4))
    if drawn:
        scores[:, :2] += 2 * weight[:, None] - 1
    places = np.argsort(np.argsort(-scores)) + 1
    rates = np.array([0.5, 0.5, 0.1, 0.1]) * (0.4 + keen[:, None]) / np.log2(places + 1)
    ordered = (places <= 2) & (random.random((users, 4)) < rates)
    times = START + 12 * DAY + random.integers(DAY, size=users)
    explored = {"weight_new": weight, "weight_density": 1 + 0 * weight}
    of_page = {"request_id": np.arange(users), "user_id": np.arange(users), "timestamp": times}
    of_page |= explored if drawn else {"shuffled": np.ones(users, int)}
    log = pl.DataFrame({name: np.repeat(values, 4) for name, values in of_page.items()})
    log = log.with_columns(
        item_id=np.tile(np.arange(4), users),
        category=np.tile(["toys", 'say "tea"', "old", "old"], users),
        is_new_category=np.tile([1, 1, 0, 0], users),
        pctr=np.tile([0.5, 0.5, 0.1, 0.1], users),
        pcvr=1.0,
        position=pl.Series(np.where(places <= 2, places, np.nan).ravel(), nan_to_null=True),
    )
    usual = 0.5 + 2 * keen

    def elsewhere(means, first, last):
        owners = np.repeat(np.arange(users), random.poisson(means))
        stamps = times[owners] + (DAY * random.uniform(first, last, len(owners))).astype(int)
        return pl.DataFrame({"user_id": owners, "timestamp": stamps, "item_id": 99 + 0 * owners})

    own = log.filter(ordered.ravel()).select(
        "request_id", "user_id", "item_id", timestamp=pl.col("timestamp") + 2 * DAY
    )
    later = elsewhere(fleeting * keen + ordered[:, :2] @ EFFECTS, 1, 9)
    events = pl.concat([own, elsewhere(2.5 * usual, -13, 12), later], how="diagonal")
    return log, events.filter(pl.col("timestamp") > START).with_columns(type=pl.lit("order"))


@pytest.fixture(scope="module")
def tables():
    return shop()


@pytest.fixture(scope="module")
def run(tables, tmp_path_factory):
    folder = tmp_path_factory.mktemp("first-orders")
    return trimtab.first_orders(tables[0], folder / "value", events=tables[1], **OPTIONS), folder


def covers(figure, truth):
    return figure.low < truth < figure.high


def test_a_lasting_keenness_fools_only_the_naive_estimate(run):
    result = run[0]
    assert (result.status, result.method, result.evidence) == ("positive", "adjusted", "observed")
    assert result.estimates["naive"].low > 1.4
    assert result.estimates["adjusted"].value == pytest.approx(1, abs=0.12)
    assert covers(result.estimates["randomised"], 1)
    values = [result.categories[name].value for name in ("toys", 'say "tea"')]
    assert values == pytest.approx(EFFECTS, abs=0.2)


@pytest.mark.parametrize("drawn", [False, True])
def test_exploration_exposes_a_keenness_that_begins_with_the_page(drawn):
    log, events = shop(fleeting=5, drawn=drawn)
    result = trimtab.first_orders(log, events=events, **OPTIONS)
    assert result.estimates["adjusted"].low > 2
    assert result.method == "randomised"
    assert covers(result.estimates["randomised"], 1)


def test_the_column_goes_through_tune_rank_and_serving(tables, run):
    (result, folder), log = run, tables[0].head(2_000)
    log.write_parquet(folder / "log.parquet")
    (folder / "goals.toml").write_text(
        """
        data = { candidates = "log.parquet", derived_from = ["value/column.toml"] }
        page = { slots = 1 }
        metrics = { all_orders = "pctr * pcvr * (1 + first_order_value)" }
        goal = { baseline = "-pctr", maximize = "all_orders" }
        """
    )
    trimtab.tune(folder / "goals.toml", folder / "run")
    ranked = trimtab.rank(folder / "run/policy", log)
    assert set(ranked["item_id"].cast(pl.String)) == {"1"}
    sent = log.head(4).select("item_id", "category", "is_new_category", "pctr", "pcvr")
    with trimtab.Engine(folder / "run/policy") as engine:
        page = engine.rank("r", sent)
    assert page.items == ["1"]
    wanted = 0.5 * (1 + result.categories['say "tea"'].value)
    assert [*page.scores, ranked["score"][0]] == pytest.approx([wanted] * 2, rel=1e-3)


def test_pages_whose_horizon_runs_past_the_log_are_left_out(tables):
    log, events = tables
    end = START + int(22.5 * DAY)
    result = trimtab.first_orders(log, events=events, horizon="10d", as_of=str(end))
    late = log.filter(pl.col("timestamp") + 10 * DAY > end)["request_id"].n_unique()
    assert result.pages == 12_000 - late
    assert f"{late:,} explored pages have a horizon of 10d that runs past" in " ".join(result.notes)
    with pytest.raises(trimtab.InputError, match="shorten --horizon, or give --as-of"):
        trimtab.first_orders(log, events=events, horizon="10d")


def test_pages_that_only_claim_to_be_shuffled_are_no_instrument(tables):
    log, events = tables
    favoured = log.filter((pl.col("position") == 1) & (pl.col("item_id") < 2))["request_id"]
    log = log.with_columns(shuffled=pl.col("request_id").is_in(favoured.to_list()))
    result = trimtab.first_orders(log, events=events, method="randomised", **OPTIONS)
    assert (result.status, result.derived) == ("not_enough_data", {})
    assert "not in uniformly random order" in " ".join(result.notes)


def test_the_command_writes_no_column_from_a_thin_log(tmp_path):
    for name, table in zip(("log", "events"), shop(users=150), strict=True):
        table.write_csv(tmp_path / f"{name}.csv")
    command = ["first-orders", tmp_path / "log.csv", "--events", tmp_path / "events.csv"]
    command += ["--out", tmp_path, "--horizon", "10d", "--as-of", "2030-01-01"]
    assert "Not enough data" in CliRunner().invoke(app, list(map(str, command))).stdout
    assert json.loads((tmp_path / "result.json").read_text())["status"] == "not_enough_data"
    assert not (tmp_path / "column.toml").exists()


def test_a_servers_state_folder_is_a_log(tmp_path):
    arms = {"explore": {"share": 1.0, "shuffle": "candidates"}}
    source = {"scenes": {"default": {"score": "pctr"}}, "layers": {"home": {"arms": arms}}}
    sent = {"item_id": ["a", "b"], "category": ["x", "y"], "is_new_category": [1, 0]}
    sent |= {"pctr": [0.1, 0.2], "pcvr": [0.1, 0.1]}
    with trimtab.Engine(source, tmp_path) as engine:
        for day in range(10):
            now = time.time() - (10 - day) * DAY
            engine.rank(f"r{day}", sent, user_id="u", timestamp=now)
            order = {"type": "order", "request_id": f"r{day}", "item_id": "ab"[day % 2]}
            engine.events([{"event_id": f"e{day}", "timestamp": now + 60, **order}])
    result = trimtab.first_orders(tmp_path, horizon="60h")
    assert (result.pages, result.first_orders) == (5, 3)


@pytest.mark.parametrize(
    ("dropped", "options", "message"),
    [
        ("shuffled", {}, "no page explored"),
        ("user_id", {}, "user_id"),
        ([], {"events": None}, "--events"),
        ([], {"order": "orders"}, "no event has the type 'orders'"),
        ([], {"horizon": "soon"}, "--horizon"),
    ],
)
def test_bad_input_is_named(tables, dropped, options, message):
    with pytest.raises(trimtab.InputError, match=message):
        trimtab.first_orders(tables[0].drop(dropped), **{"events": tables[1], **OPTIONS, **options})


def test_orders_are_counted_as_by_brute_force():
    random = np.random.default_rng(0)
    page_users, starts = random.integers(5, size=40).astype(np.uint64), random.integers(9, size=40)
    pages, times = random.integers(-1, 40, 200), random.integers(15, size=200)
    users = page_users[pages]
    wanted = [
        np.sum((users == user) & (times > start) & (times <= start + 4) & (pages != page))
        for page, (user, start) in enumerate(zip(page_users, starts, strict=True))
    ]
    found = Orders(users, times, pages, pages).between(page_users, starts, starts + 4)
    assert found.tolist() == wanted


@pytest.mark.parametrize("habit", [0, 1])
def test_the_marketplaces_truth_is_nothing_without_habit_and_within_the_interval(habit):
    market = busy(users=1_000, days=9)
    market = replace(
        market,
        periods_per_day=2,
        users=replace(market.users, novelty_spread=0, visits_per_day=1.5, bought_share=0.05),
        catalogue=replace(market.catalogue, stock=0, categories=10),
        behaviour=replace(market.behaviour, unfamiliarity=habit, loyalty=0, cannibalisation=0),
    )
    found = trial(market, 4, seed=0)
    assert found.truth.interval()[0] > 0 if habit else found.truth.value == 0
    assert covers(found.estimated.estimates["adjusted"], found.truth.value)
    assert found.estimated.evidence == "simulated"
