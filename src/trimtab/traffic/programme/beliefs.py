"""Merit: an item's orders per impression, over those of the average candidate in its place.

It starts as the item's potential, follows the ranker's calibrated predictions as it is recalled,
and is corrected by its clicks and its ripe orders, each as a Gamma posterior.
"""

import numpy as np

from trimtab.arrays import Floats
from trimtab.traffic.programme.calibration import Corrections
from trimtab.traffic.programme.counts import level
from trimtab.traffic.programme.roster import Roster
from trimtab.traffic.programme.settings import Settings

_POTENTIAL_RECALLS = 10.0
"""Potential weighs as much as the predictions of this many requests."""
_FIRST_VARIANCE, _LAST_VARIANCE = 0.5, 0.05
"""Of the logarithm of a prediction's error: for an item never shown, and for a well-known one."""
_REQUEST_VARIANCE = 1.5
_IN_CLICKS = 0.3
"""The share of the variance that lies in the click rate."""


def estimate(roster: Roster, settings: Settings, corrections: Corrections) -> None:
    """Sets `merit`, and `doubt`, the standard deviation of its logarithm."""
    site = corrections.clicks[-1], corrections.orders[-1]
    is_new = ~np.isnan(roster["known"]) & settings.boosts.calibrate
    own = corrections.of(roster["impressions"])
    click_factor, order_factor = (np.where(is_new, *pair) for pair in zip(own, site, strict=True))
    roster["click_factor"], roster["order_factor"] = click_factor, order_factor

    clicks, orders = level(roster, "clicks"), level(roster, "orders")
    roster["conversion"] = usual_conversion(roster) * orders / clicks
    due_clicks = roster["usual_clicks"] * clicks * click_factor
    due_orders = (roster["orders"] + roster["failures"]) * roster["conversion"] * order_factor
    predicted = orders * click_factor * order_factor / (site[0] * site[1])

    seen = roster["recalls"] + _POTENTIAL_RECALLS
    prior = (roster["recalls"] * predicted + _POTENTIAL_RECALLS * roster["potential"]) / seen
    unknown = 1 / (1 + roster["impressions"] / max(settings.graduation.impressions, 1))
    variance = _LAST_VARIANCE + _FIRST_VARIANCE * unknown**2 + _REQUEST_VARIANCE / seen
    of_clicks, of_orders = 1 / (_IN_CLICKS * variance), 1 / ((1 - _IN_CLICKS) * variance)
    clicked, ordered = of_clicks + roster["clicks"], of_orders + roster["orders"]
    roster["merit"] = (
        prior * clicked / (of_clicks + due_clicks) * ordered / (of_orders + due_orders)
    )
    roster["doubt"] = np.sqrt(1 / clicked + 1 / ordered)


def usual_conversion(roster: Roster) -> Floats:
    """As predicted for the average candidate in the item's slots."""
    orders = roster["usual_orders"] + 1e-6 * roster["rival_orders"]  # until it has had any
    return orders / np.maximum(roster["usual_clicks"] + 1e-6 * roster["rival_clicks"], 1e-300)
