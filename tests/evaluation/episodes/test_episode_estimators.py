import numpy as np
import pytest

from trimtab.evaluation.clusters import Clusters
from trimtab.evaluation.episodes.classification import opc, soft_opc, td_error
from trimtab.evaluation.episodes.fitted_q import fitted_q
from trimtab.evaluation.episodes.importance import importance_sampled
from trimtab.evaluation.episodes.seeds import over_seeds
from trimtab.evaluation.estimate import Estimate

REWARDS = np.array([[1.0, 0.0], [0.0, 2.0], [3.0, -1.0]])
MOVES = np.array(
    [
        [[0.6, 0.1, 0.0], [0.0, 0.4, 0.4]],
        [[0.2, 0.0, 0.3], [0.3, 0.3, 0.1]],
        [[0.0, 0.2, 0.2], [0.5, 0.0, 0.2]],
    ]
)
"""[state, action, next state]. The episode ends with the chance that is left."""
TARGET = np.array([[0.3, 0.7], [0.35, 0.65], [0.7, 0.3]])


def apart(count):
    return Clusters(np.random.default_rng(0).integers(2**64, size=count, dtype=np.uint64))


def exact_value(discount):
    moves = np.einsum("sa,san->sn", TARGET, MOVES)
    return np.linalg.solve(np.eye(3) - discount * moves, (TARGET * REWARDS).sum(axis=1))[0]


def uniform_log(count, seed):
    """States, actions, rewards and lengths."""
    random, live, states, rows = np.random.default_rng(seed), np.arange(count), 0, []
    while len(live):
        actions = random.integers(2, size=len(live))
        rows.append(np.column_stack([live, states + 0 * live, actions]))
        states = (random.random((len(live), 1)) > MOVES[states, actions].cumsum(1)).sum(1)
        live, states = live[states < 3], states[states < 3]
    table = np.concatenate(rows)
    episodes, states, actions = table[np.argsort(table[:, 0], kind="stable")].T
    rewards = REWARDS[states, actions] + random.normal(size=len(states))
    return states, actions, rewards, np.bincount(episodes)


def tabular(states, actions, policy=TARGET):
    chosen = np.eye(3)[states][:, :, None] * policy[states][:, None]
    return np.eye(6)[2 * states + actions], chosen.reshape(-1, 6)


def test_the_worked_example_of_classification():
    given = np.ones(4, int), np.array([True, True, False, False])
    assert soft_opc(np.array([0.9, 0.8, 0.2, 0.1]), *given) == pytest.approx(0.35)
    assert opc(np.array([0.9, 0.8, 0.2, 0.1]), *given) == pytest.approx(0.5)
    assert (soft_opc(np.ones(4), *given), opc(np.ones(4), *given)) == pytest.approx((0, 0))


@pytest.mark.parametrize("seed", range(10))
def test_opc_is_the_best_of_all_thresholds(seed):
    random = np.random.default_rng(seed)
    lengths, succeeded = random.integers(1, 6, 12), np.arange(12) <= seed
    values = random.integers(6, size=lengths.sum()).astype(float)
    episodes = np.split(values, lengths.cumsum()[:-1])
    above = np.array([[np.mean(own > b) for own in episodes] for b in np.arange(-0.5, 6)])
    wanted = (above[:, succeeded].mean(axis=1) - above.mean(axis=1)).max()
    assert opc(values, lengths, succeeded) == pytest.approx(wanted, abs=1e-12)
    assert opc(np.exp(values), lengths, succeeded) == pytest.approx(wanted, abs=1e-12)
    means = np.array([own.mean() for own in episodes])
    assert soft_opc(values, lengths, succeeded) == pytest.approx(
        means[succeeded].mean() - means.mean()
    )


def test_the_td_error_stops_at_the_end_of_an_episode():
    values, best, rewards = np.array([[1.0, 2, 3], [9, 4, 9], [0, 1, 1]])
    assert td_error(values, best, rewards, np.array([2, 1]), 0.5) == pytest.approx((1 + 1 + 4) / 3)


def test_one_step_of_importance_sampling_is_the_worked_example():
    ratios, rewards = np.repeat([[0.5 / 0.8, 0.5 / 0.2], [1, 3]], [8, 2], axis=1)
    found = importance_sampled(ratios, rewards, np.ones(10, int), apart(10))
    assert (found.per_decision.value, found.weighted.value) == pytest.approx((2, 2))
    assert (found.effective_size, found.largest_weight) == pytest.approx((6.4, 2.5))


def test_a_policy_that_the_log_never_follows_has_no_weighted_value():
    found = importance_sampled(np.tile([2.0, 0], 5), np.ones(10), np.full(5, 2), apart(5))
    assert found.effective_size == 0
    assert np.isnan(found.weighted.value)


@pytest.mark.parametrize("discount", [1, 0.8])
def test_intervals_cover_the_exact_value_of_a_small_process(discount):
    truth, clusters, found = exact_value(discount), apart(1_000), []
    for seed in range(60):
        states, actions, rewards, lengths = uniform_log(1_000, seed)
        given = rewards, lengths, clusters, discount
        sampled = importance_sampled(2 * TARGET[states, actions], *given)
        fitted = fitted_q(*tabular(states, actions), *given).value
        found.append([(e.value, e.error) for e in (sampled.per_decision, sampled.weighted, fitted)])
    values, errors = np.transpose(found, (2, 0, 1))
    assert (np.abs(values.mean(axis=0) - truth) < 3 * values.std(axis=0) / 60**0.5).all()
    assert ((np.abs(values - truth) < 1.96 * errors).mean(axis=0) > 0.85).all()
    assert errors.mean(axis=0) == pytest.approx(values.std(axis=0), rel=0.3)


def test_the_closed_form_is_the_limit_of_the_rounds():
    states, actions, rewards, lengths = uniform_log(200, 0)
    q, goes_on = np.zeros((3, 2)), ~np.isin(np.arange(len(states)), lengths.cumsum() - 1)
    for _ in range(200):
        targets = rewards + goes_on * np.roll((q * TARGET).sum(axis=1)[states], -1)
        cells = 2 * states + actions
        q = (np.bincount(cells, targets) / np.bincount(cells)).reshape(3, 2)
    found = fitted_q(*tabular(states, actions), rewards, lengths, apart(200))
    assert found.value.value == pytest.approx(q[0] @ TARGET[0], rel=1e-4)
    assert found.unlike == 0


def test_fitted_q_notices_choices_that_were_never_tried_and_rounds_that_diverge():
    states, actions, rewards, lengths = uniform_log(200, 0)
    given = rewards, lengths, apart(200)
    assert fitted_q(*tabular(states, 0 * actions), *given).unlike == 1
    ones = np.ones((len(states), 1))
    assert np.isnan(fitted_q(ones, 3 * ones, *given).value.value)


def test_an_interval_over_seeds_is_students_when_users_add_no_noise():
    found = over_seeds([Estimate(value, np.zeros(50), 50) for value in (1.0, 2.0, 3.0)])
    assert (found.value, found.high - found.value) == pytest.approx((2, 4.30265 / 3**0.5), rel=1e-5)
    same = Estimate(2.0, np.resize([0.1, -0.1], 50), 50)
    assert over_seeds([same, same]).high == pytest.approx(same.interval()[1])


def test_the_td_error_does_not_take_a_cut_for_an_end():
    """A reward of 1 for ever is worth 10 at a discount of 0.9."""
    given = np.full(3, 10.0), np.full(3, 10.0), np.ones(3), np.array([3]), 0.9
    assert td_error(*given, ended=np.array([False])) == pytest.approx(0)
    assert td_error(*given) == pytest.approx(81 / 3)
