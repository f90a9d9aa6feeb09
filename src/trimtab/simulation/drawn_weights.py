"""Weights that each request draws anew, logged as the server's exploration arm logs them."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from math import prod

import numpy as np

from trimtab.arrays import Floats, Keys, Mask
from trimtab.engine.exploration import WEIGHT_DENSITY
from trimtab.formula import Column
from trimtab.ranking.policy import Policy
from trimtab.simulation.draws import stream, unit

Ranges = Mapping[str, tuple[float, float]]


def draw_weights(ranges: Ranges, keys: Keys, seed: int) -> dict[str, Floats]:
    """Per request, by column: uniform over the ranges."""
    return {
        _column(name): low + (high - low) * unit(keys, stream(seed, _column(name)).integers(2**63))
        for name, (low, high) in ranges.items()
    }


def as_logged(ranges: Ranges, drawn: Mapping[str, Floats], used: Mask) -> dict[str, Floats]:
    """With their density, and empty for requests whose page they did not decide."""
    density = prod(1 / (high - low) for low, high in ranges.values())
    columns = {**drawn, WEIGHT_DENSITY: density}
    return {name: np.where(used, values, np.nan) for name, values in columns.items()}


def explores(policy: Policy, ranges: Ranges) -> bool:
    return any(_column(name) in policy.fields.numbers for name in ranges)


def exploring(policy: Policy, names: Iterable[str]) -> Policy:
    """A term that is named like a drawn weight gets that weight."""
    drawn = {name: Column(_column(name)) for name in names if name in policy.terms}
    variants = tuple(replace(v, weights={**v.weights, **drawn}) for v in policy.variants)
    return replace(policy, variants=variants)


def _column(name: str) -> str:
    return f"weight_{name}"
