import numpy as np
import pytest
import torch

import trimtab
from tests.learning.agents.logs import two_tastes
from trimtab.data.episodes import Observation, World
from trimtab.data.episodes.world import EMPTY_SLOT
from trimtab.learning.agents.item_tree import fan_of, leaves_of
from trimtab.learning.agents.tpgr import Tpgr, TpgrSettings
from trimtab.recall.tree import Tree
from trimtab.simulation.slates.rollouts import rollouts


def untrained(items, depth, **shape):
    torch.manual_seed(depth)
    world = World(tuple(map(str, range(items))), np.zeros((items + 1, 0)), **shape)
    agent, random = Tpgr(world, TpgrSettings(depth=depth)), np.random.default_rng(0)
    agent.tree.plant(torch.tensor(leaves_of(random.random((items, 2)), depth, "pca", random)))
    torch.nn.init.normal_(agent.tree.vectors, std=0.4)
    return agent


def seeing(recent, copies, items=()):
    recent, items = np.tile(recent, (copies, 1)), np.tile(np.array(items, int), (copies, 1))
    return Observation(recent[:, :0], recent, np.ones(recent.shape), items, items, items > 0)


@pytest.mark.parametrize("method", ["pca", "kmeans"])
@pytest.mark.parametrize(("items", "depth"), [(1, 2), (7, 1), (23, 2), (64, 3), (101, 3), (33, 5)])
def test_siblings_differ_in_size_by_at_most_one(method, items, depth):
    random, fan = np.random.default_rng(items), fan_of(items, depth)
    leaves = leaves_of(random.normal(size=(items, 3)).round(), depth, method, random)
    assert (fan - 1) ** depth < items <= fan**depth
    sizes = np.bincount(leaves, minlength=fan**depth)
    assert sizes.max() == 1
    for _ in range(depth):
        assert np.ptp(sizes.reshape(-1, fan), axis=1).max() <= 1
        sizes = sizes.reshape(-1, fan).sum(axis=1)


@pytest.mark.parametrize(
    ("method", "centres"),
    [("pca", [[0, 0], [9, 9], [3, 3], [6, 6]]), ("kmeans", [[0, 0], [0, 9], [9, 0], [9, 9]])],
)
def test_items_that_are_alike_share_a_branch(method, centres):
    random, groups = np.random.default_rng(0), np.arange(16) % 4
    vectors = np.array(centres)[groups] + random.normal(0, 0.2, (16, 2))
    assert len(set(zip(groups, leaves_of(vectors, 2, method, random) // 4, strict=True))) == 4


@pytest.mark.parametrize("depth", [1, 2, 3, 4])
def test_chances_sum_to_one_after_masking_and_are_those_of_its_draws(depth):
    agent = untrained(11, depth)
    barred = agent.tree.leaf_of[1:].argsort()[:5].numpy() + 1  # whole subtrees among them
    recent, codes = [*barred, barred[0], 0], np.arange(1, 12)
    chances = agent.probabilities(seeing(recent, 11), codes[:, None])[:, 0]
    assert chances.sum() == pytest.approx(1)
    assert np.array_equal(chances == 0, np.isin(codes, barred))
    drawn = agent.act(seeing(recent, 8_000), np.random.default_rng(0))[:, 0]
    assert np.bincount(drawn, minlength=12)[1:] / 8_000 == pytest.approx(chances, abs=0.02)


def test_a_slate_takes_each_candidate_once_until_none_is_left():
    agent, seen = untrained(11, 2, candidates=4, slots=4), seeing([1], 50, [9, 2, 5, 0])
    for slates in (agent.act(seen, np.random.default_rng(0)), agent.act(seen)):
        assert (np.sort(slates) == [EMPTY_SLOT, 0, 1, 2]).all()
        assert agent.probabilities(seen, slates)[:, 2:] == pytest.approx(1)


def test_a_depth_of_one_is_a_flat_softmax():
    agent, seen = untrained(6, 1), seeing([0], 6)
    state = agent.state(torch.zeros(1, 1, dtype=int), torch.ones(1, 1))[0]
    flat = (agent.tree.vectors[0] @ state).softmax(0).tolist()
    assert agent.probabilities(seen, np.arange(1, 7)[:, None])[:, 0] == pytest.approx(flat, 1e-5)


def test_the_servers_search_gives_the_same_chances():
    agent = untrained(23, 3)
    state = agent.state(torch.zeros(1, 1, dtype=int), torch.ones(1, 1))[0].detach().numpy()
    places, chances = Tree(agent.tree.table()).likeliest(state, 30)
    own = agent.probabilities(seeing([0], 23), places[:, None] + 1)[:, 0]
    assert np.exp(chances) == pytest.approx(own, 1e-4)
    assert (np.diff(chances) <= 0).all()


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    settings = {
        "episodes": {"reward": "value", "recent": 6},
        "environment": {"kind": "ratings", "steps": 6, "users": 64},
        "agents": {"tpgr": {"tree": "kmeans", "epochs": 5, "learning_rate": 0.03}},
    }
    out = tmp_path_factory.mktemp("run")
    return trimtab.agent.train(settings, out, events=two_tastes(100, steps=16))


def test_it_learns_a_users_taste_from_the_first_answer(trained):
    """The first item is a guess, worth 0, and the other five can all be liked."""
    played = rollouts(trained.course.environment, trained.agents["tpgr"], 128, seed=1)
    assert played.reward.reshape(-1, 6)[:, 1:].mean() > 0.95


def test_it_answers_over_http_as_in_pytorch(trained, stage):
    folder = trained.exports["tpgr"].parent
    agent, seen = trimtab.agent.load(folder), trained.course.held_out.observe(np.arange(0, 40, 3))
    agent.world = World(**vars(agent.world) | {"slots": 10})
    stage.assert_answers_as(agent, folder, seen)
