import numpy as np
import pytest
import torch

from trimtab.learning.devices import repeatable
from trimtab.learning.pareto.agent import Agent, Ddpg, rewards
from trimtab.learning.pareto.lists import Lists, Rows, following
from trimtab.learning.pareto.min_norm import min_norm_weights
from trimtab.learning.pareto.models import ListModels


@pytest.fixture(autouse=True)
def seeded():
    with repeatable(0):
        yield


def lists_of(sizes, length=4):
    count = sum(sizes)
    codes, numbers = torch.randint(3, (count, 2)), torch.randn(count, 11)
    rows = Rows(codes, numbers, torch.rand(count, 3), torch.rand(count), torch.arange(count))
    return Lists.cut(rows, np.cumsum(sizes) - sizes, np.array(sizes), length)


def gram_by_loop(losses, models):
    shared = list(models.shared.parameters())
    gradients = [torch.autograd.grad(loss, shared, retain_graph=True) for loss in losses]
    jacobian = torch.stack([torch.cat([part.flatten() for part in own]) for own in gradients])
    return jacobian @ jacobian.T


def test_vectorised_gradients_equal_a_loop_over_rows_and_objectives():
    packed = lists_of([3, 1, 4]).packed(np.arange(3))
    models = ListModels([3, 3], 11, torch.tensor([1.0, 2.0, 0.5]), 8, 2)
    losses, tokens = models(packed)
    looped = torch.stack([gram_by_loop(row, models) for row in losses])
    assert looped[:, 0, 1].abs().min() > 0
    torch.testing.assert_close(models.row_grams(packed, losses, tokens), looped)
    means = losses.mean(0)
    torch.testing.assert_close(models.gram(means, tokens), gram_by_loop(means, models))
    assert (rewards(looped, torch.rand(8, 3).softmax(1)) <= 0).all()


def test_a_row_depends_on_those_above_it_in_its_own_list_only():
    packed = lists_of([3, 3]).packed(np.arange(2))
    models = ListModels([3, 3], 11, torch.ones(3), 8, 2)
    before = models(packed)[0]
    packed.rows.numbers[2] += 1  # the first list's second row
    assert (models(packed)[0] != before).any(1).nonzero().flatten().tolist() == [2, 4]


def test_long_pages_are_cut_and_each_row_knows_the_next():
    lists = lists_of([1, 6, 3])
    packed = lists.packed(np.arange(4))
    numbered = packed.rows.importance
    pairs = dict(zip(numbered.tolist(), following(numbered, packed.steps).tolist(), strict=True))
    assert pairs == {0: 0, 1: 2, 2: 3, 3: 4, 4: 0, 5: 6, 6: 0, 7: 8, 8: 9, 9: 0}
    batches = lists.batches(3, np.random.default_rng(0))
    assert sorted(torch.cat([b.rows.importance for b in batches]).tolist()) == list(range(10))


@pytest.mark.parametrize("floor", [0.0, 0.3])
def test_with_frozen_gradients_the_actor_approaches_each_users_least_norm_weights(floor):
    gradients = torch.tensor([[[1.0, 0], [0, 2]], [[2, 0], [0, 1]], [[1, 1], [-1, 1.2]]])
    grams, tokens, users = gradients @ gradients.mT, torch.randn(3, 1, 16), torch.arange(96) % 3
    ddpg = Ddpg(Agent(1, 16, 1, torch.full((2,), floor)), discount=0, learning_rate=0.003)
    for _ in range(250):
        weights = ddpg.step(tokens[users], [96], grams[users], torch.ones(96))
    wanted = [min_norm_weights(gram.double().numpy(), floor) for gram in grams]
    assert weights[:3].numpy() == pytest.approx(np.array(wanted), abs=0.04)


def test_the_critic_counts_the_discounted_rewards_of_the_rows_below():
    tokens, steps = torch.randn(1, 1, 8).expand(32, 1, 8), [16, 16]
    ddpg = Ddpg(Agent(1, 8, 1, torch.zeros(2)), discount=0.5, learning_rate=0.01)
    for _ in range(150):  # equal gradients: any weights earn -1
        weights = ddpg.step(tokens, steps, torch.ones(32, 2, 2), torch.ones(32))
    worth = ddpg.agent.worth(tokens, steps, weights)[[0, 16]]
    assert worth.tolist() == pytest.approx([-1.5, -1], abs=0.1)
