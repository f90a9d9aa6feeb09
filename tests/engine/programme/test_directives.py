import sqlite3
from contextlib import closing

import polars as pl
import pytest

import trimtab
from tests.engine.campaigns.shop import (
    HOUR,
    ITEMS,
    SETTINGS,
    START,
    campaign,
    is_new,
    request,
    spread,
)
from trimtab.data.spreadsheet import spreadsheet_csv
from trimtab.engine.programme.uploads import BadRows
from trimtab.errors import Conflict, FieldError
from trimtab.state.reading import read_decisions

NEW = [item for n in range(ITEMS) if is_new(item := f"i{n}")]


def replaying(state, **options):
    return trimtab.Engine(SETTINGS, state, "event", housekeeping=False, **options)


@pytest.fixture
def engine(tmp_path, monkeypatch):
    monkeypatch.setattr("trimtab.engine.programme.overrides.TRUSTED_SECONDS", 0)
    monkeypatch.setattr("trimtab.engine.campaigns.control.STEPS", 30)
    with replaying(tmp_path) as made:
        yield made


def boosted(engine, timestamp, count=30):
    """The shown items that anything boosted."""
    found = set()
    for n in range(count):
        asked = request(n, timestamp) | {"request_id": f"{timestamp}-{n}"}
        page = engine.rank(**asked, explain=True)
        for amounts in (page.boosts or {}).values():
            found |= {item for item, amount in zip(page.items, amounts, strict=True) if amount}
    return found


def flagged(engine, flag):
    return {own.item_id for own in engine.overrides.all().items if getattr(own, flag)}


@pytest.mark.parametrize("controller", ["price", "offset_pid"])
def test_a_suspension_beats_the_controller_on_every_worker(engine, tmp_path, controller):
    engine.campaigns.book("new", campaign(9_000, controller=controller, keep=[]))
    spread(engine, 0, 100, START, HOUR / 6)
    suspended = boosted(engine, START + HOUR / 6)
    suspended = set(sorted(suspended)[::2])
    with replaying(tmp_path, control=False) as other:
        engine.overrides.direct("suspend", suspended)
        for worker, moment in ((other, 601), (engine, 602)):
            found = boosted(worker, START + moment)
            assert found
            assert not found & suspended
        assert other.boosts().suspended == sorted(suspended)
    engine.close()
    with replaying(tmp_path) as again:
        assert not boosted(again, START + 603) & suspended
        again.overrides.direct("unsuspend", suspended)
        assert boosted(again, START + 604) & suspended
    assert not trimtab.parity(tmp_path).differing


def test_the_other_items_keep_the_promise(engine, tmp_path):
    engine.overrides.direct("suspend", NEW[::2])
    engine.campaigns.book("new", campaign(450))
    assert 445 <= spread(engine, 0, 500, START, HOUR) <= 480


@pytest.mark.parametrize("controller", ["price", "price_pid"])
@pytest.mark.parametrize("how", ["pause", "suspend"])
def test_control_does_not_wind_up(engine, controller, how):
    """At its ceiling, a lever would give about 4.5 impressions a page."""
    overrides = engine.overrides
    engine.campaigns.book("new", campaign(1_200, controller=controller))
    spread(engine, 0, 300, START, 0.3 * HOUR)
    overrides.pause() if how == "pause" else overrides.direct("suspend", NEW)
    assert spread(engine, 300, 100, START + 0.3 * HOUR, 0.1 * HOUR) / 100 < 0.8
    if how == "pause":
        assert "paused" in engine.campaigns.get("new").why
        assert (engine.boosts().paused, engine.boosts().campaigns[0].price) == (True, 0)
    overrides.resume() if how == "pause" else overrides.direct("unsuspend", NEW)
    needed = (1_200 - engine.campaigns.get("new").delivered) / 600
    after = spread(engine, 400, 50, START + 0.4 * HOUR, 0.05 * HOUR) / 50
    assert after < 1.3 * needed
    assert after > 0.5 * needed or controller != "price"  # a PID goes on from where it was


def test_a_cap_still_holds_a_suspended_item_down(engine, tmp_path):
    engine.overrides.direct("suspend", NEW)
    cap = campaign(0) | {"goal": {"metric": "impressions", "total": 50, "kind": "cap"}}
    engine.campaigns.book("few", cap)
    assert spread(engine, 0, 200, START, HOUR) <= 55
    engine.flush()
    assert read_decisions(tmp_path).collect()["campaign_levers"].str.ends_with(" d1").any()
    assert not trimtab.parity(tmp_path).differing


def test_changes_are_on_record_and_undone_without_touching_later_ones(engine):
    overrides = engine.overrides
    first = overrides.direct("enrol", ["a", 7, " b "])
    assert (first.items, overrides.direct("enrol", "a").change) == (3, None)
    overrides.apply([{"item_id": "a", "action": "remove"}, {"item_id": "b", "action": "suspend"}])
    undone = engine.undo(first.change)
    assert [flagged(engine, f) for f in ("enrolled", "removed", "suspended")] == [
        set(),
        {"a"},
        {"b"},
    ]
    engine.undo(undone.number)
    assert flagged(engine, "enrolled") == {"7", "b"}
    assert engine.store.audit.change(first.change).summary == "Enrolled 3 items: 'a', '7', 'b'."

    suspension = overrides.direct("suspend", "c")
    overrides.direct("unsuspend", "c")
    with pytest.raises(Conflict, match="other directives since"):
        engine.undo(suspension.change)
    engine.undo(overrides.pause().change)
    assert not overrides.paused


@pytest.mark.parametrize(
    ("content", "action"),
    [
        ("item_id,action\n007,suspend\né 1, Suspend \n".encode(), None),
        ("\ufeffItem ID;Action\r\n007;SUSPEND\r\n\r\né 1;\r\n".encode(), "suspend"),
        ("item_id\n007\né 1".encode(), "suspend"),
    ],
)
def test_uploads_are_read_as_people_save_them(engine, content, action):
    assert engine.overrides.upload(content, action).items == 2
    assert flagged(engine, "suspended") == {"007", "é 1"}


def test_a_download_can_be_uploaded_again(engine):
    items = ["=1+1", "-5", "a;@b", "it's"]
    engine.overrides.upload(spreadsheet_csv(pl.DataFrame({"item_id": items})), "prioritize")
    assert flagged(engine, "prioritised") == set(items)


def test_bad_rows_are_named_and_nothing_changes(engine):
    content = b"item_id,action\na,enrol\nb,suspnd\n,enrol\na,remove\nc,\n"
    with pytest.raises(BadRows) as refusal:
        engine.overrides.upload(content, name="mine.csv")
    assert refusal.value.problems == [
        "mine.csv, row 2 (line 3): there is no action 'suspnd'. Did you mean 'suspend'?",
        "mine.csv, row 3 (line 4): item_id must have from 1 to 1,000 characters.",
        "mine.csv, row 4 (line 5): 'remove' contradicts 'enrol' in an earlier row for this item.",
        "mine.csv, row 5 (line 6): the action is empty. Available: enrol, remove, suspend, "
        "prioritise, unenrol, restore, unsuspend, deprioritise.",
    ]
    for content, cause in ((b"", "empty"), (b"sku\na\n", "no column 'item_id'")):
        with pytest.raises(FieldError, match=f"file: upload.csv: .*{cause}"):
            engine.overrides.upload(content, "enrol")
    assert (engine.overrides.all().items, engine.store.audit.changes(9, kind="item")) == ([], [])


def test_a_folder_from_before_directives_opens(engine, tmp_path):
    engine.close()
    with closing(sqlite3.connect(tmp_path / "trimtab.sqlite")) as connection:
        for table in ("directives", "programme_terms", "programme_plans"):
            connection.execute(f"DROP TABLE {table}")
    with replaying(tmp_path) as again:
        assert again.overrides.direct("suspend", "a").items == 1
