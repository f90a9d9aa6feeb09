"""A user model on held-out users: one step from their real states, and left to itself."""

from collections.abc import Callable

import numpy as np

from trimtab.arrays import Floats, Ints
from trimtab.data.episodes import Observation
from trimtab.evaluation.estimate import Estimate
from trimtab.learning.simulators.fidelity import Comparison, Fidelity, Means, leavings
from trimtab.learning.simulators.learned_users import (
    EXPECTED_REWARD,
    LEAVING,
    Forecast,
    LearnedUsers,
)

_STEPS_AT_ONCE = 8_192
_SLOTS_LISTED = 3
_FIFTHS = {0: "least", 4: "most"}

Chances = Callable[[Observation, Ints], Floats]


def user_fidelity(simulator: LearnedUsers, rival: Chances, seed: int) -> Fidelity:
    """`simulator.log` holds the held-out users."""
    log = simulator.log
    mean, steps = Means(log.users[log.episode], log.users), np.arange(len(log.reward))
    parts = [
        (*simulator.forecast(seen, slates), rival(seen, slates))
        for part in np.array_split(steps, len(steps) // _STEPS_AT_ONCE + 1)
        for seen, slates in [(log.observe(part), log.steps.slate[part])]
    ]
    *forecast, rivals = map(np.concatenate, zip(*parts, strict=True))
    ours, (left, known) = Forecast(*forecast), leavings(log)
    took = log.steps.taken.any(axis=1)
    shares = np.column_stack([~took, log.steps.taken])
    shares = shares / shares.sum(axis=1, keepdims=True)

    taking, expected = 1 - ours.chances[:, 0], ours.expected()
    logged = _rates(mean(took), mean(log.reward), mean(left, known))
    stepwise = _rates(
        mean(taking), mean(expected[EXPECTED_REWARD]), mean(expected[LEAVING] * known, known)
    )
    one_step = _compared(stepwise, logged)
    for slot in range(1, min(log.world.slots, _SLOTS_LISTED) + 1 if log.world.slots > 1 else 0):
        both = mean(ours.chances[:, slot]), mean(shares[:, slot])
        one_step.append(Comparison.of(f"choices of slot {slot}", *both))
    fifths = 5 * taking.argsort().argsort() // len(taking)
    for fifth, word in _FIFTHS.items():
        among = fifths == fifth
        both = mean(taking * among, among), mean(took * among, among)
        one_step.append(Comparison.of(f"takes, in the {word} promising fifth of steps", *both))

    checks = {
        "One step from each real state": one_step,
        "Whole episodes under the logged slates": _compared(_left_alone(simulator, seed), logged),
    }
    predictions = _compared(*(_scores(mean, each, shares) for each in (ours.chances, rivals)))
    return Fidelity(len(np.unique(log.users)), checks, "logistic", predictions)


def _rates(took: Estimate, reward: Estimate, left: Estimate) -> dict[str, Estimate]:
    return {
        "steps with an item taken": took,
        "reward a step": reward,
        "steps after which the user leaves": left,
    }


def _scores(mean: Means, chances: Floats, shares: Floats) -> dict[str, Estimate]:
    scores = {"log-loss of the choice": mean(-(shares * np.log(chances + 1e-12)).sum(axis=1))}
    if chances.shape[1] > 2:
        hit = shares[np.arange(len(shares)), 1 + chances[:, 1:].argmax(axis=1)] > 0
        scores["precision at 1, where an item was taken"] = mean(hit, shares[:, 0] == 0)
    return scores


def _compared(ours: dict[str, Estimate], others: dict[str, Estimate]) -> list[Comparison]:
    return [Comparison.of(name, ours[name], others[name]) for name in ours]


def _left_alone(simulator: LearnedUsers, seed: int) -> dict[str, Estimate]:
    """Errors can add up here, as each state holds the model's own earlier choices."""
    log = simulator.log
    simulator.reset(seed=seed % 2**64)
    mean = Means(log.users[simulator.episodes], log.users)
    totals, live = np.zeros((4, simulator.num_envs)), np.ones(simulator.num_envs, bool)
    while live.any():
        _, reward, ended, cut, infos = simulator.step(log.steps.slate[simulator.logged_steps])
        totals += np.array([infos["taken"].any(axis=1), reward, ended, live]) * live
        live &= ~(ended | cut)
    return _rates(*(mean(total, totals[-1]) for total in totals[:-1]))
