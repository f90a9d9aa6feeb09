from itertools import combinations

import numpy as np
import pytest
import torch

from trimtab.learning.agents.slates import highest, slate_gain, slate_scores


def chosen(optimiser, weights, gains, present, slots):
    scores = slate_scores(optimiser, weights, gains, present, slots)
    return highest(scores, present, slots)


def worth(weights, gains, slate):
    return sum(weights[i] * gains[i] for i in slate) / (1 + sum(weights[i] for i in slate))


def requests(seed, count=150, size=7):
    """Weights of very different sizes, gains of either sign, and from one candidate up."""
    random = np.random.default_rng(seed)
    weights = np.exp(random.normal(0, 2, (count, size)))
    gains = random.normal(random.normal(size=(count, 1)), 1, (count, size))
    present = np.arange(size) < random.integers(1, size + 1, (count, 1))
    return weights, gains, present


@pytest.mark.parametrize(
    ("optimiser", "value"), [("top_k", 0.65), ("greedy", 0.65), ("exact", 2 / 3)]
)
def test_the_papers_counterexample(optimiser, value):
    weights, gains = torch.tensor([[2.0, 1, 1]]), torch.tensor([[0.8, 1, 1]])
    shown = chosen(optimiser, weights, gains, weights > 0, 2)
    assert slate_gain(weights, gains, shown).item() == pytest.approx(value)


@pytest.mark.parametrize("slots", [1, 3, 9])
def test_exact_slates_are_those_of_brute_force(slots):
    given = requests(slots)
    shown = chosen("exact", *map(torch.tensor, given), slots).numpy()
    for weights, gains, present, marks in zip(*given, shown, strict=True):
        slates = combinations(np.flatnonzero(present), min(slots, present.sum()))
        best = max(slates, key=lambda slate: worth(weights, gains, slate))
        assert tuple(np.flatnonzero(marks)) == best


@pytest.mark.parametrize("slots", [1, 3, 9])
def test_greedy_slates_add_the_best_item_each_time(slots):
    given = requests(slots)
    shown = chosen("greedy", *map(torch.tensor, given), slots).numpy()
    for weights, gains, present, marks in zip(*given, shown, strict=True):
        slate = set()
        while len(slate) < slots and (left := set(np.flatnonzero(present)) - slate):
            slate.add(max(left, key=lambda i: worth(weights, gains, {*slate, i})))
        assert set(np.flatnonzero(marks)) == slate
