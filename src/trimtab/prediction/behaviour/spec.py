"""The `[behaviour]` section of a training file, and the names of the features that it adds."""

from typing import Annotated

import msgspec

from trimtab.data.config import Section

ANCHOR, ANCHOR_PRICE = "anchor_id", "anchor_price"
BUCKETS = 10
DAYS = (1, 7, 30)
RECENT = 5

ACTIVITIES = tuple(f"{scope}activity_{days}d" for scope in ("", "module_") for days in DAYS)
LEVELS = tuple(f"{name}_level" for name in ACTIVITIES)
CROSSES = ("user_price_cross", "anchor_price_cross")
"""Codes from 0 to 99, whose order means nothing."""
FEATURES = (
    "price_percentile",
    "price_bucket",
    "spending_level",
    "price_over_spending",
    "recent_price_gap",
    "anchor_price_gap",
    "is_anchor_category",
    *CROSSES,
    "own_item_clicks",
    "own_item_orders",
    "own_item_days",
    "own_category_orders",
    *(f"category_{kind}_{days}d" for kind in ("clicks", "searches") for days in DAYS),
    # The rest are the same for all of a request's rows.
    *ACTIVITIES,
    "user_spending_level",
    ANCHOR_PRICE,
    "anchor_price_bucket",
    *(f"recent_price_bucket_{back}" for back in range(1, RECENT + 1)),
    *LEVELS,
)


class BehaviourSpec(Section, frozen=True):
    clicks: tuple[str, ...] = ("click", "view")
    orders: tuple[str, ...] = ("order", "purchase", "event")
    """`event` is the type of every event in a table that has no types."""
    searches: tuple[str, ...] = ("search",)
    length: Annotated[int, msgspec.Meta(ge=1, le=500)] = 50
    """How many of a user's latest actions a network attends to."""
    memory: Annotated[int, msgspec.Meta(ge=1, le=10_000)] = 1_000
    """How many of them any feature reads, which bounds the cost of a bot."""
    smoothing: Annotated[float, msgspec.Meta(gt=0, le=1e6)] = 5.0
    inputs: list[str] | None = None
    """Which of price, category, scene, anchor_id and anchor_price to read. By default, all that
    the log has."""
