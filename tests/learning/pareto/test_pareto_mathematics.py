from itertools import product

import numpy as np
import pytest
import torch
from scipy.optimize import linprog
from torchjd.aggregation import MGDAWeighting

from trimtab.learning.pareto.hypervolume import hypervolume
from trimtab.learning.pareto.min_norm import min_norm_weights


def random_gram(seed):
    random = np.random.default_rng(seed)
    gradients = random.normal(size=(random.integers(2, 7), random.integers(1, 9)))
    return gradients @ gradients.T, random


def test_the_worked_weights():
    gram = np.diag([1.0, 4.0])  # of (1, 0) and (0, 2)
    assert min_norm_weights(gram) == pytest.approx([0.8, 0.2])
    assert min_norm_weights(gram, 0.3) == pytest.approx([0.7, 0.3])
    assert min_norm_weights(gram * 1e-20) == pytest.approx([0.8, 0.2])
    assert min_norm_weights(gram, np.array([0.1, 0.9])) == pytest.approx([0.1, 0.9])


@pytest.mark.parametrize("gram", [np.ones((3, 3)), np.zeros((3, 3))])
def test_equal_gradients_get_even_weights(gram):
    assert min_norm_weights(gram) == pytest.approx(np.full(3, 1 / 3), abs=1e-3)


def test_mgda_descends_every_loss_and_is_no_worse_than_torchjd():
    for seed in range(30):
        gram, _ = random_gram(seed)
        ours, theirs = min_norm_weights(gram), MGDAWeighting()(torch.tensor(gram)).numpy()
        assert (gram @ ours >= ours @ gram @ ours - 1e-8).all()
        assert ours @ gram @ ours <= theirs @ gram @ theirs + 1e-8
        if len(gram) == 2:  # where Frank-Wolfe is exact
            assert ours == pytest.approx(theirs, abs=1e-6)


def test_no_feasible_direction_improves_on_pe_ltr():
    for seed in range(40):
        gram, random = random_gram(seed)
        floors = random.dirichlet(np.ones(len(gram) + 1))[1:]
        weights = min_norm_weights(gram, floors)
        assert weights.sum() == pytest.approx(1)
        assert (weights >= floors - 1e-12).all()
        slope, bounds = gram @ weights, [(floor, None) for floor in floors]
        best = linprog(slope, A_eq=[np.ones(len(gram))], b_eq=[1], bounds=bounds)
        assert slope @ weights <= best.fun + 1e-7


@pytest.mark.parametrize("dimensions", [2, 3, 4])
def test_hypervolume_counts_the_dominated_cells(dimensions):
    cells = np.array(list(product(range(1, 6), repeat=dimensions)))
    for seed in range(10):
        points = np.random.default_rng(seed).integers(-1, 6, (5, dimensions))
        dominated = (cells[:, None] <= points).all(axis=2).any(axis=1)
        assert hypervolume(points.astype(float)) == dominated.sum()
