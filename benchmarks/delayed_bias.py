"""How far predicted seven-day conversion is from the marketplace's truth, by band of price.

Orders of dear items come late, and the log ends before its last week's have all come. The
two-window model is set beside the same predictor on same-day labels. All figures are simulated.
"""

import sys

import numpy as np
import polars as pl

import trimtab
from trimtab.simulation.market import TODAY, Market
from trimtab.simulation.scenarios import load_scenario
from trimtab.simulation.tables import Tables

BANDS = 5
DAYS, LATER_DAYS = 21, 3
CONVERSION = {"outcome": "order > 0", "given": "click > 0"}
COLUMNS = ["request_id", "user_id", "item_id", "timestamp", "scene", "anchor_id", "anchor_price"]
NUMBERS = ["price", "discount", "pcvr"]


def delayed_bias(seed, users=12_000, predictor="neural"):
    """Predicted over true conversion, less 1, on the clicks of the days after the log.

    Gives `delayed_bias` and `same_day_bias`, the largest of their bands' in size, and each band's
    from `_1`, the cheapest fifth of clicks, to `_5`.
    """
    clicks, events, items, end = _clicks(seed, users)
    is_logged = pl.col("timestamp") < end
    log, later = clicks.filter(is_logged).drop("truth"), clicks.filter(~is_logged)
    bands = (later["price"].rank("ordinal").to_numpy() - 1) * BANDS // len(later)
    later = later.with_columns(band=bands + 1).cast({"request_id": pl.String, "item_id": pl.String})
    arms = {"delayed": ("7d", CONVERSION | {"early": "1d"}), "same_day": ("1d", CONVERSION)}
    figures = {}
    for arm, (window, target) in arms.items():
        settings = {
            "data": {"window": window, "outcomes": "all"},
            "targets": {"pconversion": target},
            "features": {"numbers": NUMBERS, "labels": ["scene"], "history": False},
            "behaviour": {},
            "training": {"predictor": predictor, "folds": 1, "warmup": 0.55},
        }
        tables = {"candidates": log, "events": events.filter(is_logged), "items": items}
        model = trimtab.train(settings, **tables, seed=seed).model
        scored = trimtab.predict(model, later, events=events, items=items)
        rows = later.join(scored, on=["request_id", "item_id"])
        bias = pl.col("pconversion").sum() / pl.col("truth").sum() - 1
        biases = rows.group_by("band").agg(bias).sort("band")["pconversion"].to_list()
        figures[f"{arm}_bias"] = max(map(abs, biases))
        figures |= {f"{arm}_bias_{band}": each for band, each in enumerate(biases, start=1)}
        print(f"{arm}: bias by band {np.round(biases, 3)}", file=sys.stderr)
    return figures


def _clicks(seed, users):
    """The clicks on goods with their true chance of an order, the events, the items, and the end of
    the log. The scenario has no stock or cannibalisation, under which that chance is not known."""
    scenario = load_scenario("replayable", {"days": DAYS + LATER_DAYS, "users": {"count": users}})
    market = Market(scenario, seed)
    tables, clicks, events = Tables(market), [], []
    for _ in range(scenario.all_days * scenario.periods_per_day):
        period = market.step(TODAY)
        rows = period.clicks["row"]
        clicked = tables.candidates(period)[rows].select(*COLUMNS, *NUMBERS)
        clicks.append(clicked.with_columns(truth=period.truth.order[rows]))
        events.append(tables.events(period))
    clicks = pl.concat(clicks).filter(pl.col("truth") > 0)
    end = clicks["timestamp"].dt.truncate("1d").unique().sort()[DAYS]
    return clicks, pl.concat(events), tables.items(), end
