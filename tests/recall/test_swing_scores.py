import json
from collections import defaultdict
from itertools import combinations, permutations

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from typer.testing import CliRunner

import trimtab
from trimtab.cli import app

WEIGHTS = {"paper": lambda n: n**-0.5, "flink": lambda n: (15 + n) ** -0.3, "plain": lambda n: 1}


def brute_force(pairs, alpha=1.0, weights="paper"):
    baskets, scores, weight = defaultdict(set), defaultdict(float), WEIGHTS[weights]
    for user, item in pairs:
        baskets[user].add(str(item))
    for one, other in combinations(baskets.values(), 2):
        for pair in permutations(one & other, 2):
            scores[pair] += weight(len(one)) * weight(len(other)) / (alpha + len(one & other))
    return dict(scores)


def events(pairs):
    return pl.DataFrame(pairs, ["user_id", "item_id"], orient="row")


def ours(pairs, **options):
    return {(i, j): score for i, j, score in trimtab.recall.swing(events(pairs), **options).rows()}


def random_pairs(users, items, count):
    random = np.random.default_rng(1000)
    columns = random.integers(0, users, count), (items * random.random(count) ** 3).astype(int)
    return np.stack(columns, axis=1).tolist()


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    st.lists(st.tuples(st.integers(0, 8), st.integers(0, 7)), min_size=1, max_size=60),
    st.sampled_from([0, 0.5, 1, 5]),
    st.sampled_from(list(WEIGHTS)),
)
def test_it_equals_brute_force(pairs, alpha, weights):
    assert ours(pairs, alpha=alpha, weights=weights) == pytest.approx(
        brute_force(pairs, alpha, weights)
    )


def test_a_sparse_log_equals_brute_force_and_top_keeps_the_best():
    pairs = random_pairs(400, 300, 2000)
    truth = brute_force(pairs)
    assert ours(pairs, top=300, max_users_per_item=0) == pytest.approx(truth)
    for (item,), rows in trimtab.recall.swing(events(pairs), top=3).group_by("item_id"):
        best = sorted((score for (i, _), score in truth.items() if i == item), reverse=True)
        assert rows["score"].to_list() == pytest.approx(best[:3])


def test_flinks_worked_example_and_its_limits():
    pairs = [(user, item) for user in (1, 2) for item in (1, 2, 3)]
    assert list(ours(pairs, weights="flink").values()) == pytest.approx([0.0588458] * 6, abs=1e-7)
    assert ours(pairs, min_items_per_user=4) == ours(pairs, max_items_per_user=2) == {}


def test_the_cap_takes_that_many_users_by_the_seed_and_not_by_the_order_of_rows():
    alike = [(user, item) for user in range(50) for item in (1, 2)]
    assert ours(alike, max_users_per_item=10)["1", "2"] == pytest.approx(45 * 0.5 / 3)
    pairs = random_pairs(100, 20, 600)
    capped = ours(pairs, max_users_per_item=10)
    assert capped == ours(pairs[::-1], max_users_per_item=10)
    assert capped != ours(pairs, max_users_per_item=10, seed=1)


def test_each_price_band_is_swing_on_its_own_items_whatever_a_category_costs():
    pairs, ids = random_pairs(60, 32, 900), np.arange(32)
    place = ids // 2
    items = pl.DataFrame(
        {"item_id": ids, "category": ids % 2, "price": (1 + place) * 100 ** (ids % 2)}
    )
    assert ours(pairs, items=items, price_bands=1) == ours(pairs)
    expected = {}
    for homes, members in ((range(8), range(10)), (range(8, 16), range(6, 16))):
        inside = brute_force([(user, item) for user, item in pairs if item // 2 in members])
        expected |= {pair: score for pair, score in inside.items() if int(pair[0]) // 2 in homes}
    assert ours(pairs, items=items, price_bands=2) == pytest.approx(expected)


def test_the_command_writes_neighbours_and_refuses_bad_options(tmp_path):
    (path := tmp_path / "events.csv").write_text("who,item_id\n1,007\n1,7\n2,007\n2,7\n,7\n")
    command = ["recall", "swing", str(path), "--out", str(out := tmp_path / "out.csv")]
    command += ["--column", "user_id=who"]
    done = CliRunner().invoke(app, [*command, "--json"])
    assert json.loads(done.stdout)["counts"]["missing_users"] == 1
    written = pl.read_csv(out, infer_schema=False)
    assert written.select("item_id", "neighbor_id").rows() == [("007", "7"), ("7", "007")]
    for option, message in (
        ("--top=0", "top"),
        ("--price-bands=2", "no prices"),
        ("--alpha=nan", "alpha"),
    ):
        done = CliRunner().invoke(app, [*command, option])
        assert (done.exit_code, message in done.stderr) == (2, True)
