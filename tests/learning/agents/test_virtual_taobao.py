import numpy as np
import polars as pl
import pytest
import torch
from gymnasium.utils.env_checker import check_env

import trimtab
from tests.learning.agents.logs import START
from tests.learning.agents.serving import ids
from trimtab.errors import InputError
from trimtab.learning.simulators.customers import distribution_terms
from trimtab.learning.simulators.feature_sources import columns_behind
from trimtab.learning.simulators.mail import norm_constrained
from trimtab.simulation.slates.environment import OneUser

SHARES = {"thrifty": 0.6, "lavish": 0.3, "idle": 0.1}
BEST = {"thrifty": -0.4, "lavish": 0.4, "idle": 0.0}
HEIGHT = {"thrifty": 0.5, "lavish": 0.7, "idle": 0.1}
LEAVING = 0.4
SCORE = "pctr * price^weight_price"


def buying(height, best, weight):
    return height * np.exp(-3 * (weight - best) ** 2)


def shop_file(users=4000, **own):
    """Each kind of customer buys most at its own weight. Pages have two candidates."""
    random = np.random.default_rng(0)
    kinds = random.choice(list(SHARES), users, p=list(SHARES.values()))
    user = np.repeat(np.arange(users), random.geometric(LEAVING, users))
    weight = random.uniform(-1, 1, len(user))
    height, best = (np.array([table[kind] for kind in kinds])[user] for table in (HEIGHT, BEST))
    pages = pl.DataFrame(
        {
            "request_id": np.arange(len(user)),
            "user_id": user,
            "timestamp": START + np.arange(len(user)),
            "kind": kinds[user],
            "age": random.normal(40, 10, users)[user],
            "weight_price": weight,
            "ordered": (random.random(len(user)) < buying(height, best, weight)) * 1,
        }
    )
    items = {
        "item_id": ["dear", "cheap"],
        "price": [50, 5],
        "pctr": [0.1, 0.11],
        "position": [1, None],
    }
    return {
        "data": {"candidates": pages.join(pl.DataFrame(items), how="cross")},
        "episodes": {"reward": "ordered", "recent": 1},
        "features": {"user": ["kind", "age"], "item": ["pctr", "log(price)"], "labels": ["kind"]},
        "agents": {
            "virtual_taobao": {"score": SCORE, "epochs": 6, "mail_epochs": 2, "policy_epochs": 3}
            | own
        },
    }


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    out = tmp_path_factory.mktemp("taobao")
    trained = trimtab.agent.train(shop_file(), out)
    return trained.agents["virtual_taobao"], trained.course, out / "virtual_taobao"


def kinds_of(profiles, world):
    places = {k: next(at for at, f in enumerate(world.user_features) if k in f) for k in SHARES}
    return {kind: profiles[:, at] > 0.5 for kind, at in places.items()}


@pytest.mark.parametrize(("radius", "strength"), [(0.01, 1), (1, 4)])
def test_a_norm_of_mu_plus_one_over_rho_halves_the_reward(radius, strength):
    norms = torch.tensor([0, radius, radius + 1 / strength])
    assert norm_constrained(6, norms, radius, strength).tolist() == pytest.approx([6, 6, 3])


@pytest.mark.parametrize(("entropy", "power"), [(0, 1), (1, 0.5)])
def test_the_entropy_pulls_the_shares_towards_uniform(entropy, power):
    real = torch.tensor([[0.7, 0.2, 0.1]])
    logits = (power * real.log()).requires_grad_()
    distribution_terms(logits.softmax(1), real, entropy, 1).backward()
    assert logits.grad.abs().max() < 1e-6


def test_simulated_shares_and_purchase_rates_match_the_generator(run):
    agent, simulator = run[0], run[0].simulator(users=20_000)
    kinds = kinds_of(simulator.reset(seed=0)[0]["user"], agent.world)
    assert {kind: own.mean() for kind, own in kinds.items()} == pytest.approx(SHARES, abs=0.03)
    for weight in (-0.4, 0.4):
        simulator.reset(seed=0)
        _, _, left, _, infos = simulator.step(np.full((20_000, 1), weight))
        rates = {kind: infos["bought"][own].mean() for kind, own in kinds.items()}
        assert rates == pytest.approx(
            {k: buying(HEIGHT[k], BEST[k], weight) for k in kinds}, abs=0.08
        )
        assert left.mean() == pytest.approx(LEAVING, abs=0.04)


def test_the_policy_finds_each_kinds_best_weight(run):
    agent, profiles = run[0], run[1].held_out.steps.user
    weights, kinds = agent.weights(profiles)["weight_price"], kinds_of(profiles, agent.world)
    for kind in ("thrifty", "lavish"):
        assert buying(1, BEST[kind], weights[kinds[kind]]).mean() > 0.9  # the middle earns 0.62


def test_the_norm_constraint_keeps_the_weights_near_the_logged_mean():
    trained = trimtab.agent.train(
        shop_file(1000, radius=0.2, norm_penalty=5, mail_epochs=0, epochs=3)
    )
    weights = trained.agents["virtual_taobao"].weights(trained.course.held_out.steps.user)
    assert np.abs(weights["weight_price"]).max() < 0.2


def test_mail_alone_corrects_a_wrong_customer(run):
    agent, course, folder = run
    shop, log = trimtab.agent.load(folder).shop, agent.views(course.episodes)
    shop.behaviour.usual[:3] += torch.tensor([1.0, -1, -1])
    _, epoch, merit = shop.imitating(log, log, 0.01, 64)
    with torch.no_grad():
        before = merit()
        right = agent.shop.imitating(log, log, 0.01, 64)[2]()
    for seed in range(4):
        epoch(np.random.default_rng(seed))
    with torch.no_grad():
        assert right - merit() < 0.2 * (right - before)


def test_the_fidelity_report_is_close_and_beats_a_constant(run):
    agent, course, folder = run
    report = agent.fidelity(course.held_out)
    for rows in report.checks.values():
        assert [row.ours for row in rows] == pytest.approx([row.other for row in rows], abs=0.06)
    assert report.predictions[0].high < 0
    assert "kind == &#34;lavish&#34;" in (folder / "fidelity.html").read_text()


def test_the_shop_passes_gymnasiums_checker(run):
    check_env(OneUser(run[0].simulator(users=1)), skip_render_check=True)


def test_the_server_ranks_as_pytorch_does(run, stage):
    agent, course, folder = run
    stage.deploy(folder)
    seen, firsts = course.held_out.observe(np.arange(30)), set()
    kinds, slates = kinds_of(seen.user, agent.world), agent.act(seen)
    ages = columns_behind(agent.world.user_features, seen.user)["age"]
    for row, weight in enumerate(agent.weights(seen.user)["weight_price"]):
        context = {"kind": next(k for k in kinds if kinds[k][row]), "age": ages[row]}
        columns = {"item_id": ["dear", "cheap"], "price": [50, 5], "pctr": [0.1, 0.11]}
        page = stage.client.rank(f"taobao-{row}", columns, context=context)
        assert page.items[:1] == ids(agent.world, seen.shown(slates)[row])
        assert page.scores[0] == pytest.approx(max(0.1 * 50**weight, 0.11 * 5**weight), rel=1e-4)
        firsts.add(page.items[0])
    assert firsts == {"dear", "cheap"}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"agents": {"virtual_taobao": {}}}, "'score' is required"),
        ({"agents": {"virtual_taobao": {"score": "pctr"}}}, "must read drawn weights"),
        ({"agents": {"virtual_taobao": {"score": "pcvr * weight_price"}}}, "no column 'pcvr'"),
        ({"features": {}}, "features.user"),
        ({"episodes": {"reward": "ordered - 0.1"}}, "never be negative"),
        ({}, "at least 100"),
    ],
)
def test_what_cannot_teach_weights_is_refused(change, message):
    with pytest.raises(InputError, match=message):
        trimtab.agent.train(shop_file(25) | change)
