"""The programme's items, as operators read them."""

import numpy as np
import polars as pl

from trimtab.data import names
from trimtab.traffic.programme.graduation import standing
from trimtab.traffic.programme.guarantees import delivered
from trimtab.traffic.programme.roster import STAGES, TIER_NAMES, Flag, Roster, Stage, series
from trimtab.traffic.programme.settings import Settings
from trimtab.traffic.programme.tiers import points

_PLAIN = ("joined", "since", "impressions", "boosted", "cost", "clicks", "orders", "sales")


def item_table(roster: Roster, settings: Settings) -> pl.DataFrame:
    stages = roster.stages()
    rows = np.flatnonzero(stages != Stage.OUTSIDE)
    merit, margin = roster["merit"], np.exp(1.96 * roster["doubt"])
    has_promise = np.where(roster["promised"] > 0, 1, np.nan)
    numbers = {
        **{name: roster[name] for name in _PLAIN},
        "open_clicks": (roster["clicks"] - roster["orders"] - roster["failures"]).clip(0),
        "potential": np.where(roster["is_scored"], roster["potential"], np.nan),
        "merit": merit,
        "merit_low": merit / margin,
        "merit_high": merit * margin,
        "investment": roster["investment"],
        "points": points(merit, roster["investment"], settings.tiers),
        "standing": standing(roster),
        "bid": roster["bid"],
        "weight": roster["weight"],
        "guarantee": roster["promised"] * has_promise,
        "delivered": delivered(roster) * has_promise,
        "guarantee_ends": roster["promise_ends"] * has_promise,
        "prioritised": roster.has(Flag.PRIORITISED),
    }
    return pl.DataFrame(
        [
            series(names.ITEM, roster[names.ITEM][rows]),
            STAGES.gather(stages[rows]),
            TIER_NAMES.gather(roster["tier"][rows]),
            *(pl.Series(name, own[rows], nan_to_null=True) for name, own in numbers.items()),
            series("reason", roster["reason"][rows]),
        ]
    )
