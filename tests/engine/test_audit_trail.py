import sqlite3
import threading
from contextlib import closing

import pytest

import trimtab
from tests.engine.campaigns.shop import SETTINGS, campaign
from trimtab.engine import audit
from trimtab.errors import Conflict, NotFound, Stale, Unavailable
from trimtab.ranking.page import Page
from trimtab.ranking.policy import Policy


@pytest.fixture
def engine(tmp_path):
    with trimtab.Engine(SETTINGS, tmp_path / "state", "event") as made:
        yield made


def book(engine, total, **options):
    engine.campaigns.book("x", campaign(total), quote=False, **options)
    return engine.store.audit.changes(1)[0].number


def test_edits_are_undone_from_the_last_and_never_over_a_later_one(engine):
    first, second, third = (book(engine, total) for total in (1, 2, 3))
    assert book(engine, 3) == third
    with pytest.raises(Conflict, match="changed meanwhile"):
        engine.undo(second)
    for number, total in ((third, 2), (second, 1)):
        assert engine.undo(number).undoes == number
        assert engine.campaigns.get("x").goal.total == total
    gone = engine.undo(first)
    assert engine.campaigns.all() == []
    engine.undo(gone.number)
    assert engine.campaigns.get("x").goal.total == 1
    for number, refusal in ((first, Conflict), (1, Conflict), (2**70, NotFound)):
        with pytest.raises(refusal):
            engine.undo(number)


def test_of_edits_from_one_version_exactly_one_is_saved(engine):
    book(engine, 0)
    version, saved = engine.campaigns.get("x").version, []

    def edit(total):
        try:
            with audit.acting(f"operator {total}", "API"):
                book(engine, total, if_version=version)
            saved.append(total)
        except Stale:
            pass

    threads = [threading.Thread(target=edit, args=(total,)) for total in range(1, 7)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert saved == [engine.campaigns.get("x").goal.total]
    changes = engine.store.audit.changes(9, kind="campaign", subject="x")
    assert [change.actor for change in changes[:-1]] == [f"operator {saved[0]}"]


def test_a_change_that_cannot_be_recorded_is_not_made(engine, monkeypatch):
    def full(*_):
        raise Unavailable("the disk is full")

    monkeypatch.setattr(engine.store.audit, "add", full)
    with pytest.raises(Unavailable):
        book(engine, 1)
    assert engine.store.campaigns.bookings() == []


def test_a_release_is_undone_only_while_it_is_what_is_served(engine):
    state = engine.folder
    first, _ = (
        trimtab.deploy(Policy.of(score, Page(slots=5)), state) for score in ("pctr", "pcvr")
    )
    later, earlier = engine.store.audit.changes(2)
    with pytest.raises(Conflict, match="release 3 has replaced it"):
        engine.undo(earlier.number)
    engine.undo(later.number)
    assert trimtab.releases(state)[-1].policies == first.policies
    engine.undo(earlier.number)
    assert trimtab.releases(state)[-1].policies == trimtab.releases(state)[0].policies


def test_an_erasure_is_on_record_without_its_user(engine):
    trimtab.erase("someone-7", engine.folder)
    (change,) = engine.store.audit.changes(1)
    assert (change.kind, change.can_undo, "someone" in repr(change)) == ("erasure", False, False)


def test_a_folder_from_before_the_trail_opens(tmp_path):
    with trimtab.Engine(SETTINGS, tmp_path, "event") as engine:
        book(engine, 1)
    with closing(sqlite3.connect(tmp_path / "trimtab.sqlite")) as connection:
        connection.executescript("DROP TABLE audit; DROP TABLE memos")
    with trimtab.Engine(None, tmp_path, "event") as engine:
        engine.undo(book(engine, 2))
        assert engine.campaigns.get("x").goal.total == 1
