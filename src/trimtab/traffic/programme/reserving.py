"""Which items get places in recall: those that ranking would sustain, were they better known."""

import numpy as np

from trimtab.arrays import Floats
from trimtab.data import names
from trimtab.traffic.programme.graduation import standing
from trimtab.traffic.programme.guarantees import WON, Traffic
from trimtab.traffic.programme.places import Place, Reserved
from trimtab.traffic.programme.roster import Flag, Roster
from trimtab.traffic.programme.settings import DAY, Settings

MOST_RESERVED = 1_000
_NEARLY = 0.5
"""Of the standing that graduation asks. A good item's rises as the ranker gets to know it."""
_IN_TIME = 0.7
"""The share of its remaining stay in which an item should have its impressions."""


def reach(roster: Roster) -> Floats:
    """The share of requests to which an item's category is relevant: taken to be its share of all
    that is recalled."""
    groups = np.unique(roster["category"], return_inverse=True)[1]
    recalls = np.bincount(groups, roster["recalls"])
    return recalls[groups] / max(recalls.sum(), 1e-9)


def shares(roster: Roster, settings: Settings, traffic: Traffic, reach: Floats) -> Floats:
    """Of its reach, what an item needs beside its own recalls, to be known in time."""
    rule, goal = settings.recall, settings.graduation
    lacking = goal.impressions - roster["impressions"]
    is_fit = (standing(roster) >= _NEARLY * goal.natural) | roster.has(Flag.PRIORITISED)
    left = settings.days - (traffic.now - roster["joined"]) / DAY
    daily = np.maximum(goal.impressions / rule.days, lacking / np.maximum(_IN_TIME * left, 0.1))
    requests = max(traffic.outlook.requests(traffic.now, traffic.now + DAY), 1.0)
    needed = daily / requests - WON * roster["covered"] / traffic.recent
    is_fit &= roster.active & (lacking > 0) & ~roster["is_sold_out"] & (rule.places > 0)
    return _fewest(roster, is_fit * (needed / np.maximum(reach, 1e-12)).clip(0, 1))


def listed(roster: Roster, settings: Settings, shares: Floats) -> Reserved:
    rows = np.flatnonzero(shares)
    columns = roster[names.ITEM], roster["category_name"], shares
    items = [Place(*own) for own in zip(*(c[rows].tolist() for c in columns), strict=True)]
    return Reserved(settings.recall.places, settings.boosts.scenes, items)


def _fewest(roster: Roster, shares: Floats) -> Floats:
    """No more than a list holds: the prioritised, and then by merit."""
    rows = np.flatnonzero(shares)
    order = np.lexsort((-roster["merit"][rows], ~roster.has(Flag.PRIORITISED)[rows]))
    shares[rows[order[MOST_RESERVED:]]] = 0
    return shares
