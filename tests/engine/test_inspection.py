"""Against what the engine itself served, and sums done by hand."""

import numpy as np
import polars as pl
import pytest

import trimtab
from tests.engine.campaigns.shop import DAY, ITEMS, START, campaign, impressions, is_new, request
from tests.engine.programme import launches
from trimtab.engine.inspection.inspector import Inspector
from trimtab.errors import FieldError

PAGE = {
    "filters": {"in stock": "price > 10"},
    "spacing": [{"by": "category", "most": 3, "name": "mixed"}],
}
SETTINGS = {"scenes": {"default": {"score": "pctr * pcvr", "slots": 5, "page": PAGE}}}
TABLE = pl.DataFrame(
    [(f"i{n}", "ab"[n % 2], n) for n in range(ITEMS)],
    ["item_id", "category", "price"],
    orient="row",
)
CATEGORY = dict(TABLE.select("item_id", "category").iter_rows())


def scores_of(sent):
    own = sent["candidates"]
    scores = zip(own["item_id"], np.multiply(own["pctr"], own["pcvr"]), strict=True)
    return {item: score for item, score in scores if int(item[1:]) > 10}


def natural_page(scores):
    page = []
    for item in sorted(scores, key=scores.get, reverse=True):
        if len(page) < 5 and sum(CATEGORY[own] == CATEGORY[item] for own in page) < 3:
            page.append(item)
    return page


@pytest.fixture(scope="module")
def day(tmp_path_factory):
    """An inspector, and each request with its reply."""
    state, served = tmp_path_factory.mktemp("inspected"), []
    with trimtab.Engine(SETTINGS, state, "event", items=TABLE) as engine:
        engine.campaigns.book("new", campaign(3_000, seconds=DAY, keep=[]), quote=False)
        for number in range(60):
            sent = request(number, START + 120 * number)
            served.append((sent, reply := engine.rank(**sent, explain=True)))
            first = {"request_id": reply.request_id, "item_id": reply.items[0]}
            order = first | {"event_id": f"o{number}", "type": "order", "value": 2.5}
            events = [*impressions(reply.request_id, reply.items), order]
            engine.events([own | {"timestamp": sent["timestamp"]} for own in events])
        engine.flush()
        yield Inspector(engine), served


def test_an_explanation_has_the_served_scores_and_boosts_and_the_true_causes(day):
    inspector, served = day
    moved = ruled = 0
    for sent, reply in served[-15:]:
        found, scores = inspector.explain(reply.request_id), scores_of(sent)
        shown = [own for own in found.items if own.position]
        assert ([own.item_id for own in shown], found.notes) == (reply.items, [])
        assert [own.score for own in shown] == pytest.approx(reply.scores)
        pushes = [sum(push.entry for push in own.boosts) for own in shown]
        assert pushes == pytest.approx((reply.boosts or {}).get("new", [0] * 5))
        unboosted = {own.unboosted_position: own.item_id for own in found.items}
        assert [unboosted[place] for place in range(1, 6)] == natural_page(scores)
        for own in found.items:
            assert own.rank == 1 + sum(score > scores[own.item_id] for score in scores.values())
            assert {push.name for push in own.boosts} <= ({"new"} if is_new(own.item_id) else set())
        moved += any(own.unboosted_position is None for own in shown)
        ruled += any("mixed" in own.rules for own in found.items)
    assert moved
    assert ruled


def test_an_explanation_tells_the_programme_from_a_campaign(tmp_path):
    with launches.replaying(tmp_path) as engine:
        engine.programme.start(launches.PROGRAMME)
        engine.overrides.direct("enrol", launches.NEW)
        engine.campaigns.book(
            "odd", campaign(6_000, seconds=DAY, items="category == 'c1'", keep=[]), quote=False
        )
        pages, _ = launches.browse(engine, 0, 120, START, DAY / 8, explain=True)
        engine.flush()
        inspector, pushed = Inspector(engine), set()
        for page in pages[-12:]:
            found = inspector.explain(page.request_id)
            assert ([own.item_id for own in found.items[:5]], found.notes) == (page.items, [])
            for source, name in (("programme", "(programme)"), ("campaign", "odd")):
                told = [
                    sum(push.entry + push.added for push in own.boosts if push.source == source)
                    for own in found.items[:5]
                ]
                assert told == pytest.approx((page.boosts or {}).get(name, [0] * 5), rel=1e-5)
                pushed |= {source} if any(told) else set()
    assert pushed == {"programme", "campaign"}


def test_a_filtered_item_names_its_filter(day):
    inspector, served = day
    sent = next(own for own, _ in served if "i3" in own["candidates"]["item_id"])
    asked = inspector.explain(sent["request_id"], "i3").items[-1]
    assert (asked.item_id, asked.filtered_by, asked.score) == ("i3", ["in stock"], None)


def test_efficiency_adds_up(day):
    inspector, served = day
    found, exposure = inspector.efficiency(), 1 / np.log2(np.arange(2, 7))
    for rates in (found.site, *found.categories):
        kept = natural = impressions = orders = 0
        for sent, reply in served:
            page = natural_page(scores := scores_of(sent))
            if rates.category in (None, CATEGORY[page[0]]):
                kept += exposure @ reply.scores
                natural += exposure @ [scores[item] for item in page]
            own = [rates.category in (None, CATEGORY[item]) for item in reply.items]
            impressions, orders = impressions + sum(own), orders + own[0]
        assert (rates.impressions, rates.orders, rates.sales) == (impressions, orders, 2.5 * orders)
        assert rates.value_kept == pytest.approx(kept / natural)
    assert (len(found.categories), found.site.value_kept < 1) == (2, True)


def test_a_preview_counts_the_table_or_else_recent_candidates(day):
    inspector, served = day
    listed = inspector.catalogue.preview('category == "a" and price < 50')
    assert (listed.matched, listed.among, listed.source) == (25, ITEMS, "items table")
    sent = inspector.catalogue.preview("is_new == 1 and price >= 0")
    seen = {item for own, _ in served for item in own["candidates"]["item_id"]}
    assert (sent.matched, sent.among) == (sum(map(is_new, seen)), len(seen))
    assert sent.shown_share == np.mean([is_new(i) for _, reply in served for i in reply.items])
    with pytest.raises(FieldError, match="Did you mean 'price'"):
        inspector.catalogue.preview("pirce > 1")
