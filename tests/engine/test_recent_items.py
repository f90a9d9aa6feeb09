import numpy as np
import polars as pl
import pytest

import trimtab
from trimtab.data.episodes.reading import read_episodes
from trimtab.data.episodes.recent import feedback_of
from trimtab.data.episodes.settings import EpisodeSpec, FeatureSpec
from trimtab.data.spec import DataSpec
from trimtab.engine.recents import Recents
from trimtab.formula import parse

START = 1_700_000_000
SCENES = {
    "scenes": {"default": {"score": "(item_id == recent_item_1) + (item_id == recent_item_2) / 2"}}
}


@pytest.fixture
def engine(tmp_path):
    with trimtab.Engine(SCENES, tmp_path, housekeeping=False, control=False) as started:
        yield started


def liked(engine, user="u", at=100, **options):
    page = engine.rank(
        f"{user}{at}", {"item_id": list("abc")}, user_id=user, timestamp=START + at, **options
    )
    return "".join(item for item, score in zip(page.items, page.scores, strict=True) if score)


def click(item, at, **whose):
    return {"event_id": item, "type": "click", "item_id": item, "timestamp": START + at, **whose}


def test_a_request_sees_what_its_user_took_before_it_unless_it_tells_its_own(engine):
    engine.events([click("b", 20, user_id="u"), click("a", 10, request_id="u0")])
    assert liked(engine, at=0) == ""
    engine.flush()
    assert [liked(engine, at=at) for at in (10, 20, 21)] == ["", "a", "ba"]
    assert liked(engine, user="other") == ""
    assert liked(engine, context={"recent_item_1": "c"}) == "c"


def test_an_erased_user_is_forgotten(engine, tmp_path):
    engine.events([click("a", 10, user_id="u"), click("b", 10, user_id="v")])
    assert liked(engine) == "a"
    engine.store.erase("u", [])
    assert (liked(engine, at=200), liked(engine, "v")) == ("", "b")


def test_the_server_holds_the_state_that_training_saw_ties_included(engine):
    random, size = np.random.default_rng(0), 120
    events = pl.DataFrame(
        {
            "event_id": np.arange(size).astype(str),
            "user_id": "u",
            "item_id": random.choice(list("abcdef"), size),
            "type": random.choice(["impression", "click", "order"], size),
            "timestamp": START + random.integers(40, size=size),
        }
    ).unique(["item_id", "type", "timestamp"], maintain_order=True)
    events = events.with_columns(value=pl.int_range(pl.len()))
    spec = EpisodeSpec("click + order_value", recent=5)
    log = read_episodes(DataSpec(events=events), spec, FeatureSpec(), ["timestamp"])
    engine.events(events.reverse().to_dicts())
    recents = Recents(engine.store)
    for step in np.flatnonzero(log.steps.recent[:, -1]):
        taken = recents.before("u", log.extras["timestamp"][step])[:5]
        assert [log.world.item_ids.index(t.item) + 1 for t in taken] == [*log.steps.recent[step]]
        assert np.array_equal(
            feedback_of(taken, parse(log.world.feedback)), log.steps.feedback[step]
        )
