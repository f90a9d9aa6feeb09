"""When natural ranking sustains an item. The rule knows nothing of how it got its traffic."""

import numpy as np

from trimtab.arrays import Floats, Mask
from trimtab.traffic.programme.roster import Roster
from trimtab.traffic.programme.settings import Graduation

_LEAST_CHANCE = 10.0
"""Recent slots that the average candidate would have had. Fewer prove nothing."""


def standing(roster: Roster) -> Floats:
    """How often natural ranking has lately shown it, over how often the average candidate."""
    return roster["natural"] / np.maximum(roster["chance"], _LEAST_CHANCE)


def is_sustained(roster: Roster, rule: Graduation) -> Mask:
    return (roster["impressions"] >= rule.impressions) & (standing(roster) >= rule.natural)
