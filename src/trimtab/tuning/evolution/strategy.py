"""Antithetic evolution strategies, with a bounded step that keeps to limits."""

import numpy as np
from scipy.optimize import minimize

from trimtab.arrays import Floats

_MOST_PRICE = 1e3
"""Keeps the multipliers finite where no step can meet every limit."""


def directions(pairs: int, size: int, seed: int, generation: int) -> Floats:
    """[pair, parameter]: normal draws, made orthogonal so that no parameter masks another.

    The mean of εεᵀ is still the identity, and no entry can be far out.
    """
    drawn = np.random.default_rng([seed, generation]).standard_normal((pairs, size))
    left, _, right = np.linalg.svd(drawn, full_matrices=False)
    return left @ right * np.sqrt(max(pairs, size))


def slopes(plus: Floats, minus: Floats, tried: Floats, spread: float) -> Floats:
    """[reward, parameter], from each pair's [pair, reward] at θ ± spread × its direction."""
    return (plus - minus).T @ tried / (2 * len(tried) * spread)


def step(goal: Floats, guards: Floats, slacks: Floats, rate: float, bound: float) -> Floats:
    """The nearest to rate × the goal's slope that leaves no slack below zero, cut to `bound`.

    It is the plain step for the goal plus each guard at its multiplier, which the dual gives.
    """

    def dual(prices: Floats) -> tuple[float, Floats]:
        move = rate * (goal + prices @ guards)
        return float(move @ move / (2 * rate) + prices @ slacks), guards @ move + slacks

    prices = np.zeros(len(slacks))
    if (dual(prices)[1] < 0).any():
        limits, fine = [(0, _MOST_PRICE)] * len(slacks), {"ftol": 1e-15, "gtol": 1e-10}
        prices = minimize(dual, prices, jac=True, bounds=limits, options=fine).x
    move = rate * (goal + prices @ guards)
    return move * min(1, bound / (np.linalg.norm(move) or 1))
