"""Each rule of the programme by itself, against closed forms and worked examples."""

from datetime import datetime
from types import SimpleNamespace
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
import pytest

from trimtab.data.config import convert
from trimtab.data.hashing import hash_labels
from trimtab.errors import InputError
from trimtab.traffic.allocation.problem import Problem
from trimtab.traffic.programme import breakers, reserving, tiers
from trimtab.traffic.programme.calibration import Corrections
from trimtab.traffic.programme.competition import winners
from trimtab.traffic.programme.directives import obey
from trimtab.traffic.programme.guarantees import Traffic
from trimtab.traffic.programme.places import drawn
from trimtab.traffic.programme.plan import DEVIATIONS, entries
from trimtab.traffic.programme.probing import cem_update
from trimtab.traffic.programme.programme import Programme
from trimtab.traffic.programme.queries import share_out
from trimtab.traffic.programme.responses import Recent, Responses
from trimtab.traffic.programme.roster import Roster, Stage
from trimtab.traffic.programme.settings import DAY, Settings, Tiers
from trimtab.traffic.programme.spending import Spending

NOW = 1_780_272_000.0
EXACT = Corrections(np.ones(1), np.ones(1))


def settings_of(**changes):
    return convert({"budget": {"impressions": 3_000}, **changes}, Settings)


def roster_of(**columns):
    roster = Roster()
    roster.add(np.array([str(n) for n in range(len(next(iter(columns.values()))))], object))
    for name, values in columns.items():
        roster[name][:] = values
    return roster


@pytest.mark.parametrize("trials", [0, 7, 200])
def test_the_chance_of_a_low_rate_after_no_success(trials):
    found = breakers.chance_below(np.array(0.03), np.array(0.0), np.array(float(trials)))
    assert found == pytest.approx(1 - 0.97 ** (trials + 1))


def test_cem_finds_the_top_of_a_parabola_unless_the_prior_holds_it():
    prior = np.full(2, -1.0)
    means, spreads = prior.copy(), np.full(2, 0.4)
    for _ in range(40):
        scores = -((means[:, None] + spreads[:, None] * DEVIATIONS - 0.7) ** 2)
        means, spreads = cem_update(means, spreads, scores, prior, np.array([0, 1e12]))
    assert means == pytest.approx([0.7, -1], abs=0.02)


def test_a_tier_is_won_at_its_mark_and_lost_well_below_it():
    held, path = np.zeros(1, int), []
    for points in (1.59, 1.6, 1.3, 1.27, 1.5, 2.4, 2.0, 1.9, 0.5):
        held = tiers.earned(np.array([points]), held, Tiers())
        path.append(held[0])
    assert path == [0, 1, 1, 0, 0, 2, 2, 1, 0]


def test_more_investment_never_earns_less():
    random, rule = np.random.default_rng(0), Tiers()
    merit, held = random.lognormal(0.4, 0.5, 5_000), random.integers(3, size=5_000)
    less, more = (
        tiers.earned(tiers.points(merit, own, rule), held, rule)
        for own in np.sort(random.random((2, 5_000)), axis=0)
    )
    assert (more >= less).all()
    assert (more > less).any()


def test_guarantees_share_queries_by_the_high_water_mark():
    supply = np.array([400.0, 400, 100, 100, 500, 300])
    eligible = np.array([[1.0, 1, 1, 0, 0, 0], [0, 0, 1, 1, 0, 0], [1] * 6])
    problem = Problem(supply, eligible, np.array([200.0, 200, 1_000]), np.zeros(3, int))
    takes = share_out(problem, eligible, np.ones((3, 6)))
    assert takes.max(axis=1) == pytest.approx([1 / 4, 1, 5 / 8])


def test_no_query_is_oversold_and_no_item_gets_more_than_it_is_recalled():
    random = np.random.default_rng(1)
    most, supply = random.random((30, 8)) / 5, random.random(8)
    problem = Problem(supply, np.ones((30, 8)), random.random(30) / 2, np.zeros(30, int))
    takes = share_out(problem, most, 0.1 + random.random((30, 8)))
    assert takes.max() <= 1 + 1e-9
    assert (takes * most).sum(axis=0).max() == pytest.approx(1)
    assert ((takes * most) @ supply <= problem.demand + 1e-9).all()


def test_the_highest_win_until_the_allowance_is_spent():
    index, costs = np.array([1.0, 4, 2, 3]), np.array([1.0, 2, 1, 2])
    assert winners(index, costs, 4).tolist() == [False, True, False, True]
    assert not winners(index, costs, 0).any()


def test_bids_mean_the_same_under_any_scale_of_score_and_bring_few_items_on():
    random, offsets = np.random.default_rng(2), np.arange(0, 401, 20)
    scores, bids = random.random(400), random.random(400) * (random.random(400) < 0.6)
    entry = entries(offsets, scores, bids, 5, 2)
    assert entries(offsets, 7 * scores - 100, bids, 5, 2) == pytest.approx(7 * entry)
    for own, bid, got in zip(*(a.reshape(-1, 20) for a in (scores, bids, entry)), strict=True):
        last = np.sort(own)[-5]
        offers = np.where((own < last) & (bid > 0), own + bid * (last - own.min()), -1)
        assert set(np.flatnonzero(got * (own < last))) == set(np.argsort(offers)[-2:])


def events_of(kind, requests, time, item="0"):
    frame = pl.DataFrame({"request_id": [f"r{n}" for n in requests]})
    constants = {"type": kind, "item_id": item, "timestamp": time, "value": 5.0}
    return frame.with_columns(**{name: pl.lit(value) for name, value in constants.items()})


def test_a_click_fails_only_once_its_order_would_have_come():
    roster, responses = roster_of(conversion=[0.5, 0.5]), Responses(7 * DAY)
    responses.add(roster, events_of("click", range(2_000), NOW))
    responses.add(roster, events_of("order", range(1_000), NOW + 3 * DAY))
    responses.add(roster, events_of("click", range(100), NOW + 8 * DAY, item="1"))
    failures = []
    for days in (9, 12, 16):
        responses.ripen(roster, NOW + days * DAY)
        failures.append(roster["failures"][1])
    assert failures == pytest.approx([0, 100, 100], abs=5)
    assert roster["failures"][0] == 1_000


def test_events_count_once_in_any_order_and_strangers_not_at_all():
    roster, responses = roster_of(conversion=[0.1]), Responses(7 * DAY)
    order, click = events_of("order", [1], NOW + 60), events_of("click", [1, 2, 2], NOW)
    for frame in (order, click, order, click, events_of("click", [3], NOW, item="unknown")):
        responses.add(roster, frame)
    assert [roster[name][0] for name in ("clicks", "orders", "sales")] == [2, 1, 5]


def test_a_cancel_takes_one_order_back_however_often_it_is_reported():
    roster, responses = roster_of(conversion=[0.1]), Responses(7 * DAY)
    for request in range(3):
        order = events_of("order", [request], NOW + request)
        responses.add(roster, order.with_columns(user_id=pl.lit("u"), value=10.0**request))
    by_page = events_of("cancel", [2, 7], NOW + 60)
    by_user = by_page[0].drop("request_id").with_columns(user_id=pl.lit("u"))
    for frame in (by_page, by_user, by_page, by_user):
        responses.add(roster, frame)
    recent = responses.ripen(roster, NOW)
    assert [roster[name][0] for name in ("orders", "sales", "failures")] == [1, 1, 2]
    assert (recent.orders[0], recent.failures[0]) == (1, 2)


def test_places_are_drawn_by_their_shares_and_no_more_than_a_request_takes():
    requests, items = (hash_labels(np.arange(n).astype(str).astype(object)) for n in (4_000, 3))
    shares = np.array([0.1, 0.5, 1])
    assert np.bincount(drawn(requests, items, shares, 3)[1]) / 4_000 == pytest.approx(
        shares, abs=0.03
    )
    assert np.bincount(drawn(requests, items, shares, 2)[0]).max() == 2


def test_places_go_to_fit_items_and_fill_what_their_recalls_lack():
    fit = {"stage": Stage.NURTURING, "joined": NOW, "natural": 20, "chance": 20}
    roster = roster_of(covered=[0, 100, 1_000, 0, 0, 0, 0], **fit)
    roster["impressions"][3], roster["natural"][4], roster["is_sold_out"][5] = 500, 4, True
    obey(roster, [("6", "suspend")], NOW)
    traffic = Traffic(NOW, SimpleNamespace(requests=lambda *_: 1_000), 1_000)
    found = reserving.shares(roster, settings_of(recall={"days": 2}), traffic, np.full(7, 0.5))
    assert found == pytest.approx([250 / 500, (250 - 75) / 500, 0, 0, 0, 0, 0])


def test_the_probabilistic_breaker_cools_down_retries_and_then_gives_up():
    shown = {"exposure": 1_000, "usual_clicks": 40}
    roster, settings = roster_of(clicks=[3, 18, 45], stage=Stage.TESTING, **shown), settings_of()
    breakers.judge_by_chance(roster, settings, EXACT, NOW)
    breakers.retry(roster, settings, NOW + 2.9 * DAY)
    assert roster["stage"].tolist() == [Stage.SUSPENDED, Stage.TESTING, Stage.TESTING]
    assert "3 clicks where the average candidate would have 40.0" in roster["reason"][0]
    breakers.retry(roster, settings, NOW + 3 * DAY)
    breakers.judge_by_chance(roster, settings, EXACT, NOW + 3 * DAY)
    assert roster["stage"][0] == Stage.TESTING
    for name, amount in shown.items():
        roster[name][0] += amount
    breakers.judge_by_chance(roster, settings, EXACT, NOW + 4 * DAY)
    assert roster["stage"][0] == Stage.RETIRED


def test_an_item_is_judged_by_its_own_lookalikes_and_only_on_enough_traffic():
    roster = roster_of(
        stage=[Stage.OUTSIDE] * 2 + [Stage.TESTING] * 3,
        band=[1, 2, 1, 2, 1],
        usual_clicks=[100, 100, 30, 30, 3],
        clicks=[200, 60, 20, 20, 0],
    )
    breakers.judge_by_lookalikes(roster, settings_of(), NOW)
    assert np.flatnonzero(roster["stage"] == Stage.SUSPENDED).tolist() == [2]


def test_down_weighting_follows_a_shortfall_and_never_exceeds_one():
    recent = Recent(np.array([5.0, 60]), np.zeros(2), np.zeros(2))
    assert breakers.down_weights(roster_of(recent_due=[20, 20]), recent).tolist() == [0.5, 1]


def test_directives_can_be_undone_and_a_bad_one_changes_nothing():
    before = [Stage.RETIRED, Stage.NURTURING, Stage.NURTURING]
    roster = roster_of(stage=before, tier=[0, 2, 1])
    obey(roster, [("0", "enrol"), ("1", "enrol"), ("1", "suspend"), ("2", "remove")], NOW)
    assert roster.stages().tolist() == [Stage.TESTING, Stage.SUSPENDED, Stage.REMOVED]
    with pytest.raises(InputError, match="no 'suspnd'"):
        obey(roster, [("0", "remove"), ("0", "suspnd")], NOW)
    obey(roster, dict.fromkeys("012", 0), NOW)
    assert (roster.stages().tolist(), roster["tier"].tolist()) == (before, [0, 2, 1])


def test_a_first_month_has_its_share_of_the_budget_and_the_next_all_of_it():
    settings, spending, zone = (
        settings_of(timezone="Asia/Tokyo"),
        Spending(),
        ZoneInfo("Asia/Tokyo"),
    )
    spending.advance(settings, datetime(2026, 11, 21, tzinfo=zone).timestamp(), 0)
    spending.impressions = 900
    spending.advance(settings, datetime(2026, 12, 1, 0, 5, tzinfo=zone).timestamp(), 0)
    assert spending.months[0].used == pytest.approx(0.9)
    month = spending.statement(settings)
    assert (month.impressions, month.impressions_limit) == (0, 3_000)
    assert month.end == datetime(2027, 1, 1, tzinfo=zone).timestamp()


def test_an_item_stays_from_its_launch_and_only_while_it_is_new():
    launches = ["2026-05-03", "2026-05-31", "2026-05-31", "2020-01-01"]
    items = pl.DataFrame({"item_id": [*"abcd"], "is_new": [1, 1, 1, 0], "launched_at": launches})
    programme = Programme(settings_of(admission={"potential": 1}), items)
    programme.step(NOW)
    assert programme.table()["stage"].to_list() == ["testing"] * 3
    programme.add_items(items[2].with_columns(is_new=0))
    programme.step(NOW + DAY)
    assert programme.table()["stage"].to_list() == ["retired", "testing", "retired"]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"budget": {}}, "budget: give `impressions`"),
        ({"budget": {"sales": float("nan")}}, "budget.sales"),
        ({"probing": {"method": "thomson"}}, "probing.method.*thompson"),
        ({"tiers": {"a": {"points": 1, "guarantee": 500}}}, "tiers: tier a"),
        ({"breakers": {"cool_down": "soon"}}, "breakers.cool_down"),
        ({"items": "is_new =="}, "items: "),
        ({"expected": {"click": "p"}}, "expected.*clicks"),
    ],
)
def test_bad_settings_name_their_key(changes, message):
    with pytest.raises(InputError, match=message):
        settings_of(**changes)
