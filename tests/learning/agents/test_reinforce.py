import numpy as np
import polars as pl
import pytest
import torch

import trimtab
from tests.learning.agents.logs import events_of, two_tastes
from trimtab.data.episodes import Observation, World
from trimtab.learning.agents.agent import Lesson
from trimtab.learning.agents.course import Course
from trimtab.learning.agents.reinforce import Reinforce, ReinforceSettings, log_chances
from trimtab.learning.agents.states import ChaosFree
from trimtab.recall.index import EMBEDDINGS, VECTOR, embedding_table


def stateless(rewards, counts, **settings):
    """The policy that is learned where each item is shown `counts` times, and none is taken."""
    items = np.repeat(np.arange(len(counts)), counts).reshape(2, -1)
    own = {"discount": 0, "epochs": 12, "learning_rate": 0.05, "width": 1, "cap": np.inf}
    course = Course.read(
        {
            "data": {"events": events_of(items, np.array(rewards)[items]), "holdout": 0},
            "episodes": {"reward": "value", "taken": "0", "recent": 1},
            "agents": {"reinforce": own | settings},
        }
    )
    log = course.episodes
    agent = course.plans["reinforce"].taught(Lesson(log, log.keep(np.zeros(2, bool))))
    codes = np.arange(1, len(counts) + 1)
    return agent.probabilities(log.observe(0 * codes), codes[:, None])[:, 0]


def test_uncorrected_training_ends_at_reward_times_behaviour():
    rewards, counts = np.array([4.0, 2, 1]), np.array([2, 6, 32])
    policy = stateless(rewards, counts, corrected=False, epochs=6)
    assert policy == pytest.approx(rewards * counts / (rewards @ counts), abs=0.005)


def test_the_ordinary_correction_finds_the_best_item_though_it_was_rarely_shown():
    assert stateless([4.0, 2, 1], [2, 6, 32], k=1, epochs=5)[0] > 0.98


def test_the_top_two_correction_shares_between_the_best_two():
    policy = stateless([10.0, 9, *[1] * 8], np.arange(2, 22, 2), k=2)
    assert policy == pytest.approx([10 / 19, 9 / 19, *[0] * 8], abs=0.01)


def test_the_state_follows_the_chaos_free_recurrence():
    torch.manual_seed(0)
    network, state = ChaosFree(5, 3), torch.zeros(3)
    for item in (4, 1, 2):
        z, i, a = network.of_item(network.items.weight[item]).chunk(3)
        of_z, of_i = (network.of_state.weight @ state).chunk(2)
        state = (of_z + z).sigmoid() * state.tanh() + (of_i + i).sigmoid() * a.tanh()
    torch.testing.assert_close(network(torch.tensor([[2, 1, 4, 0]]), None)[0], state)


def test_the_sampled_softmax_comes_near_the_whole_one():
    torch.manual_seed(0)
    state, vectors, items = torch.randn(4, 3), torch.randn(51, 3), torch.randint(1, 51, (4, 2))
    proposal = torch.rand(50) + 0.5
    drawn = torch.multinomial(proposal, 20_000, replacement=True)
    sample = drawn + 1, (20_000 * proposal[drawn] / proposal.sum()).log()
    whole = (state @ vectors[1:].T).log_softmax(1).gather(1, items - 1)
    torch.testing.assert_close(log_chances(state, vectors, items, None), whole)
    torch.testing.assert_close(log_chances(state, vectors, items, sample), whole, atol=0.08, rtol=0)


def test_the_behaviour_head_learns_from_zero_rewards_and_leaves_the_state_alone():
    log = Course.read(
        {"data": {"events": two_tastes(20)}, "episodes": {"reward": "value"}}
    ).episodes
    agent = Reinforce(log.world, ReinforceSettings())
    agent._proposal, actions = np.ones(16), agent._actions(log)
    agent.loss(actions._replace(returns=0 * actions.returns), np.random.default_rng(0)).backward()
    assert agent.behaviour.grad.any()
    assert not any(weights.grad.any() for weights in (agent.policy, *agent.state.parameters()))


def test_it_draws_slates_as_often_as_it_says():
    torch.manual_seed(0)
    world = World(("a", "b", "c"), np.zeros((4, 0)), slots=2, recent=1)
    agent, nothing = Reinforce(world, ReinforceSettings()), np.zeros((20_000, 0))
    torch.nn.init.normal_(agent.policy, std=0.5)
    recent = np.ones((20_000, 1), int)
    seen = Observation(nothing, recent, 1.0 * recent, nothing.astype(int), nothing, nothing > 0)
    slates, counts = np.unique(
        agent.act(seen, np.random.default_rng(0)), axis=0, return_counts=True
    )
    chances = agent.probabilities(seen.rows(slice(len(slates))), slates).prod(axis=1)
    assert chances == pytest.approx(counts / 20_000, abs=0.012)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """With a sampled softmax."""
    settings = {
        "episodes": {"reward": "value > 0", "recent": 3},
        "agents": {"reinforce": {"k": 4, "discount": 0, "negatives": 12, "width": 8, "epochs": 5}},
    }
    return trimtab.agent.train(settings, tmp_path_factory.mktemp("run"), events=two_tastes(500))


def test_it_learns_each_users_taste_from_the_items_taken(trained):
    agent, log = trained.agents["reinforce"], trained.course.held_out
    seen = log.observe(np.flatnonzero(log.steps.recent[:, 0]))
    numbers = np.array([-1, *map(int, log.world.item_ids)])
    assert (numbers[agent.act(seen)[:, 0]] // 8 == numbers[seen.recent[:, 0]] // 8).mean() > 0.98


def test_it_answers_over_http_as_in_pytorch(trained, stage):
    folder = trained.exports["reinforce"].parent
    agent, seen = trimtab.agent.load(folder), trained.course.held_out.observe(np.arange(0, 40, 3))
    agent.world = World(**vars(agent.world) | {"slots": 4})
    stage.assert_answers_as(agent, folder, seen)


def test_past_its_best_items_the_channel_draws_and_it_blends_with_others(trained):
    events = two_tastes().drop("value").filter(pl.col("item_id") != 3)
    channels = {"agent": {"agent": str(trained.exports["reinforce"].parent)}, "popular": {}}
    settings = {"channels": channels, "report": {"holdout": "0d"}}
    recall = trimtab.recall.build(settings, events=events).recall
    recent, find = recall.catalogue.codes(["12", "9"]), recall.channels["agent"].find
    lists = [
        find(trimtab.recall.Query(recent=recent, seed=s), recall.in_stock, 8) for s in range(9)
    ]
    assert len({tuple(found[:4]) for found in lists}) == 1
    assert len({tuple(found[4:]) for found in lists}) > 1
    assert all(int(item) >= 8 for item in recall.catalogue.ids[lists[0][:4]])


def test_an_index_finds_what_a_scan_does(trained):
    scanned = trimtab.recall.load(trained.exports["reinforce"])
    own = scanned.tables["agent"]
    own = own | {EMBEDDINGS: embedding_table(own[EMBEDDINGS][VECTOR].to_numpy(), seed=0)}
    indexed = trimtab.recall.Recall(scanned.catalogue, scanned.plans, {"agent": own})
    query, allowed = trimtab.recall.Query(recent=np.int32([5, 2])), np.arange(16) % 3 > 0
    found = [recall.find(query, allowed).items.tolist() for recall in (scanned, indexed)]
    assert found[0] == found[1]
    assert sorted(found[0]) == np.flatnonzero(allowed).tolist()


def test_logged_behaviour_needs_propensities():
    settings = {"episodes": {"reward": "value"}, "agents": {"reinforce": {"behaviour": "logged"}}}
    with pytest.raises(trimtab.InputError, match=r"agents\.reinforce: behaviour: the log lacks"):
        trimtab.agent.train(settings, events=two_tastes(20))
