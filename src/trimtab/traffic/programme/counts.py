"""What served pages say about each item.

Sums that fade: `recalls`, of which natural ranking would show it in `natural`, and the average
candidate in `chance`; `covered`, those that may be boosted, and `openings`, those where it would
take a boost; its `predicted_` rates and its `rival_`s'. Sums that stay: `usual_`, the clicks and
orders predicted for the average candidate in the slots that it had.
"""

import numpy as np

from trimtab.arrays import Floats, Ints, Mask
from trimtab.traffic.programme.roster import RECENT, Roster
from trimtab.traffic.programme.settings import DAY
from trimtab.traffic.programme.showings import Showings

MEMORY = 2 * DAY
"""The half-life of the sums that fade."""
SHORT_MEMORY = DAY / 2
"""That of real-time down-weighting."""


def count_standing(roster: Roster, shown: Showings, rows: Ints) -> None:
    """All that graduation reads. `rows` are the roster's, or -1."""
    found = {"natural": shown.natural.shown, "chance": shown.chance * ~shown.reserved}
    add(roster, shown, rows, impressions=shown.given.shown, **found)


def count_prospects(roster: Roster, shown: Showings, rows: Ints, covered: Mask) -> None:
    exposure = shown.given.exposure
    fresh = {"fresh_clicks": exposure * shown.clicks, "fresh_orders": exposure * shown.orders}
    add(roster, shown, rows, exposure=exposure, **fresh)
    add(
        roster,
        shown,
        np.where(shown.reserved, -1, rows),  # places are in requests that suit it unusually well
        recalls=np.ones(len(rows)),
        covered=covered.astype(float),
        openings=covered * (1 - shown.natural.shown),
        predicted_clicks=shown.clicks,
        predicted_orders=shown.orders,
        rival_clicks=shown.rivals(shown.clicks),
        rival_orders=shown.rivals(shown.orders),
    )


def add(roster: Roster, shown: Showings, rows: Ints, **amounts: Floats) -> None:
    weights = shown.weights * (rows >= 0)
    for name, values in amounts.items() if roster.size else ():
        np.add.at(roster[name], rows, values * weights)


def level(roster: Roster, metric: str) -> Floats:
    """The item's predicted rate over its rivals'; 1 where nothing is known."""
    return (roster[f"predicted_{metric}"] + 1e-9) / (roster[f"rival_{metric}"] + 1e-9)


def settle(roster: Roster) -> None:
    """Divided by its level, a prediction says how good the slot was, whatever the item."""
    roster["recent_due"] += roster["fresh_clicks"]
    for metric in ("clicks", "orders"):
        fresh = roster[f"fresh_{metric}"]
        roster[f"usual_{metric}"] += fresh / level(roster, metric)
        fresh[:] = 0


def fade(roster: Roster, seconds: float) -> None:
    for name in RECENT:
        roster[name] *= 0.5 ** (seconds / MEMORY)
    roster["recent_due"] *= 0.5 ** (seconds / SHORT_MEMORY)
