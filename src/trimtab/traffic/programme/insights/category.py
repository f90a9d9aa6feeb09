"""The attributes and price bands that do well in a category. These are associations: an item that
changed its price or its attributes would not thereby do better."""

from collections.abc import Mapping

import numpy as np
from msgspec import Struct
from scipy.special import stdtrit

from trimtab.arrays import Floats
from trimtab.data import names
from trimtab.formula import Text
from trimtab.traffic.programme.insights.groups import grouped

FEW_ITEMS = 5
FEW_EVENTS = 10
_MOST_GROUPS = 12


class Group(Struct, frozen=True):
    attribute: str
    group: str
    items: int
    events: int
    ratio: float
    """Observed events per exposure, over those of the category's other items."""
    low: float
    high: float
    stands_out: bool
    """Above 1, by more than luck gives to the best of so many groups."""


def compare(traits: Mapping[str, Floats | Text], events: Floats, exposure: Floats) -> list[Group]:
    """Of a category's items that have been shown. Groups with too little to go by are left out.

    Items are the units of the interval, so one best seller does not make its group stand out.
    """
    found: list[tuple[str, str, int, int, float, float, int]] = []
    for name, trait in traits.items():
        if (text := grouped(trait, _MOST_GROUPS, 4 if name == names.PRICE else 3)) is None:
            continue
        for code, label in enumerate(text.labels):
            inside = text.codes == code
            size, own = int(inside.sum()), int(events[inside].sum())
            fewest = min(size, len(inside) - size)
            if fewest >= FEW_ITEMS and min(own, events.sum() - own) >= FEW_EVENTS:
                sides = [_log_rate(events[side], exposure[side]) for side in (inside, ~inside)]
                log_ratio, error = sides[0][0] - sides[1][0], np.hypot(sides[0][1], sides[1][1])
                found.append((name, label, size, own, log_ratio, error, fewest - 1))
    groups = []
    for name, label, size, own, log_ratio, error, freedom in found:
        reach, sure = error * stdtrit(freedom, [0.975, 1 - 0.05 / len(found)])
        ratio, low, high = np.exp([log_ratio, log_ratio - reach, log_ratio + reach]).tolist()
        groups.append(Group(name, label, size, own, ratio, low, high, bool(log_ratio > sure)))
    return groups


def _log_rate(events: Floats, exposure: Floats) -> tuple[float, float]:
    """And its error, by the jackknife's residuals, and never less than that of the counts."""
    rate = events.sum() / exposure.sum()
    misses = (events - rate * exposure) / np.maximum(1 - exposure / exposure.sum(), 1e-3)
    return np.log(rate), np.sqrt(max(np.square(misses).sum(), events.sum())) / events.sum()
