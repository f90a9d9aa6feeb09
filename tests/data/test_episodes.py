import numpy as np
import polars as pl
import pytest

from trimtab import InputError
from trimtab.data.episodes.reading import read_episodes
from trimtab.data.episodes.settings import EpisodeSpec, FeatureSpec
from trimtab.data.spec import DataSpec

START, HOUR = 1_700_000_000, 3_600


def table(names, *rows):
    frame = pl.DataFrame(rows, names.split(), orient="row")
    return frame.with_columns(pl.col("timestamp") + START)


EVENTS = table(
    "user_id item_id type timestamp value",
    ("u", "a", "impression", 0, None),
    ("u", "a", "click", 5, None),
    ("u", "b", "impression", 60, None),
    ("u", "a", "order", 90, 20.0),
    ("u", "c", "impression", 5 * HOUR, None),
    ("u", "c", "click", 5 * HOUR + 1, None),
    ("u", None, "search", 5 * HOUR + 2, None),
)
CANDIDATES = table(
    "request_id user_id timestamp item_id position click price",
    ("1", "u", 0, "a", 2, 1, 1.0),
    ("1", "u", 0, "b", 1, 0, 3.0),
    ("1", "u", 0, "c", None, None, None),
    ("2", "u", 60, "c", 1, 1, 2.0),
    ("2", "u", 60, "a", None, None, 2.0),
)


def read(features=None, notes=None, *, data, **spec):
    return read_episodes(
        DataSpec(**data), EpisodeSpec(**spec), features or FeatureSpec(), (), notes
    )


def named(log, codes):
    return ["".join(("", *log.world.item_ids)[code] for code in row) for row in codes]


def test_an_impression_with_its_click_and_order_is_one_step_whose_order_is_known_only_later():
    log = read(data={"events": EVENTS}, reward="click + order_value / 10", gap="1h")
    assert named(log, log.shown) == ["a", "b", "c"]
    assert log.reward.tolist() == [3, 0, 1]
    assert named(log, log.steps.recent) == ["", "a", "aa"]
    assert log.steps.feedback[2, :3].tolist() == [2, 1, 0]
    assert (log.offsets.tolist(), log.ended.tolist()) == ([0, 2, 3], [True, False])
    assert [part.tolist() for part in log.transitions()] == [[0, 1], [1, 1], [False, True]]


def test_a_request_is_a_step_with_its_slate_in_order_of_position():
    log = read(FeatureSpec(item=["price"]), data={"candidates": CANDIDATES})
    seen = log.observe(np.arange(2))
    assert named(log, log.shown) == named(log, seen.shown(log.steps.slate)) == ["ba", "c"]
    assert log.steps.taken.tolist() == [[False, True], [True, False]]
    assert named(log, seen.recent) == ["", "a"]
    assert seen.offered.sum(axis=1).tolist() == [3, 2]
    standard = seen.features[0, np.argsort(seen.items[0]), 0]
    assert standard == pytest.approx([-(2**0.5), 2**0.5, 0])


def test_beside_candidates_an_event_joins_the_state_when_it_happened():
    events = table(
        "request_id item_id type timestamp", ("1", "a", "click", 61), ("1", "b", "click", 9)
    )
    log = read(data={"candidates": CANDIDATES.drop("click"), "events": events})
    assert (log.reward.tolist(), named(log, log.steps.recent)) == ([2, 0], ["", "b"])


@pytest.mark.parametrize("seed", range(3))
def test_histories_and_returns_match_brute_force_whatever_the_order_of_rows(seed):
    random, size = np.random.default_rng(seed), 200
    users, items, values = random.integers([[6], [9], [3]], size=(3, size))
    times = random.permutation(size)
    events = table("user_id item_id timestamp value", *np.c_[users, items, times, values].tolist())
    log = read(data={"events": events}, reward="value", recent=4)
    again = read(data={"events": events.reverse()}, reward="value", recent=4)
    assert np.array_equal(log.steps.recent, again.steps.recent)
    expected = []
    for user in range(6):
        own = sorted(
            zip(*(column[users == user] for column in (times, items, values)), strict=True)
        )
        for at in range(len(own)):
            past = "".join(str(item) for _, item, value in own[:at] if value)[::-1][:4]
            expected.append((past, sum(0.5**n * step[2] for n, step in enumerate(own[at:]))))
    found = zip(named(log, log.steps.recent), log.returns(0.5), strict=True)
    assert sorted(found) == sorted(expected)
    kept, held_out = read(data={"events": events}, reward="value", gap="9s").split(0.5, seed)
    assert not set(kept.users) & set(held_out.users)
    assert kept.totals.sum() + held_out.totals.sum() == values.sum()


def test_steps_without_a_user_or_a_known_reward_are_counted_and_left_out():
    more = [("3", None, 70, "a", 1, 1, 1.0), ("4", "u", 80, "a", 1, None, 1.0)]
    more = pl.DataFrame(more, CANDIDATES.schema, orient="row")
    log = read(notes=(notes := []), data={"candidates": pl.concat([CANDIDATES, more])})
    assert len(log.reward) == 2
    assert "1 steps have no user" in notes[0]
    assert "1 steps have an unknown reward" in notes[1]


@pytest.mark.parametrize(
    ("data", "spec", "problem"),
    [
        ({"events": EVENTS.drop("timestamp")}, {}, "no column 'timestamp'.*in order of time"),
        ({"events": EVENTS.with_columns(timestamp=START)}, {}, "no order in time"),
        ({"events": EVENTS}, {"gap": "1s"}, "every episode has one step"),
        ({"events": EVENTS}, {"reward": "-click"}, "never above zero"),
        ({"events": EVENTS}, {"reward": "clicks"}, "no column 'clicks'"),
        ({"events": EVENTS, "filter": "value > 99"}, {}, "no event of an item is left"),
        ({"candidates": CANDIDATES.drop("user_id")}, {}, "no column 'user_id'"),
        ({"candidates": CANDIDATES.drop("position")}, {}, "no column 'position'"),
        ({"candidates": CANDIDATES.with_columns(propensity=0)}, {}, "propensity is not in"),
    ],
)
def test_bad_logs_are_refused(data, spec, problem):
    with pytest.raises(InputError, match=problem):
        read(data=data, **spec)
