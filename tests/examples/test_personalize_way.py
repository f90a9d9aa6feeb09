"""The way of examples/personalize, on a shop so simple that a few thousand requests will do."""

import re
import runpy
import time
from pathlib import Path
from types import SimpleNamespace
from urllib.request import urlopen

import numpy as np
import polars as pl
import pytest

import trimtab
from benchmarks.servers import serving

EXAMPLE = runpy.run_path(str(Path(__file__).parents[2] / "examples/personalize/run.py"))
USERS, SIZE, SLOTS = 2000, 6, 2
METRICS = {
    "clicks": {"expected": "p", "observed": "click"},
    "new_clicks": {"expected": "p * is_new", "observed": "click * is_new"},
}
GOAL = {"baseline": "p", "maximize": "new_clicks", "keep": ["clicks >= 0.9 * baseline"]}
SERVING = f'[data]\nusers = "users.csv"\n[scenes.default]\nscore = "p"\nslots = {SLOTS}\n'
SENT = {"item_id": ["a", "b"], "p": [0.5, 0.4], "is_new": [0, 1]}


class Shop:
    """Half of its users love new items, and half never click one."""

    def __init__(self, client, state):
        self.client, self.state, self.random, self.now = client, state, np.random.default_rng(0), 0

    def trade(self, requests):
        while self.client.health().release < trimtab.releases(self.state, last=1)[0].number:
            time.sleep(0.05)
        random, events = self.random, []
        for user in random.integers(USERS, size=requests).tolist():
            self.now += 1
            is_new = random.random(SIZE) < 0.4
            p = (random.uniform(0.1, 0.8, SIZE) * np.where(is_new, 0.55, 1)).round(4)
            sent = {"item_id": list("012345"), "p": p.tolist(), "is_new": (1 * is_new).tolist()}
            asked = {"request_id": self.now, "timestamp": 1.7e9 + 60 * self.now, "user_id": user}
            rates = p * np.where(is_new, 2 * (user % 2), 1)
            for slot, item in enumerate(self.client.rank(candidates=sent, **asked).items):
                if random.random() < rates[int(item)] / np.log2(slot + 2):
                    own = {"event_id": f"{self.now} {item}", "type": "click", "item_id": item}
                    events.append(asked | own)
        self.client.events(events)
        while trimtab.log(self.state).requests < self.now:
            time.sleep(0.05)


def fallbacks(url, expected):
    """Workers report their counts now and then."""
    for _ in range(200):
        with urlopen(f"{url}/metrics") as reply:
            text = reply.read().decode()
        if (found := float(re.search(r'network_fallbacks"} (\S+)', text)[1])) >= expected:
            break
        time.sleep(0.05)
    return found


@pytest.fixture(scope="module")
def way(tmp_path_factory):
    folder = tmp_path_factory.mktemp("way")
    state, users, ids = folder / "state", folder / "users.csv", np.arange(USERS)
    regions = np.where(ids % 3, "north", "south")
    pl.DataFrame({"user_id": ids, "liking": ids % 2, "region": regions}).write_csv(users)
    (folder / "serve.toml").write_text(SERVING)
    (stand_in := folder / "modules").mkdir()
    (stand_in / "torch.py").write_text("open(__file__ + '.imported', 'w').close()\n")
    data = {"candidates": str(state), "window": "1m", "holdout": 0.5}
    goals = {"data": data, "metrics": METRICS, "goal": GOAL}
    with (
        serving(state, folder / "serve.toml", environment={"PYTHONPATH": str(stand_in)}) as server,
        trimtab.Client(server.url, timeout=60) as client,
    ):
        at_first, shop = fallbacks(server.url, 0), Shop(client, state)
        shop.trade(800)
        trimtab.explore(goals, folder / "plan", share=1, most_cost=0.2, deploy=True)
        shop.trade(2500)
        goals["personalize"] = {"policy": str(folder / "plan/policy")}
        run = trimtab.personalize(goals, folder / "run", epochs=4)
        assert run.personalised, run.verdict
        trimtab.rollback(state)
        trimtab.deploy(run.policy.fixed, state)
        trimtab.deploy(folder / "run/policy", state, arm="personalised", share=0.5)
        shop.trade(1500)
        readout = trimtab.experiment({"data": data, "metrics": METRICS, "goal": GOAL})
        gap = EXAMPLE["weight_gap"](run.policy, state, users, "personalised")

        trimtab.deploy(folder / "run/policy", state)
        shop.trade(5)
        replies = {
            "known": client.rank("known", SENT, user_id=1),
            "unknown": client.rank("unknown", SENT, user_id="stranger"),
            "anonymous": client.rank("anonymous", SENT),
            "lacking": client.rank("lacking", SENT | {"liking": [None, None]}, user_id=1),
        }
        counted = at_first, fallbacks(server.url, 3)
    return SimpleNamespace(
        run=run, readout=readout, gap=gap, replies=replies, counted=counted, stand_in=stand_in
    )


def test_the_experiment_finds_that_personalised_weights_beat_fixed_ones(way):
    assert way.readout.arms["personalised"].metrics["new_clicks"].change_interval[0] > 0


def test_served_weights_equal_the_offline_ones(way):
    assert way.gap < 1e-5


def test_the_server_never_imports_pytorch(way):
    assert not list(way.stand_in.glob("*.imported"))


def test_those_who_lack_an_input_get_the_fixed_weights_and_are_counted(way):
    fixed = trimtab.rank(way.run.policy.fixed, pl.DataFrame(SENT).with_columns(request_id=1))
    for name, reply in way.replies.items():
        assert np.allclose(reply.scores, fixed["score"]) == (name != "known"), name
    assert way.counted == (0, 3)
